"""The warps and JPEG, against torchvision's values and draws."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from opwell import Pipeline, steps
from tests.client.python.frameworks.torchvision_reference import (
    as_tensor,
    assert_same_distribution,
    closest,
    reference,
    torch,
    v1,
    v2,
)
from tests.conformance import grid_reference
from tests.support.data import noise, rng

tv_tensors = pytest.importorskip("torchvision.tv_tensors")

IMAGES = [noise(shape) for shape in [(37, 53, 3), (64, 48, 3), (30, 30, 3)]]
MODES = {"nearest": v1.InterpolationMode.NEAREST, "bilinear": v1.InterpolationMode.BILINEAR}
DRAWS = 2000
both_versions = pytest.mark.parametrize("module", [v1, v2], ids=["v1", "v2"])
every_interpolation = pytest.mark.parametrize("how", MODES)


def assert_matches(ours, theirs, how):
    """Where torch fuses the grid's products, as on some CPUs, a tie can go the other way."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    differences = np.abs(np.float64(ours) - theirs)
    if how == "nearest":
        assert (differences != 0).mean() < 2e-3
    else:
        assert differences.max() <= (1 if ours.dtype == np.uint8 else 0.01)
        assert (differences > 0.5).mean() < 5e-3


def apply(image, step):
    return opwell.default_client().apply(image[None], step)[0].transpose(2, 0, 1)


def check_converted(transform, how):
    results = Pipeline.from_torchvision(transform).augment(IMAGES, ragged=True).images
    for ours, theirs in zip(results, reference(transform, IMAGES), strict=True):
        assert_matches(ours, theirs, how)


def motions(transform, size):
    images = np.zeros((DRAWS, *size, 1), np.uint8)
    return Pipeline.from_torchvision(transform).augment(images, seed=0).matrices


@every_interpolation
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_steps_with_random_parameters(how, dtype):
    random, functional = rng((how, dtype)), v2.functional
    for channels, fill in itertools.product((1, 3, 4), (None, 0, 200)):
        image = noise((*random.randint(30, 90, 2), channels), dtype)
        tensor = as_tensor(image)
        angle, scale = np.float32(random.uniform([-180, 0.5], [180, 2])).tolist()
        shift, shear, center = random.uniform(-20, 20, (3, 2)).tolist()
        step = steps.affine(angle, shift, scale, shear, center, how, fill, center_units="pixels")
        theirs = functional.affine(tensor, angle, shift, scale, shear, MODES[how], fill, center)
        assert_matches(apply(image, step), theirs.numpy(), how)

        insets = random.randint(0, 10, 8)
        start = grid_reference.corners(image.shape).tolist()
        end = grid_reference.inset_corners(image.shape, insets).tolist()
        theirs = functional.perspective(tensor, start, end, MODES[how], fill)
        assert_matches(apply(image, steps.perspective(insets, how, fill)), theirs.numpy(), how)


@both_versions
@every_interpolation
@pytest.mark.parametrize("angle", [0, 90, -17.5, 222.25])
@pytest.mark.parametrize(
    "options", [{}, {"expand": True}, {"center": [9, 20], "expand": True, "fill": [1, 99, 255]}]
)
def test_random_rotation(module, how, angle, options):
    if angle % 90 == 0:
        # v1 lacks v2's exact quarter turns, and a centre makes every coordinate a tie.
        module, options = v2, {**options, "center": None}
    check_converted(module.RandomRotation((angle, angle), MODES[how], **options), how)


@both_versions
@every_interpolation
@pytest.mark.parametrize(
    "options",
    [
        {"shear": (7, 7)},
        {"scale": (1.25, 1.25), "shear": (9, 9, -5, -5), "center": (3, 4), "fill": 9},
    ],
)
def test_random_affine(module, how, options):
    check_converted(module.RandomAffine((31, 31), interpolation=MODES[how], **options), how)


@both_versions
def test_random_rotation_draws(module):
    matrices = motions(module.RandomRotation((-10, 70)), (8, 8))
    torch.manual_seed(0)
    theirs = [v1.RandomRotation.get_params([-10, 70]) for _ in range(DRAWS)]
    assert_same_distribution(np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 0, 0])), theirs)


@both_versions
def test_random_affine_draws(module):
    arguments = [-20, 50], (0.11, 0.3), (0.7, 1.5), [-5, 15, 0, 25]
    ours = motions(module.RandomAffine(*arguments), (12, 30))
    torch.manual_seed(0)
    draws = [v1.RandomAffine.get_params(*arguments, [30, 12]) for _ in range(DRAWS)]
    theirs = np.array([grid_reference.affine_motion(*draw, (15, 6)) for draw in draws])
    for row in range(2):
        for column in range(2):
            assert_same_distribution(ours[:, row, column], theirs[:, row, column])
        middles = [np.round(each[:, row] @ [15, 6, 1], 6) for each in (ours, theirs)]
        assert_same_distribution(*middles)
        assert set(middles[0]) == set(middles[1])


def moved_corners(matrices, size):
    points = np.column_stack([grid_reference.corners(size), np.ones(4)]) @ matrices.swapaxes(1, 2)
    return np.rint(points[..., :2] / points[..., 2:]).astype(int)


@both_versions
@every_interpolation
def test_random_perspective(module, how):
    transform = module.RandomPerspective(0.6, 1, MODES[how], fill=50)
    for image in IMAGES:
        sample = Pipeline.from_torchvision(transform).augment([image], seed=1)
        start, end = (
            grid_reference.corners(image.shape),
            moved_corners(sample.matrices, image.shape),
        )
        # A point exactly between two pixels goes to either, depending on the processor.
        nudges = list(itertools.product((-1e-4, 1e-4), repeat=2)) if how == "nearest" else []
        theirs = [
            module.functional.perspective(
                as_tensor(image), (start + nudge).tolist(), end[0].tolist(), MODES[how], [50.0]
            ).numpy()
            for nudge in [(0, 0), *nudges]
        ]
        assert (end[0] != start).any()
        assert_matches(sample.images[0], closest(sample.images[0], theirs), how)


@both_versions
def test_random_perspective_draws(module):
    size = (21, 30)
    ours = moved_corners(motions(module.RandomPerspective(0.7, 0.8), size), size)
    is_moved = (ours != grid_reference.corners(size)).any((1, 2))
    assert abs(is_moved.mean() - 0.8) < 0.03
    torch.manual_seed(0)
    theirs = np.array([v1.RandomPerspective.get_params(30, 21, 0.7)[1] for _ in range(DRAWS)])
    for own, other in zip(ours[is_moved].reshape(-1, 8).T, theirs.reshape(-1, 8).T, strict=True):
        assert_same_distribution(own, other)
        assert set(own) == set(other)


@both_versions
@every_interpolation
def test_elastic_transform_with_the_same_noise(module, how, monkeypatch):
    transform = module.ElasticTransform((40.0, 25.0), (2.0, 3.5), MODES[how], fill=77)
    # The draw of each image's seed.
    monkeypatch.setattr(opwell.Uniform, "values", lambda _, batch: np.full(batch.count, 5.0))
    planes = [(x + 1) / 2 for image in IMAGES for x in grid_reference.elastic_noise(5, image.shape)]
    monkeypatch.setattr(torch, "rand", lambda *_: torch.tensor(planes.pop(0)[None, None]).float())
    check_converted(transform, how)
    assert not planes


@both_versions
def test_elastic_transform_draws(module):
    transform = module.ElasticTransform(12.0, 1.5)
    ramps = np.float32(np.indices((24, 24)).transpose(1, 2, 0))
    ours = Pipeline.from_torchvision(transform)(np.tile(ramps, (600, 1, 1, 1)), seed=0)
    theirs = np.array(reference(transform, 600 * [ramps]))

    def statistics(x):
        """A displacement along each axis, and differences between the axes and neighbours."""
        down, across = x[:, 0, 12, 12], x[:, 1, 12, 12]
        return down, across, down - across, down - x[:, 0, 12, 13], down - x[:, 0, 14, 12]

    for own, other in zip(statistics(ours), statistics(theirs), strict=True):
        assert_same_distribution(own, other)


@pytest.mark.parametrize("quality", [1, 37, 100])
def test_jpeg(quality):
    images = [*IMAGES, noise((20, 21, 1))]
    results = Pipeline.from_torchvision(v2.JPEG(quality)).augment(images, ragged=True).images
    for ours, theirs in zip(results, reference(v2.JPEG(quality), images), strict=True):
        assert_array_equal(ours, theirs)


def test_jpeg_draws():
    image = noise((8, 8, 3))
    qualities = {reference(v2.JPEG(x), [image])[0].tobytes(): x for x in range(19, 26)}
    results = Pipeline.from_torchvision(v2.JPEG((20, 24)))(DRAWS * [image], seed=0)
    ours = [qualities[result.tobytes()] for result in results]
    torch.manual_seed(0)
    theirs = [v2.JPEG((20, 24)).make_params([])["quality"] for _ in range(DRAWS)]
    assert_same_distribution(ours, theirs)
    assert set(ours) == set(theirs)


def test_masks_and_boxes_follow_with_the_masks_own_fill():
    fill = {tv_tensors.Mask: 255, "others": (1, 2, 3)}
    transform = v2.RandomAffine((20, 20), None, (0.75, 0.75), (5, 5), MODES["bilinear"], fill)
    image, mask, boxes = IMAGES[0], noise((37, 53)) % 21, np.float32([[10, 8, 30, 25]])
    ours = Pipeline.from_torchvision(transform).augment([image], masks=[mask], boxes=[boxes])
    theirs = transform(
        tv_tensors.Image(as_tensor(image)),
        tv_tensors.Mask(mask),
        tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=mask.shape),
    )
    assert_matches(ours.images[0], theirs[0].numpy(), "bilinear")
    assert_matches(ours.masks[0], theirs[1].numpy(), "nearest")
    assert 255 in ours.masks[0]
    assert_allclose(ours.boxes[0], theirs[2], atol=1e-4)


def test_another_interpolation_is_refused():
    with pytest.raises(opwell.InvalidArgumentError, match="RandomAffine: interpolation is bicubic"):
        Pipeline.from_torchvision(v2.RandomAffine(10, interpolation=v1.InterpolationMode.BICUBIC))
