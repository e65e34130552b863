"""Resizes in torchvision's convention, against NumPy and Pillow, and their fusion."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import opwell
from opwell import steps
from tests.support.daemons import Daemon
from tests.support.data import noise, rng
from tests.support.pictures import PHOTO, encoded

FILTERS = [
    ("bilinear", False),
    ("bilinear", True),
    ("bicubic", False),
    ("bicubic", True),
    ("lanczos", True),
]
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def resize(size, method="bilinear", antialias=True, **options):
    return steps.resize(size, method, antialias=antialias, convention="torchvision", **options)


def weights(old, new, method, antialias):
    """The [new, old] matrix that resizes an axis."""
    taps, scale = np.arange(-4, old + 4), old / new
    distance = (taps + 0.5) - (np.arange(new)[:, None] + 0.5) * scale
    x, a = np.abs(distance) / (max(scale, 1) if antialias else 1), -0.5 if antialias else -0.75
    matrix = {
        "bilinear": np.maximum(1 - x, 0),
        "bicubic": np.where(x < 1, np.polyval([a + 2, -a - 3, 0, 1], x), a * (x - 1) * (x - 2) ** 2)
        * (x < 2),
        "lanczos": np.sinc(x) * np.sinc(x / 3) * (x < 3),
    }[method]
    if antialias:
        return matrix[:, 4:-4] / matrix[:, 4:-4].sum(1, keepdims=True)
    return matrix @ (np.clip(taps, 0, old - 1)[:, None] == np.arange(old))


def reference(image, size, method, antialias):
    for axis in (1, 0):
        matrix = weights(image.shape[axis], size[axis], method, antialias)
        if image.dtype == np.uint8:
            bits = max(x for x in range(23) if round(matrix.max() * 2**x) < 2**15)
            matrix = np.sign(matrix) * np.floor(np.abs(matrix) * 2**bits + 0.5) / 2**bits
        result = np.moveaxis(np.tensordot(matrix, image, (1, axis)), 0, axis)
        is_bytes = image.dtype == np.uint8
        image = np.uint8(np.clip(np.floor(result + 0.5), 0, 255)) if is_bytes else result
    return image


def mixed_images(dtype):
    random = rng("sizes")
    shapes = [(*random.randint(1, [50, 90]), c) for c in (3, 3, 3, 1, 2, 4, 5)]
    shapes += [(1, 1, 3), (300, 2, 3), (2, 700, 3), (13, 40, 3), (29, 35, 1)]
    return [noise(shape, dtype) for shape in shapes]


@pytest.mark.parametrize(("method", "antialias"), FILTERS)
@pytest.mark.parametrize("size", [(13, 35), (1, 1), (61, 7)])
def test_bytes_are_resized_in_fixed_point(guarded, method, antialias, size):
    images = mixed_images("uint8")
    results = guarded.run(images, [resize(size, method, antialias)]).outputs[0]
    for image, result in zip(images, results, strict=True):
        assert_array_equal(result, reference(image, size, method, antialias), strict=True)


@pytest.mark.parametrize(("method", "antialias"), FILTERS)
@pytest.mark.parametrize(
    ("dtype", "to"), [("float32", None), ("uint8", "float32"), ("uint16", None)]
)
def test_other_dtypes_are_resized_in_float32(guarded, cpu_client, method, antialias, dtype, to):
    images = mixed_images(dtype)
    for size in ((13, 35), (200, 2)):
        chain = [resize(size, method, antialias, dtype=to)]
        results, on_cpu = (x.run(images, chain).outputs[0] for x in (guarded, cpu_client))
        for image, result, same in zip(images, results, on_cpu, strict=True):
            expected = reference(np.float64(image), size, method, antialias)
            tolerance = 2e-4 * float(np.abs(image).max())
            if dtype == "uint16":
                expected, tolerance = np.clip(expected, 0, 65535), tolerance + 0.5
            assert result.dtype == (to or dtype)
            assert_allclose(result, expected, rtol=0, atol=tolerance)
            assert_array_equal(result, same)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "int64"])
@pytest.mark.parametrize(("method", "within"), [("nearest", 0), ("nearest_exact", 0.5)])
def test_the_nearest_methods(guarded, method, within, dtype):
    images = noise((2, 10, 7, 3), dtype)
    rows, columns = (np.int32((np.arange(b) + within) * a / b) for a, b in ((10, 4), (7, 16)))
    expected = images[:, rows][:, :, columns]
    assert_array_equal(guarded.apply(images, resize((4, 16), method)), expected, strict=True)
    floats = guarded.apply(images, resize((4, 16), method), steps.to_dtype("float32"))
    assert_array_equal(floats, np.float32(expected), strict=True)


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("size", [(50, 50), (150, 37), (224, 224)])
def test_a_chequerboard_is_clamped_between_the_axes_as_by_pillow(client, method, size):
    board = np.uint8(255 * (np.indices((100, 100)) // 5).sum(0) % 510)
    expected = np.array(Image.fromarray(board).resize(size[::-1], Image.Resampling[method.upper()]))
    result = client.apply(board[None, ..., None], resize(size, method))[0, ..., 0]
    assert np.abs(result.astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    ("shape", "step", "size"),
    [
        ((334, 500), steps.resize_side(256), (256, 383)),
        ((640, 427), steps.resize_side(256), (383, 256)),
        ((30, 100), steps.resize_side(80, max_size=133), (40, 133)),
        ((30, 100), steps.resize_side(45, side="longer"), (13, 45)),
        ((49, 98), steps.resize_side(2), (2, 4)),
        ((49, 98), steps.resize_side(2, one_factor=True), (1, 3)),
        ((30, 100), steps.resize_side(80, max_size=133, one_factor=True), (39, 133)),
        ((1, 900), steps.resize_side(8, max_size=9), (1, 9)),
        ((31, 101), steps.resize_by(0.5), (15, 50)),
        ((30, 100), steps.resize_by(1.5, relative_to=(60, 50)), (22, 75)),
    ],
)
def test_sizes_that_keep_the_aspect_ratio(cpu_client, shape, step, size):
    image = noise((1, *shape, 1))
    assert_array_equal(cpu_client.apply(image, step), cpu_client.apply(image, resize(size)))


def test_each_image_has_its_own_size(client):
    results = client.run(noise((3, 10, 20, 3)), [steps.resize_side([5, 10, 15])]).outputs[0]
    assert [x.shape[:2] for x in results] == [(5, 10), (10, 20), (15, 30)]


def one_by_one(client, items, chain):
    for step in chain:
        items = list(client.run(items, [step]).outputs[0])
    return items


@pytest.mark.parametrize(("method", "antialias"), [*FILTERS, ("nearest", False)])
@pytest.mark.parametrize("decoder", [None, "auto", "libjpeg"])
def test_the_recipes_equal_their_steps_one_by_one(guarded, cpu_client, method, antialias, decoder):
    pictures = [PHOTO.resize(size) for size in ((83, 67), (40, 131), (24, 30))]
    items = [encoded(x, "JPEG") if decoder else np.array(x) for x in pictures]
    start = [steps.decode_image(3, decoder=decoder)] if decoder else []
    tensor = [steps.to_dtype("float32", True), steps.normalize(MEAN, STD)]
    train = [
        steps.random_area_crop([[0.1], [0.5], [0.9]]),
        resize((22, 27), method, antialias),
        steps.flip([1, 0, 1], [0, 0, 1]),
    ]
    evaluate = [steps.resize_side(24, method, antialias), steps.center_crop((9, 14))]
    for chain in (
        [*train, *tensor, steps.to_dtype("float16"), steps.channels_first()],
        [*train, steps.channels_first()],
        [*train, steps.adjust_hsv_in_yiq(0.3), *tensor],
        [*evaluate, *tensor, steps.channels_first()],
        [*evaluate, steps.flip(), steps.random_crop(4, [1, 0.2])],
    ):
        results = guarded.run(items, start + chain).outputs[0]
        for result, wanted in zip(
            results, one_by_one(cpu_client, items, start + chain), strict=True
        ):
            assert_array_equal(result, wanted, strict=True)


def test_the_recipe_needs_no_memory_between_its_steps(device):
    """The result takes 0.75 MiB. A second tensor of the resized image would not fit."""
    chain = [steps.random_area_crop(0.5), resize(362), steps.flip()]
    chain += [steps.to_dtype("float32", True), steps.normalize(MEAN, STD)]
    chain += [steps.to_dtype("float16"), steps.channels_first()]
    image = noise((1, 20, 20, 3))
    with (
        Daemon("--device-memory=1MiB", device=device) as daemon,
        opwell.Client(daemon.address) as client,
    ):
        assert client.apply(image, *chain).shape == (1, 3, 362, 362)
        with pytest.raises(opwell.InvalidArgumentError, match="device memory"):
            client.run(image, chain, outputs=[(1, ""), ""])


@pytest.mark.parametrize("shape", [(1, 100_000, 1), (100_000, 1, 1)])
def test_turning_a_line_on_its_side_takes_linear_time(client, shape):
    line = np.full((1, *shape), 8, np.uint8)
    result = client.run(line, [resize(shape[1::-1])], timeout=20).outputs[0].dense()
    assert_array_equal(result, np.full((1, *shape[1::-1], 1), 8, np.uint8), strict=True)


def test_an_image_without_channels(guarded):
    assert guarded.apply(np.zeros((1, 4, 5, 0), np.uint8), resize(3)).shape == (1, 3, 3, 0)


@pytest.mark.parametrize(
    ("step", "dtype", "message"),
    [
        (resize(4, "lanczos", False), "uint8", "needs antialias"),
        (steps.resize(4, "lanczos", antialias=True), "uint8", "torchvision's convention"),
        (resize(4), "int32", "only the nearest methods keep"),
        (steps.resize_side(0), "uint8", "length is 0"),
        (steps.resize_side(2.5), "uint8", "must be whole"),
        (steps.resize_side(np.inf), "uint8", "length is inf"),
        (steps.resize_side(2**24), "uint8", "over the limit|too large"),
        (steps.resize_side(4, max_size=0), "uint8", "max_size"),
        (steps.resize_by(np.nan), "uint8", "factor is nan"),
        (steps.resize_by(-1), "uint8", "factor is -1"),
        (steps.resize_by(1e7, relative_to=2**24), "uint8", "over the limit|too large"),
    ],
)
def test_bad_input(cpu_client, step, dtype, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.apply(noise((1, 5, 7, 3), dtype), step)


@pytest.mark.parametrize("step", [steps.resize_side(4), steps.resize_by(2), resize(4)])
def test_an_empty_image_is_refused(cpu_client, step):
    with pytest.raises(opwell.InvalidArgumentError, match="empty"):
        cpu_client.apply(np.zeros((1, 0, 7, 3), np.uint8), step)
