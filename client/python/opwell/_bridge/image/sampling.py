"""Sampling images at given points, and splines."""

from collections.abc import Sequence

from opwell._arrays import as_sizes
from opwell._bridge import ops
from opwell._bridge.arguments import (
    Sizes,
    gather,
    known,
    op_images,
    op_input,
    require_choices,
    spec_of,
)
from opwell._bridge.calls import attach, evaluate, run
from opwell._bridge.framework import Framework, ShapeError, Spec, Tensor, TensorLike
from opwell._errors import ArgumentTypeError, InvalidArgumentError


def dense_image_warp(
    fw: Framework, image: TensorLike, flow: TensorLike, name: str | None = None
) -> Tensor:
    """Takes pixel (y, x) from `(y, x) - flow[n, y, x]`, bilinearly; outside, from the edge."""
    image = op_input(fw, "dense_image_warp", image, "image")
    flow = op_input(fw, "dense_image_warp", flow, "flow")
    sizes = Sizes(fw)
    sizes.match(image, "image", "N H W C")
    sizes.match(flow, "flow", "N|1 H|1 W|1 2", InvalidArgumentError)
    spec = _spec(fw, image, sizes, "N H W C")
    return run(fw, ops.DENSE_IMAGE_WARP, spec, image=image, flow=flow)


def dense_image_warp_annotated(fw: Framework, image: TensorLike, flow: TensorLike) -> Tensor:
    """`dense_image_warp`. It has no mark for TensorFlow Lite, which cannot call the daemon."""
    return dense_image_warp(fw, image, flow)


def interpolate_bilinear(
    fw: Framework,
    grid: TensorLike,
    query_points: TensorLike,
    indexing: str = "ij",
    name: str | None = None,
) -> Tensor:
    """`[N, Q, C]`: `[N, H, W, C]` at `[N, Q, 2]` points, which are (y, x), or (x, y) for "xy"."""
    grid = op_input(fw, "interpolate_bilinear", grid, "grid")
    points = op_input(fw, "interpolate_bilinear", query_points, "query_points")
    require_choices(indexing=indexing)
    sizes = Sizes(fw)
    sizes.match(grid, "grid", "N H W C")
    sizes.match(points, "query_points", "n Q d")
    sizes.match(points, "query_points", "N|1 Q 2", InvalidArgumentError)
    op, spec = ops.INTERPOLATE_BILINEAR, _spec(fw, grid, sizes, "N Q C")
    return run(fw, op, spec, grid=grid, query_points=points, indexing=indexing)


def resampler(fw: Framework, data: TensorLike, warp: TensorLike, name: str | None = None) -> Tensor:
    """`[N, ..., C]`: `[N, H, W, C]` at `[N, ..., 2]` points (x, y), bilinearly; outside, zero."""
    data, warp = op_input(fw, "resampler", data, "data"), op_input(fw, "resampler", warp, "warp")
    (dtype, data_shape), (warp_dtype, warp_shape) = spec_of(fw, data), spec_of(fw, warp)
    if warp_dtype != dtype:
        raise ArgumentTypeError(f"warp is {warp_dtype}; it must be {dtype}, as data is")
    shape = None
    if warp_shape is not None and len(warp_shape) >= 2:
        count, *_, channels = data_shape if data_shape and len(data_shape) == 4 else (None, None)
        shape = (warp_shape[0] if count is None else count, *warp_shape[1:-1], channels)
    return run(fw, ops.RESAMPLER, Spec(dtype, shape), data=data, warp=warp)


def interpolate_spline(
    fw: Framework,
    train_points: TensorLike,
    train_values: TensorLike,
    query_points: TensorLike,
    order: TensorLike,
    regularization_weight: TensorLike = 0.0,
    name: str | None = "interpolate_spline",
) -> Tensor:
    """`[b, m, k]`: the polyharmonic spline from `[b, n, d]` to `[b, n, k]`, at `[b, m, d]`."""
    tensors, sizes = {}, Sizes(fw)
    for each, value, pattern in (
        ("query_points", query_points, "b m d"),
        ("train_points", train_points, "b|1 n d"),
        ("train_values", train_values, "b|1 n k"),
    ):
        tensors[each] = op_input(fw, "interpolate_spline", value, each)
        sizes.match(tensors[each], each, pattern)
    spec = _spec(fw, tensors["query_points"], sizes, "b m k")
    spline = {"order": order, "regularization_weight": regularization_weight}
    return run(fw, ops.INTERPOLATE_SPLINE, spec, **tensors, **spline)


def sparse_image_warp(
    fw: Framework,
    image: TensorLike,
    source_control_point_locations: TensorLike,
    dest_control_point_locations: TensorLike,
    interpolation_order: TensorLike = 2,
    regularization_weight: TensorLike = 0.0,
    num_boundary_points: TensorLike = 0,
    name: str | None = "sparse_image_warp",
) -> tuple[Tensor, Tensor]:
    """Moves `[N, n, 2]` points (y, x) to others, and the image along a spline between them.

    Returns the warped image and its `[N, H, W, 2]` flow.
    """
    image = op_images(fw, "sparse_image_warp", image)
    spec, sizes = spec_of(fw, image), Sizes(fw)
    if spec.shape is not None:
        sizes.match(image, "image", {2: "H W", 3: "H W C", 4: "N H W C"}[len(spec.shape)])
    count = "1" if spec.shape is not None and len(spec.shape) < 4 else "N"
    given = {
        "source": gather(fw, source_control_point_locations),
        "dest": gather(fw, dest_control_point_locations),
        "interpolation_order": gather(fw, interpolation_order),
        "regularization_weight": gather(fw, regularization_weight),
        "num_boundary_points": gather(fw, num_boundary_points),
    }
    for each in ("source", "dest"):
        sizes.match(given[each], f"{each}_control_point_locations", f"{count}|1 n 2")
    flow_spec = _spec(fw, image, sizes, f"{count} H W 2")
    warped, flow = evaluate(
        fw, ops.SPARSE_FLOW.forward, {"images": image, **given}, spec, flow_spec
    )
    flow = attach(fw, ops.SPARSE_FLOW, flow, given)
    return attach(fw, ops.DENSE_IMAGE_WARP, warped, {"image": image, "flow": flow}), flow


def extract_patches(
    fw: Framework,
    images: TensorLike,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: str | None = None,
) -> Tensor:
    """`tf.image.extract_patches`. The three lists are `[1, rows, columns, 1]`."""
    images, axes = op_input(fw, "extract_patches", images), Sizes(fw)
    axes.match(images, "images", "N H W C")
    if padding not in ("SAME", "VALID"):
        raise ShapeError(f'padding is {padding!r}; it must be "SAME" or "VALID"')
    lists = {"sizes": sizes, "strides": strides, "rates": rates}
    pairs = [_rows_columns(fw, value, each) for each, value in lists.items()]
    count, *lengths, channels = axes.shape("N H W C")
    counts = [_patch_count(padding, *axis) for axis in zip(lengths, *pairs, strict=True)]
    rows, columns = pairs[0]
    depth = rows * columns * channels if rows and columns and channels is not None else None
    spec = Spec(spec_of(fw, images).dtype, (count, *counts, depth))
    return run(fw, ops.EXTRACT_PATCHES, spec, images=images, padding=padding, **lists)


def _spec(fw: Framework, like: Tensor, sizes: Sizes, pattern: str) -> Spec:
    return Spec(spec_of(fw, like).dtype, sizes.shape(pattern))


def _rows_columns(fw: Framework, value: TensorLike, name: str) -> Sequence[int | None]:
    if (given := known(fw, value)) is None:
        return None, None
    sizes = as_sizes(given, name)
    if len(sizes) != 4 or (sizes[0], sizes[3]) != (1, 1) or min(sizes) < 1:
        raise ShapeError(f"{name} is {sizes}; it must be [1, rows, columns, 1], all 1 or more")
    return sizes[1:3]


def _patch_count(
    padding: str, length: int | None, size: int | None, stride: int | None, rate: int | None
) -> int | None:
    if length is None or size is None or stride is None or rate is None:
        return None
    if padding == "SAME":
        return -(-length // stride)
    reach = (size - 1) * rate + 1
    count = int((length - reach + stride) / stride)
    if count < 0:
        raise ShapeError(f"a patch spans {reach} pixels; the images have {length}")
    return count
