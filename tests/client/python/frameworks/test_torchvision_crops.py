"""Converted crops, resizes, padding and conversions, against torchvision itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import opwell
from opwell import Pipeline
from tests.client.python.frameworks.torchvision_reference import (
    as_tensor,
    assert_same_distribution,
    reference,
    torch,
    v1,
    v2,
)
from tests.support.data import noise, rng
from tests.support.pictures import PHOTO, encoded

tv_tensors = pytest.importorskip("torchvision.tv_tensors")
pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor:UserWarning")

Mode = v2.InterpolationMode
IMAGES = [noise((*size, 3)) for size in rng("crops").randint(9, 70, (12, 2))]
BOTH = pytest.mark.parametrize("tv", [v1, v2], ids=["v1", "v2"])
PADDING_MODES = ["constant", "edge", "reflect", "symmetric"]


def converted(transform, images, seed=0):
    return list(Pipeline.from_torchvision(transform).run(images, seed=seed).outputs[0])


def assert_equal(transform, images=IMAGES, like=None, atol=0):
    pairs = zip(converted(transform, images), reference(like or transform, images), strict=True)
    for ours, theirs in pairs:
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert_allclose(ours, theirs, rtol=0, atol=atol)


def coordinates(height, width):
    """An image whose pixels hold their row and column, counted from 1, and then 1."""
    return np.uint8(np.dstack([*np.indices((height, width)) + 1, np.ones((height, width))]))


def both_samples(transform, image, count):
    return converted(transform, [image] * count), reference(transform, [image] * count)


@BOTH
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("mode", [Mode.NEAREST, Mode.NEAREST_EXACT, Mode.BILINEAR, Mode.BICUBIC])
def test_resize(tv, mode, antialias):
    """v1 resizes a uint8 tensor in float32, so v2 is the reference for both."""
    for size, max_size in ((24, None), ([31], 40), ((17, 90), None)):
        options = size, mode, max_size, antialias
        assert_equal(tv.Resize(*options), like=v2.Resize(*options))
        floats = [np.float32(image / 255) for image in IMAGES]
        assert_equal(tv.Resize(*options), floats, atol=1e-5)


@pytest.mark.parametrize("mode", ["lanczos", Image.LANCZOS, Image.BICUBIC, "nearest-exact"])
def test_other_names_of_methods_and_a_longer_side(mode):
    pytest.importorskip("torchvision", minversion="0.29")
    assert_equal(v2.Resize(None, mode, 37))


def test_a_v1_resize_is_within_a_level_of_its_own_bilinear_pixels():
    for ours, theirs in zip(
        *(x(v1.Resize(24), IMAGES) for x in (converted, reference)), strict=True
    ):
        assert np.abs(ours.astype(int) - theirs).max() <= 1


@BOTH
@pytest.mark.parametrize("mode", [Mode.BILINEAR, Mode.BICUBIC])
def test_the_evaluation_recipe_from_files(tv, mode):
    files = [encoded(PHOTO.resize(x), "JPEG") for x in ((500, 334), (640, 427), (333, 500))]
    recipe = [tv.Resize(256, mode), tv.CenterCrop(224), tv.ConvertImageDtype(torch.float32)]
    recipe.append(tv.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    like = v2.Compose([v2.Resize(256, mode), v2.CenterCrop(224), v2.ConvertImageDtype(), recipe[3]])
    images = Pipeline().decode_image(3).run(files).outputs[0]
    assert_array_equal(
        Pipeline.from_torchvision(tv.Compose(recipe))(files), reference(like, images)
    )


@BOTH
def test_center_crop(tv):
    for size in (8, (30, 41), 80):
        assert_equal(tv.CenterCrop(size))


@BOTH
@pytest.mark.parametrize("mode", PADDING_MODES)
def test_pad(tv, mode):
    for padding in (3, [2], (1, 4), [1, 2, 3, 4], [-1, 2, 3, -2]):
        assert_equal(tv.Pad(padding, 7, mode))


def test_pad_with_a_colour():
    assert_equal(v2.Pad(2, (1, 2, 3)))
    assert_equal(v2.Pad(2, None))


@BOTH
@pytest.mark.parametrize(
    "options",
    [
        {"size": (4, 6)},
        {"size": (5, 7), "padding": (2, 1), "fill": 200},
        {"size": (8, 7), "padding": [1, 0, 0, 1], "pad_if_needed": True},
        *(
            {"size": 8, "padding": 1, "pad_if_needed": True, "padding_mode": x}
            for x in PADDING_MODES
        ),
    ],
)
def test_random_crop_gives_the_same_crops_equally_often(tv, options):
    ours, theirs = both_samples(tv.RandomCrop(**options), noise((5, 7, 3)), 300)
    kinds = sorted({crop.tobytes() for crop in theirs})
    assert sorted({crop.tobytes() for crop in ours}) == kinds
    assert_same_distribution(*([kinds.index(x.tobytes()) for x in y] for y in (ours, theirs)))


def area_boxes(pipeline, image, count):
    """The top, left, height and width of each crop, and the results."""
    sample = pipeline.augment([image] * count, seed=1)
    back = np.linalg.inv(sample.matrices)
    height, width = sample.images.shape[2:]
    columns = back[:, 1, 2], back[:, 0, 2], back[:, 1, 1] * height, back[:, 0, 0] * width
    return np.int64(np.rint(np.stack(columns, 1))), sample.images


@BOTH
@pytest.mark.parametrize(
    ("shape", "scale", "ratio"),
    [((75, 100), (0.08, 1), (3 / 4, 4 / 3)), ((30, 141), (0.2, 0.9), (0.5, 1.5))],
)
def test_random_resized_crop(tv, shape, scale, ratio):
    image, transform = noise((*shape, 3)), tv.RandomResizedCrop((9, 12), scale, ratio, Mode.BICUBIC)
    ours, results = area_boxes(Pipeline.from_torchvision(transform), image, 1500)
    tensor = as_tensor(image)
    for box, result in zip(ours[:30].tolist(), results, strict=False):
        assert_array_equal(result, v2.functional.resized_crop(tensor, *box, (9, 12), Mode.BICUBIC))
    torch.manual_seed(0)
    theirs = np.array([v1.RandomResizedCrop.get_params(tensor, scale, ratio) for _ in ours])
    for measure in (*np.eye(4), [1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, -1]):
        assert_same_distribution(ours @ measure, theirs @ measure)


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomResize(9, 14, Mode.BICUBIC),
        v2.RandomShortestSize([2, 8, 21, 30], 53),
        v2.RandomShortestSize(4, antialias=False),
        v2.ScaleJitter((30, 12), (0.3, 2)),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_random_resizes(transform):
    image = noise((49, 98, 3))
    ours, theirs = both_samples(transform, image, 400)
    sizes = [np.array([x.shape[1:] for x in sample]) for sample in (ours, theirs)]
    for axis in (0, 1):
        assert_same_distribution(sizes[0][:, axis], sizes[1][:, axis])
    if not isinstance(transform, v2.ScaleJitter):
        assert set(map(tuple, sizes[0])) == set(map(tuple, sizes[1]))
    for result in ours[:10]:
        size = {"size": result.shape[1:]}
        assert_array_equal(result, transform.transform(as_tensor(image), size))


@pytest.mark.parametrize("factor", [0.7, 1.0, 1.1, 1.5])
def test_the_sizes_of_a_scale_jitter(factor):
    assert_equal(v2.ScaleJitter((60, 40), (factor, factor)))


@pytest.mark.parametrize("length", [10, 29, 48])
def test_the_sizes_of_a_random_shortest_size(length):
    assert_equal(v2.RandomShortestSize(length, 61))


def test_random_zoom_out():
    image, transform = coordinates(10, 13), v2.RandomZoomOut((0, 0, 9), (1.0, 3.0), 0.7)

    def padding(result):
        top, left = np.argwhere(result[0] == 1)[0]
        return [left, top, result.shape[2] - 13 - left, result.shape[1] - 10 - top]

    ours, theirs = both_samples(transform, image, 600)
    for side in range(4):
        assert_same_distribution(*([padding(x)[side] for x in y] for y in (ours, theirs)))
    for result in ours[:20]:
        sides = {"padding": list(map(int, padding(result)))}
        assert_array_equal(result, transform.transform(as_tensor(image), sides))


@BOTH
@pytest.mark.parametrize("name", ["RandomHorizontalFlip", "RandomVerticalFlip"])
def test_flips(tv, name):
    for p in (0, 1):
        assert_equal(getattr(tv, name)(p))
    ours, theirs = both_samples(getattr(tv, name)(0.25), coordinates(2, 2), 1000)
    assert_same_distribution(*([x[:, 0, 0].sum() for x in y] for y in (ours, theirs)))


@BOTH
@pytest.mark.parametrize("options", [("FiveCrop",), ("TenCrop",), ("TenCrop", True)])
def test_five_and_ten_crops(tv, options):
    transform = getattr(tv, options[0])((6, 9), *options[1:])
    views = Pipeline.from_torchvision(transform)(IMAGES)
    assert_array_equal(np.stack(views, 1), reference(transform, IMAGES), strict=True)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float16", "float32", "float64"])
def test_to_dtype(dtype, scale):
    transform = v2.ToDtype(getattr(torch, dtype), scale)
    assert_equal(transform, IMAGES[:2])
    if dtype != "float16":
        assert_equal(transform, [np.int16(IMAGES[0]) * 128])
    if dtype != "int64":
        assert_equal(transform, [np.float32(rng(1).rand(9, 9, 3))])


@BOTH
def test_convert_image_dtype_and_normalize(tv):
    normalize = tv.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.1])
    assert_equal(tv.Compose([tv.ConvertImageDtype(torch.float32), normalize]), atol=1e-6)
    assert_equal(tv.Compose([tv.ConvertImageDtype(torch.float16), normalize]), atol=1e-2)
    assert_equal(tv.ConvertImageDtype(torch.uint8), [np.float32(rng(1).rand(9, 9, 3))])
    with pytest.raises(opwell.InvalidArgumentError, match="convert it first"):
        converted(normalize, IMAGES)


@BOTH
def test_conversions_from_and_to_pillow(tv):
    assert_equal(tv.Compose([tv.ToPILImage(), tv.PILToTensor()]))
    assert_equal(tv.Compose([tv.ToPILImage(), tv.ToTensor()]), atol=1e-7)
    floats = [np.float32(rng(1).rand(9, 9, 3))]
    assert_equal(tv.Compose([tv.ToPILImage(), tv.ToTensor()]), floats, atol=1.001 / 255)


def test_conversions_of_the_tensors_type():
    assert_equal(v2.Compose([v2.ToImage(), v2.ToPureTensor()]))


@pytest.mark.parametrize(
    "transform",
    [
        v2.Resize(21),
        v2.Resize((40, 13), Mode.NEAREST_EXACT),
        v2.ScaleJitter((30, 30), (0.8, 0.8), Mode.BICUBIC),
        v2.CenterCrop((11, 60)),
        v2.Pad(3, {tv_tensors.Mask: 255, "others": (1, 2, 3)}),
        v2.Pad(3, {tv_tensors.Image: 9, "others": 0}),
        v2.Pad(3, 114),
        v2.Pad(3, padding_mode="reflect"),
        v2.RandomCrop((25, 33), 1, fill={tv_tensors.Mask: 255, "others": 7}),
        v2.RandomHorizontalFlip(1),
        v2.ToDtype(torch.float32, True),
        v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}, True),
        v2.ToDtype({tv_tensors.Mask: torch.int32, "others": None}),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_masks(transform):
    if getattr(transform, "interpolation", None) == Mode.NEAREST_EXACT:
        pytest.importorskip("torchvision", minversion="0.29")
    image, mask = noise((23, 31, 3)), noise((23, 31))
    sample = Pipeline.from_torchvision(transform).augment([image], masks=[mask])
    expected = transform(tv_tensors.Image(as_tensor(image)), tv_tensors.Mask(mask))
    assert_array_equal(sample.images[0], expected[0].numpy(), strict=True)
    assert_array_equal(sample.masks[0], expected[1].numpy(), strict=True)


@pytest.mark.parametrize(
    "transform",
    [
        v2.RandomResizedCrop(16, interpolation=Mode.NEAREST),
        v2.RandomCrop(30, 2, True, 255),
        v2.Compose(
            [v2.RandomZoomOut(255), v2.RandomResize(30, 40, Mode.NEAREST), v2.RandomCrop(20)]
        ),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_masks_take_their_images_draws(transform):
    masks = noise((8, 23, 31))
    images = np.stack([masks] * 3, -1)
    sample = Pipeline.from_torchvision(transform).augment(images, masks=masks, seed=3)
    assert_array_equal(sample.masks, sample.images[:, 0], strict=True)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (v2.Resize(8, Mode.BOX), "Resize: interpolation is 'box'"),
        (v2.Resize(8, Mode.LANCZOS, antialias=False), "needs antialias"),
        (v2.Resize(8, max_size=8), "max_size is 8"),
        (v1.Resize((8, 8), max_size=20), "max_size is 20"),
        (v2.RandomResize(8, 8), "RandomResize: min_size is 8"),
        (v2.RandomShortestSize([]), "min_size is empty"),
        (v1.ToPILImage("HSV"), "mode is 'HSV'"),
        (v2.Normalize([0], [0]), "std has a 0"),
        (v2.ToDtype(torch.complex64), "ToDtype: dtype is"),
    ],
)
def test_an_option_that_cannot_be_matched_is_refused(transform, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        Pipeline.from_torchvision(transform)
