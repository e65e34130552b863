"""Sampling images at given points, and cutting them into patches."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace

from opwell._arrays import Array, as_floats, as_sizes
from opwell._builders import plain_builder
from opwell._errors import ArgumentTypeError, InvalidArgumentError, ShapeError, UnsupportedError
from opwell._frameworks.arguments import Axes, gather, known, spec_of
from opwell._frameworks.autodiff import Arguments
from opwell._frameworks.base import Framework, Runner, Tensor, TensorLike
from opwell._ops.layouts import BATCH, STACK
from opwell._ops.op import Op, adjoint, at_input
from opwell._ops.registry import public
from opwell._schemas import require_dtype
from opwell._specs import Shape


def _check_flow(fw: Framework, a: SimpleNamespace) -> Shape:
    axes, flow = Axes(), spec_of(fw, a.flow)
    require_dtype("dense_image_warp", flow.dtype, "flow")
    axes.match(fw.shape(a.input), "image", "N H W C")
    axes.match(flow.shape, "flow", "N|1 H|1 W|1 2", InvalidArgumentError)
    return axes.shape("N H W C")


DENSE_WARP = Op(
    "dense_image_warp",
    BATCH,
    linear={"input": adjoint},
    nonlinear={"flow": at_input("flow")},
    check=_check_flow,
    floats={"flow": 4},
)


@public("image.dense_image_warp")
def dense_image_warp(
    fw: Framework, image: TensorLike, flow: TensorLike, name: str | None = None
) -> Tensor:
    """Takes pixel (y, x) of `[N, H, W, C]` from (y - dy, x - dx), with the edges extended.

    `flow` is `[N, H, W, 2]` of (dy, dx); any of its first three sizes may be 1.
    """
    return DENSE_WARP(fw, image, flow=flow)


@public("image.dense_image_warp", exported=False)
def dense_image_warp_annotated(fw: Framework, image: TensorLike, flow: TensorLike) -> Tensor:
    """`dense_image_warp`. It has no mark for a custom op of TensorFlow Lite, and needs none."""
    return dense_image_warp(fw, image, flow)


def _check_points(fw: Framework, a: SimpleNamespace) -> Shape:
    axes, points = Axes(), spec_of(fw, a.query_points)
    require_dtype("interpolate_bilinear", points.dtype, "query_points")
    axes.match(fw.shape(a.input), "grid", "N H W C")
    axes.match(points.shape, "query_points", "n Q d")
    axes.match(points.shape, "query_points", "N|1 Q 2", InvalidArgumentError)
    return axes.shape("N H W C")


_INTERPOLATE = Op(
    "interpolate_bilinear",
    BATCH,
    linear={"input": adjoint},
    nonlinear={"query_points": at_input("points")},
    check=_check_points,
    floats={"query_points": 3},
)


@public("image.dense_image_warp")
def interpolate_bilinear(
    fw: Framework,
    grid: TensorLike,
    query_points: TensorLike,
    indexing: str = "ij",
    name: str | None = None,
) -> Tensor:
    """Samples `[N, H, W, C]` at `[N or 1, Q, 2]` points, with the edges extended: `[N, Q, C]`.

    A point is (y, x), or (x, y) if `indexing` is "xy".
    """
    return _INTERPOLATE(fw, grid, query_points=query_points, indexing=indexing)


def require_resampler_shapes(data: Sequence[int | None], warp: Sequence[int | None]) -> None:
    """As in TensorFlow Addons, most wrong shapes are "unimplemented"."""
    if len(data) != 4 or len(warp) < 2 or warp[-1] not in (2, None):
        error = InvalidArgumentError if len(data) == 4 and len(warp) < 2 else UnsupportedError
        raise error(
            f"data has shape {list(data)} and warp {list(warp)}; they must be [N, H, W, C] and "
            "[N, ..., 2]"
        )


class _Resampler(Op):
    """As in TensorFlow Addons, a wrong shape fails only on running."""

    def forward(self, client: Runner, input: Array, parameters: Arguments) -> Array:
        warp = as_floats(parameters["warp"], "warp")
        require_resampler_shapes(input.shape, warp.shape)
        return super().forward(client, input, {"warp": warp})


def _check_warp(fw: Framework, a: SimpleNamespace) -> Shape:
    data, warp = spec_of(fw, a.input), spec_of(fw, a.warp)
    if warp.dtype != data.dtype:
        raise ArgumentTypeError(f"warp is {warp.dtype}; it must be {data.dtype}, as data is")
    count, *sizes = data.shape if data.shape and len(data.shape) == 4 else (None,) * 4
    return (warp.shape[0] if count is None and warp.shape else count, *sizes)


_RESAMPLER = _Resampler(
    "resampler",
    STACK,
    linear={"input": adjoint},
    nonlinear={"warp": at_input("warp")},
    check=_check_warp,
    floats={"warp": None},
)


@public("image.resampler_ops")
def resampler(fw: Framework, data: TensorLike, warp: TensorLike, name: str | None = None) -> Tensor:
    """Samples `[N, H, W, C]` at `[N or 1, ..., 2]` points (x, y), over zeros: `[N, ..., C]`."""
    return _RESAMPLER(fw, data, warp=warp)


def _check_patches(fw: Framework, a: SimpleNamespace) -> None:
    axes = Axes()
    axes.match(fw.shape(a.input), "images", "N H W C")
    windows = [known(fw, pair) for pair in (a.sizes, a.strides, a.rates)]
    if a.padding.upper() == "VALID" and all(pair is not None for pair in windows):
        for length, size, stride, rate in zip(axes.shape("H W"), *windows, strict=True):
            span = (size - 1) * rate + 1
            if isinstance(length, int) and length - span + 2 * stride <= 0:
                raise ShapeError(f"a patch spans {span} pixels; the images have {length}")


plain_builder("extract_patches_gradient", first=["input_shape"])
_PATCHES = Op("extract_patches", BATCH, linear={"input": adjoint}, check=_check_patches)


@public("image")
def extract_patches(
    fw: Framework,
    images: TensorLike,
    sizes: Sequence[int],
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
    name: str | None = None,
) -> Tensor:
    """Copies each window of `[N, H, W, C]` into the channels of one pixel, row by row.

    As for `tf.image.extract_patches`, `sizes`, `strides` and `rates` are `[1, rows, columns, 1]`,
    and `padding` is "VALID" or "SAME".
    """
    if fw.has_tensors and padding not in ("SAME", "VALID"):
        raise ShapeError(f'padding is {padding!r}; it must be "SAME" or "VALID"')
    lists = {"sizes": sizes, "strides": strides, "rates": rates}
    pairs = {each: _rows_columns(fw, value, each) for each, value in lists.items()}
    return _PATCHES(fw, images, padding=padding, **pairs)


def _rows_columns(fw: Framework, value: TensorLike, name: str) -> TensorLike:
    if (given := known(fw, value)) is None:
        return gather(fw, value)[1:3]
    sizes = as_sizes(given, name)
    if len(sizes) != 4 or (sizes[0], sizes[3]) != (1, 1) or min(sizes) < 1:
        raise ShapeError(f"{name} is {sizes}; it must be [1, rows, columns, 1], all 1 or more")
    return sizes[1:3]
