"""Random shapes, dtypes and arguments for each function, where Opwell and Addons should agree."""

from dataclasses import dataclass

import numpy as np

from tests.support.data import rng

FLOATS = ("float16", "float32", "float64")
WARPED = ("uint8", "int32", "int64", *FLOATS)
NUMBERS = ("int16", "uint16", *WARPED)
# Of the largest result. Addons computes in the narrow dtypes, and Opwell rounds once.
ROUNDING = {"float16": 1e-2, "bfloat16": 1e-1, "float32": 1e-5, "float64": 1e-6}


@dataclass(frozen=True)
class Call:
    arguments: dict
    tolerance: float = 0
    """In levels for integers, and of the largest result for floats."""
    compared: tuple = ()
    """The arguments whose gradients are compared."""

    def __str__(self):
        def brief(x):
            return f"{x.dtype}{list(x.shape)}" if hasattr(x, "dtype") and np.size(x) > 8 else x

        return str({name: brief(value) for name, value in self.arguments.items()})


class Dice:
    def __init__(self, seed):
        self._random = rng(seed)

    def pick(self, *options):
        return options[self._random.randint(len(options))]

    def whole(self, low, high, *shape):
        values = self._random.randint(low, high + 1, shape, np.int32)
        return values if shape else int(values)

    def real(self, low, high, *shape, dtype="float32"):
        values = self._random.uniform(low, high, shape).astype(np.float32)
        return values.astype(dtype) if shape else float(values)

    def images(self, dtypes, ranks=(2, 3, 4), channels=None, least=1, most=24, high=255):
        sizes = [self.whole(least, most), self.whole(least, most), channels or self.whole(1, 5)]
        shape = {2: sizes[:2], 3: sizes, 4: [self.whole(1, 3), *sizes]}[self.pick(*ranks)]
        return self.real(0, high, *shape, dtype=self.pick(*dtypes))

    def for_each(self, images, low, high, *item):
        """One value for all the images, or one for each."""
        count = len(images) if images.ndim == 4 else 1
        return self.real(low, high, *self.pick((), (1,), (count,)), *item)


def rounding(images):
    return ROUNDING.get(images.dtype.name, 1)


def if_wide(images, *names):
    return names if images.dtype.name in ("float32", "float64") else ()


def _warp(dice, images, **geometry):
    sampling = {
        "interpolation": dice.pick("nearest", "bilinear", "BILINEAR"),
        "fill_mode": dice.pick("constant", "nearest", "reflect", "wrap"),
        "fill_value": dice.real(0, 255),
    }
    exact = sampling["interpolation"] == "nearest" or images.dtype.name in (
        "uint8",
        "float16",
        "float32",
    )
    return Call({"images": images, **geometry, **sampling}, 0 if exact else rounding(images))


def transform(dice):
    images = dice.images(WARPED)
    spread = np.float32([0.5, 0.5, 9, 0.5, 0.5, 9, 0.01, 0.01])
    matrices = np.float32([1, 0, 0, 0, 1, 0, 0, 0]) + spread * dice.for_each(images, -1, 1, 8)
    size = dice.pick(None, dice.whole(1, 30, 2), [7, 3])
    return _warp(dice, images, transforms=matrices, output_shape=size)


def rotate(dice):
    # A sine that differs in its last bit moves a bilinear result by a little.
    images = dice.images(WARPED)
    call = _warp(dice, images, angles=dice.for_each(images, -7, 7))
    nearest = call.arguments["interpolation"] == "nearest"
    return Call(call.arguments, 0 if nearest else max(rounding(images), 2e-5))


def translate(dice):
    images = dice.images(WARPED)
    return _warp(dice, images, translations=dice.for_each(images, -9, 9, 2))


def _replacing(dice, **geometry):
    replace = dice.pick(dice.whole(0, 255), dice.whole(0, 255, 3).tolist())
    return Call({"image": dice.images(WARPED, (3,), 3), **geometry, "replace": replace})


def _filter(dice, dtypes, high=255, **more):
    images = dice.images(dtypes, least=5, high=high)
    arguments = {
        "image": images,
        "filter_shape": dice.pick(dice.whole(1, 7), (dice.whole(1, 7), dice.whole(1, 7))),
        "padding": dice.pick("REFLECT", "symmetric", "CONSTANT"),
        "constant_values": dice.whole(0, high),
    }
    return Call(arguments | more, rounding(images), if_wide(images, "image"))


def gaussian_filter2d(dice):
    sigma = dice.pick(dice.real(0.3, 4), (dice.real(0.3, 4), dice.real(0.3, 4)))
    return _filter(dice, (*NUMBERS, "bfloat16"), sigma=sigma)


def median_filter2d(dice):
    # Addons adds the two middle values in the image's dtype.
    call = _filter(dice, ("uint8", "int16", "int32", "int64", *FLOATS), high=127)
    return Call(call.arguments, 1e-6 if call.compared else 0, call.compared)


def _factor(dice):
    return dice.pick(0.0, 1.0, dice.real(0, 1), dice.real(0, 1), dice.real(1, 2))


def sharpness(dice):
    # Addons may truncate the blur a level too low, which a factor over 1 turns round.
    images = dice.images(("uint8", "int32", "float32"), least=3)
    return Call({"image": images, "factor": _factor(dice)}, 1 if images.dtype.kind != "f" else 0.01)


def blend(dice):
    first = dice.images(NUMBERS)
    second = dice.real(0, 255, *first.shape[dice.whole(0, 1) :], dtype=first.dtype)
    return Call({"image1": first, "image2": second, "factor": _factor(dice)})


def _hsv(dice, **parameters):
    # Integers stay in range, where Addons does not wrap.
    images = dice.images(("uint8", "int16", "float32"), (3, 4), 3, high=30) + 100
    return Call({"image": images, **parameters}, rounding(images))


def adjust_hsv_in_yiq(dice):
    scales = {"scale_saturation": dice.real(0, 2), "scale_value": dice.real(0.5, 1.3)}
    return _hsv(dice, delta_hue=dice.real(-4, 4), **scales)


def random_hsv_in_yiq(dice):
    return _hsv(
        dice,
        max_delta_hue=dice.pick(0, 2.0),
        lower_saturation=dice.pick(1, 0.5),
        upper_value=dice.pick(1, 1.3),
        seed=dice.pick(None, 4),
    )


def _cutout(dice, images, **place):
    colour = dice.pick(dice.whole(0, 255), dice.whole(0, 255, images.shape[3]).tolist())
    size = dice.pick(2 * dice.whole(0, 14), (2 * dice.whole(0, 14, 2)).tolist())
    arguments = {"images": images, "mask_size": size, "constant_values": colour, **place}
    return Call(arguments, 0, if_wide(images, "images"))


def cutout(dice):
    images = dice.images(NUMBERS, (4,))
    inside = dice.whole(0, min(images.shape[1:3]), *dice.pick((), (len(images),)), 2)
    return _cutout(dice, images, offset=inside)


def dense_image_warp(dice):
    images = dice.images((*FLOATS, "bfloat16"), (4,), least=2)
    count, height, width, _ = images.shape
    shape = count, dice.pick(1, height, height), dice.pick(1, width, width), 2
    flow = dice.real(-5, 5, *shape, dtype=dice.pick("float32", "float64"))
    compared = if_wide(images, "image", "flow")
    return Call({"image": images, "flow": flow}, rounding(images), compared)


def interpolate_bilinear(dice):
    grid = dice.images((*FLOATS, "bfloat16"), (4,), least=2)
    shape = dice.pick(1, len(grid)), dice.whole(1, 40), 2
    points = dice.real(-3, 26, *shape, dtype=dice.pick("float32", "float64"))
    arguments = {"grid": grid, "query_points": points, "indexing": dice.pick("ij", "xy")}
    return Call(arguments, rounding(grid), if_wide(grid, "grid", "query_points"))


def resampler(dice):
    data = dice.images(FLOATS, (4,))
    warp = dice.real(
        -3, 26, len(data), *dice.pick((), (9,), (4, 5), (2, 3, 2)), 2, dtype=data.dtype
    )
    return Call({"data": data, "warp": warp}, rounding(data), if_wide(data, "data", "warp"))


def interpolate_spline(dice):
    # In float32 the error is mostly Addons' own.
    b, n, d, k, m = dice.whole(1, 3), dice.whole(5, 12), *dice.whole(2, 3, 2), dice.whole(1, 30)
    shapes = {"train_points": (b, n, d), "train_values": (b, n, k), "query_points": (b, m, d)}
    tensors = {name: dice.real(0, 3, *shape, dtype="float64") for name, shape in shapes.items()}
    spline = {"order": dice.whole(1, 5), "regularization_weight": dice.pick(0.0, 0.125)}
    return Call(tensors | spline, 1e-4, tuple(tensors))


def sparse_image_warp(dice):
    images = dice.images(("float64",), least=8)
    shape = len(images) if images.ndim == 4 else 1, dice.whole(4, 8), 2
    dest = dice.real(0.5, 6.5, *shape, dtype="float64")
    tensors = {
        "image": images,
        "source_control_point_locations": dest + dice.real(-1, 1, *shape),
        "dest_control_point_locations": dest,
    }
    spline = {
        "interpolation_order": dice.whole(1, 3),
        "regularization_weight": dice.pick(0.0, 0.125),
        "num_boundary_points": dice.whole(0, 3),
    }
    return Call(tensors | spline, 1e-4)


def extract_patches(dice):
    images = dice.images((*NUMBERS, "bfloat16"), (4,), least=7)
    lists = {name: [1, *dice.whole(1, 3, 2).tolist(), 1] for name in ("sizes", "strides", "rates")}
    arguments = {"images": images, **lists, "padding": dice.pick("SAME", "VALID")}
    compared = if_wide(images, "images")
    return Call(arguments, 1e-6 if compared else 0, compared)


def euclidean_dist_transform(dice):
    masks = dice.images(("uint8",), high=dice.pick(2, 20, 255))
    dtype = dice.pick(*FLOATS)
    return Call({"images": masks, "dtype": dtype}, ROUNDING[dtype])


def connected_components(dice):
    levels = dice.images(("uint8",), (2, 3), dice.whole(1, 20), high=dice.pick(2, 4))
    return Call({"images": levels.astype(dice.pick("bool", *WARPED))})


def angles_to_projective_transforms(dice):
    sizes = {"image_height": dice.whole(1, 99), "image_width": dice.real(1, 99)}
    return Call({"angles": dice.real(-7, 7, dice.whole(1, 4)), **sizes}, 1e-5, ("angles",))


def compose_transforms(dice):
    shapes = [dice.pick((8,), (1, 8), (3, 8)) for _ in range(dice.whole(1, 4))]
    return Call({"transforms": [dice.real(0, 1, *shape) for shape in shapes]}, 1e-5)


MAKERS = {
    "shear_x": lambda dice: _replacing(dice, level=dice.real(-2, 2)),
    "shear_y": lambda dice: _replacing(dice, level=dice.real(-2, 2)),
    "translate_xy": lambda dice: _replacing(dice, translate_to=dice.whole(-9, 9, 2).tolist()),
    "mean_filter2d": lambda dice: _filter(dice, (*NUMBERS, "bfloat16")),
    "equalize": lambda dice: Call({"image": dice.images(NUMBERS, least=10, most=40)}),
    # The draws are Addons' own only with a box that fits, and a seed that it has not seen before.
    "random_cutout": lambda dice: _cutout(
        dice, dice.images(NUMBERS, (4,), least=30, most=40), seed=dice.whole(1, 2**30)
    ),
    "translations_to_projective_transforms": lambda dice: Call(
        {"translations": dice.real(-9, 9, *dice.pick((), (3,)), 2)}, 0, ("translations",)
    ),
} | {
    maker.__name__: maker
    for maker in (
        transform,
        rotate,
        translate,
        gaussian_filter2d,
        median_filter2d,
        sharpness,
        blend,
        adjust_hsv_in_yiq,
        random_hsv_in_yiq,
        cutout,
        dense_image_warp,
        interpolate_bilinear,
        resampler,
        interpolate_spline,
        sparse_image_warp,
        extract_patches,
        euclidean_dist_transform,
        connected_components,
        angles_to_projective_transforms,
        compose_transforms,
    )
}
