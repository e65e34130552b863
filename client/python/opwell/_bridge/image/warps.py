"""Projective transforms."""

from opwell._arrays import as_sizes
from opwell._bridge import ops
from opwell._bridge.arguments import (
    Sizes,
    gather,
    height_axis,
    op_images,
    require_choices,
    require_rank,
    spec_of,
)
from opwell._bridge.calls import run
from opwell._bridge.framework import Framework, Shape, ShapeError, Spec, Tensor, TensorLike
from opwell._bridge.image.matrices import require_translations
from opwell._errors import InvalidArgumentError


def transform(
    fw: Framework,
    images: TensorLike,
    transforms: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: TensorLike | None = None,
    name: str | None = None,
    fill_value: TensorLike = 0.0,
) -> Tensor:
    """Applies projective transforms, `[8]` or `[N, 8]`; see `opwell.image.transform`."""
    images = op_images(fw, "transform", images)
    require_rank(fw, transforms, "transforms", (1, 2))
    sampling = _sampling(interpolation, fill_mode, fill_value)
    dtype, shape = spec_of(fw, images)
    if output_shape is not None:
        output_shape = gather(fw, output_shape)
        shape = _resized(fw, shape, output_shape)
    arguments = {"images": images, "transforms": transforms, "output_shape": output_shape}
    return run(fw, ops.TRANSFORM, Spec(dtype, shape), **arguments, **sampling)


def rotate(
    fw: Framework,
    images: TensorLike,
    angles: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
) -> Tensor:
    """Turns images counter-clockwise about their centre, by radians: a scalar or `[N]`."""
    images = op_images(fw, "rotate", images)
    require_rank(fw, angles, "angles", (0, 1))
    sampling = _sampling(interpolation, fill_mode, fill_value)
    return run(fw, ops.ROTATE, spec_of(fw, images), images=images, angles=angles, **sampling)


def translate(
    fw: Framework,
    images: TensorLike,
    translations: TensorLike,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: TensorLike = 0.0,
) -> Tensor:
    """Shifts images right and down by `[dx, dy]`, or each by its row of `[N, 2]`."""
    images = op_images(fw, "translate", images)
    require_translations(fw, translations)
    sampling = _sampling(interpolation, fill_mode, fill_value)
    spec = spec_of(fw, images)
    return run(fw, ops.TRANSLATE, spec, images=images, translations=translations, **sampling)


def translate_xy(
    fw: Framework, image: TensorLike, translate_to: TensorLike, replace: TensorLike
) -> Tensor:
    """Shifts by whole pixels. Uncovered ones get `replace`: one value, or one for each channel."""
    require_rank(fw, translate_to, "translate_to", (1, 2), ShapeError)
    return _replacing(fw, ops.TRANSLATE_XY, image, translate_to=translate_to, replace=replace)


def shear_x(fw: Framework, image: TensorLike, level: TensorLike, replace: TensorLike) -> Tensor:
    """Takes pixel (x, y) from the one nearest (x + level * y, y), over the colour `replace`."""
    return _replacing(fw, ops.SHEAR_X, image, level=level, replace=replace)


def shear_y(fw: Framework, image: TensorLike, level: TensorLike, replace: TensorLike) -> Tensor:
    """Takes pixel (x, y) from the one nearest (x, y + level * x), over the colour `replace`."""
    return _replacing(fw, ops.SHEAR_Y, image, level=level, replace=replace)


def _replacing(fw: Framework, op: ops.Op, image: TensorLike, **arguments: TensorLike) -> Tensor:
    image = op_images(fw, op.forward.__name__, image)
    return run(fw, op, spec_of(fw, image), image=image, **arguments)


def _sampling(interpolation: str, fill_mode: str, fill_value: TensorLike) -> dict[str, TensorLike]:
    require_choices(interpolation=interpolation, fill_mode=fill_mode)
    return {"interpolation": interpolation, "fill_mode": fill_mode, "fill_value": fill_value}


def _resized(fw: Framework, shape: Shape, output_shape: TensorLike) -> Shape:
    Sizes(fw).match(output_shape, "output_shape", "2", InvalidArgumentError)
    if fw.is_tensor(output_shape):
        sizes = fw.as_shape(output_shape) or (None, None)
    else:
        sizes = tuple(as_sizes(output_shape, "output_shape"))
    if shape is None:
        return None
    # The daemon refuses a size below 1.
    valid = [size if size is not None and size > 0 else None for size in sizes]
    axis = height_axis(len(shape))
    return (*shape[:axis], *valid, *shape[axis + 2 :])
