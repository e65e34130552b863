"""Making and composing transforms, in the framework's own differentiable arithmetic."""

import functools
from collections.abc import Sequence

from opwell._bridge.arguments import Sizes, numbers, require_rank
from opwell._bridge.framework import Framework, Tensor, TensorLike
from opwell._errors import ArgumentTypeError, InvalidArgumentError


def angles_to_projective_transforms(
    fw: Framework,
    angles: TensorLike,
    image_height: TensorLike,
    image_width: TensorLike,
    name: str | None = None,
) -> Tensor:
    """The `[n, 8]` transforms with which `rotate` turns images of this size."""
    radians = _items(fw, angles, "angles")
    # Rounding the double result gives the same float32 as the daemon does.
    wide = fw.cast(radians, "float64")
    c, s = fw.cast(fw.xp.cos(wide), "float32"), fw.cast(fw.xp.sin(wide), "float32")
    h = numbers(fw, image_height, "image_height") - 1
    w = numbers(fw, image_width, "image_width") - 1
    zero = fw.xp.zeros_like(c)
    x_offset, y_offset = (w - (c * w - s * h)) / 2, (h - (s * w + c * h)) / 2
    return fw.xp.stack([c, -s, x_offset, s, c, y_offset, zero, zero], 1)


def translations_to_projective_transforms(
    fw: Framework, translations: TensorLike, name: str | None = None
) -> Tensor:
    """The `[n, 8]` transforms with which `translate` shifts images."""
    require_translations(fw, translations)
    shifts = numbers(fw, translations, "translations")
    dx, dy = (fw.xp.reshape(shifts[..., column], [-1]) for column in (0, 1))
    zero, one = fw.xp.zeros_like(dx), fw.xp.ones_like(dx)
    return fw.xp.stack([one, zero, -dx, zero, one, -dy, zero, zero], 1)


def compose_transforms(
    fw: Framework, transforms: Sequence[TensorLike], name: str | None = None
) -> Tensor:
    """The `[n, 8]` transforms that apply the first of `transforms`, then the second, and so on."""
    matrices = [flat_transforms_to_matrices(fw, flat) for flat in transforms]
    if not matrices:
        raise InvalidArgumentError("transforms is empty; it needs at least one")
    sizes = Sizes(fw)
    for index, matrix in enumerate(matrices):
        sizes.match(matrix, f"the matrix of transforms[{index}]", "N|1 3 3")
    return matrices_to_flat_transforms(fw, functools.reduce(fw.xp.matmul, matrices))


def flat_transforms_to_matrices(
    fw: Framework, transforms: TensorLike, name: str | None = None
) -> Tensor:
    """`[8]` or `[n, 8]` to `[n, 3, 3]`."""
    flat = _items(fw, transforms, "transforms", 8)
    return fw.xp.reshape(fw.xp.concat([flat, fw.xp.ones_like(flat[:, :1])], 1), [-1, 3, 3])


def matrices_to_flat_transforms(
    fw: Framework, transform_matrices: TensorLike, name: str | None = None
) -> Tensor:
    """`[3, 3]` or `[n, 3, 3]` to `[n, 8]`, by dividing by the last entry."""
    entries = fw.xp.reshape(_items(fw, transform_matrices, "transform_matrices", 3, 3), [-1, 9])
    return entries[:, :8] / entries[:, 8:]


def require_translations(fw: Framework, translations: TensorLike) -> None:
    """As in TensorFlow Addons, there may be columns past the second."""
    shape = require_rank(fw, translations, "translations", (1, 2), ArgumentTypeError)
    if shape is not None and shape[-1] in (0, 1):
        raise InvalidArgumentError(
            f"translations has shape {list(shape)}; it must be [2] or [N, 2]"
        )


def _items(fw: Framework, value: TensorLike, name: str, *item: int) -> Tensor:
    """float32 `[n, *item]`, from that or from one item's value."""
    tensor = numbers(fw, value, name)
    if shape := require_rank(fw, tensor, name, (len(item), len(item) + 1)):
        Sizes(fw).match(tensor, name, " ".join(map(str, ["N", *item][-len(shape) :])))
    return fw.xp.reshape(tensor, [-1, *item])
