"""Converted containers, policies and mixing against torchvision, and targets in the frameworks."""

import importlib
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import opwell
from opwell import Pipeline
from opwell._pipeline import policies
from tests.client.python.frameworks.torchvision_reference import (
    as_tensor,
    assert_same_distribution,
    closest,
    reference,
    torch,
    v1,
    v2,
)
from tests.client.python.test_targets import BOXES, CENTRES, FILES, IMAGES, MASK_FILES, MASKS
from tests.support.data import noise
from tests.support.pictures import PHOTO, encoded

tv_tensors = pytest.importorskip("torchvision.tv_tensors")
convert = Pipeline.from_torchvision
IMAGE = np.asarray(PHOTO.convert("RGB"))
both = pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
NAMES = dict(zip(policies.OPS, [*v2.RandAugment._AUGMENTATION_SPACE, "Invert"], strict=True))


def summaries(images):
    """Each image's mean, and a moment along each axis."""
    images = np.asarray(images, float).mean(1)
    rows, columns = (np.linspace(-1, 1, size) for size in images.shape[1:])
    return images.mean((1, 2)), images.mean(2) @ rows, images.mean(1) @ columns


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize("fill", [None, [9, 128, 200]])
@pytest.mark.parametrize("kind", ["AutoAugment", "TrivialAugmentWide"])
def test_every_op_of_a_policy_at_every_magnitude(kind, interpolation, fill):
    theirs = getattr(v2, kind)(interpolation=v2.InterpolationMode(interpolation), fill=fill)
    (ours,) = convert(theirs)._nodes
    ops = [i for i, name in enumerate(policies.OPS) if NAMES[name] in theirs._AUGMENTATION_SPACE]
    cases = np.array(list(itertools.product(ops, range(0, ours.bins, 3), (1, -1))))
    cases = cases[(cases[:, 2] == 1) | policies._SIGNED[cases[:, 0]]]
    amounts = cases[:, 2] * policies.magnitudes(ours.bins, ours.is_wide)[cases[:, 0], cases[:, 1]]
    chain = [
        opwell.Step(step.op, step.attrs, {**step.args, "when": when})
        for step, when in ours.steps(cases[:, 0], amounts)
    ]
    results = opwell.default_client().run([IMAGE] * len(cases), chain).outputs[0]
    for (op, bin_, sign), result in zip(cases, results, strict=True):
        name = NAMES[policies.OPS[op]]
        ramp = theirs._AUGMENTATION_SPACE[name][0](ours.bins, *IMAGE.shape[:2])
        magnitude = 0.0 if ramp is None else float(ramp[bin_]) * sign
        # A point exactly between two pixels goes to either, depending on the processor.
        may_tie = interpolation == "nearest" and name in ("ShearX", "ShearY", "Rotate")
        expected = [
            theirs._apply_image_or_video_transform(
                as_tensor(IMAGE), name, magnitude * nudge, theirs.interpolation, theirs._fill
            )
            .permute(1, 2, 0)
            .numpy()
            for nudge in ([1, 1 - 1e-5, 1 + 1e-5] if may_tie else [1])
        ]
        errors = np.abs(closest(result, expected).astype(int) - result).max(2)
        assert (errors > 1).mean() <= 0.005 * may_tie, (name, magnitude)


@pytest.mark.parametrize("policy", list(v2.AutoAugmentPolicy))
def test_the_learned_policies_are_torchvisions(policy):
    ours = [
        tuple((NAMES[policies.OPS[op]], tenths / 10, bin_) for op, tenths, bin_ in pair)
        for pair in policies.learned_policy(policy.value).tolist()
    ]
    theirs = v2.AutoAugment(policy)._policies
    assert ours == [tuple((name, p, bin_ or 0) for name, p, bin_ in pair) for pair in theirs]


@both
@pytest.mark.parametrize(
    "build",
    [
        lambda t: t.RandAugment(),
        lambda t: t.RandAugment(3, 5, 11, t.InterpolationMode.BILINEAR, 128),
        lambda t: t.TrivialAugmentWide(),
        lambda t: t.AutoAugment(),
        lambda t: t.AutoAugment(t.AutoAugmentPolicy.CIFAR10),
        lambda t: t.RandomApply([t.RandomInvert(1), t.RandomHorizontalFlip(0.7)], 0.3),
        lambda t: t.RandomChoice([t.RandomInvert(1), t.RandomVerticalFlip(1)], [1, 3]),
        lambda t: t.RandomOrder([t.RandomSolarize(99, 1), t.RandomInvert(1), t.RandomEqualize(1)]),
    ],
)
def test_the_draws_have_torchvisions_distribution(t, build):
    # Version 1 draws with Python's generator too.
    importlib.import_module("random").seed(0)
    images = np.broadcast_to(IMAGE[::2, ::2], (700, 20, 31, 3))
    ours, theirs = convert(build(t))(images, seed=0), reference(build(t), images)
    for own, other in zip(summaries(ours), summaries(theirs), strict=True):
        # Results that differ by a level should count as the same value.
        assert_same_distribution(own.round(), other.round())


@pytest.mark.parametrize("kind", ["MixUp", "CutMix"])
def test_mixing_is_torchvisions(kind):
    mix = getattr(v2, kind)(alpha=0.7, num_classes=3)
    images, labels = noise((3, 10, 14, 3), "float32"), torch.arange(3)
    tensors, pipeline = torch.stack(list(map(as_tensor, images))), convert(mix)
    samples = [pipeline.augment(images, labels=labels, seed=seed) for seed in range(300)]
    torch.manual_seed(0)
    shares = [mix(tensors, labels)[1][0, 0].item() for _ in range(1000)]
    assert_same_distribution(np.round([x.labels[0, 0] for x in samples], 4), np.round(shares, 4))
    for sample in samples[:10]:
        share = float(sample.labels[0, 0])
        rows, columns = np.nonzero(sample.images[0, 0] != images[0, ..., 0])
        box = (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if rows.size else (0,) * 4
        drawn = {"lam": share, "lam_adjusted": share, "box": box, "labels": labels, "batch_size": 3}
        assert_allclose(sample.images, mix.transform(tensors, drawn), atol=1e-4)
        assert_allclose(sample.labels, mix.transform(labels, drawn), atol=1e-6)


def test_targets_equal_torchvisions():
    transform = v2.Compose(
        [
            v2.Resize(75),
            v2.Pad((3, 5), fill={tv_tensors.Mask: 255, "others": 7}),
            v2.RandomHorizontalFlip(1),
            v2.RandomAffine((20, 20), scale=(0.9, 0.9), shear=(5, 5)),
            v2.CenterCrop(41),
            v2.ClampBoundingBoxes(),
            v2.SanitizeBoundingBoxes(),
            v2.ToDtype(
                {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64, "others": None},
                scale=True,
            ),
        ]
    )
    boxes = [np.vstack([box, [0, 0, 4, 4]]).astype(np.float32) for box in BOXES]
    sample = convert(transform).augment(
        IMAGES, masks=MASKS, boxes=boxes, keypoints=CENTRES, labels=[[5, 6]] * 6
    )
    for i, size in enumerate(mask.shape for mask in MASKS):
        expected = transform(
            {
                "image": tv_tensors.Image(as_tensor(IMAGES[i])),
                "mask": tv_tensors.Mask(MASKS[i]),
                "boxes": tv_tensors.BoundingBoxes(boxes[i], format="XYXY", canvas_size=size),
                "points": tv_tensors.KeyPoints(CENTRES[i], canvas_size=size),
                "labels": torch.tensor([5, 6]),
            }
        )
        assert_allclose(sample.images[i], expected["image"], atol=1.01 / 255)
        assert_array_equal(sample.masks[i], expected["mask"].numpy(), strict=True)
        assert_allclose(sample.boxes[i], expected["boxes"], atol=1e-3)
        assert_allclose(sample.keypoints[i], expected["points"], atol=1e-3)
        assert sample.labels[i].tolist() == expected["labels"].tolist() == [5]


def test_a_converted_transform_takes_files_images_and_pillow_images():
    transform = torch.nn.Sequential(v2.Identity(), v2.CenterCrop(30))
    pipeline, file = pickle.loads(pickle.dumps(convert(transform))), encoded(PHOTO, "PNG")
    for images in ([file], [IMAGE], IMAGE[None], [Image.fromarray(IMAGE)]):
        assert_array_equal(pipeline(images), reference(transform, [IMAGE]))
    assert pipeline([]).shape == (0, 3, 30, 30)
    views = Pipeline().views([pipeline, convert(v2.CenterCrop(8))]).flip()([file])
    assert_array_equal(views[0], pipeline([file])[..., ::-1])
    assert views[1].shape == (1, 3, 8, 8)


def test_a_models_own_preset():
    weights = pytest.importorskip("torchvision.models").ResNet50_Weights.IMAGENET1K_V2
    preset, image = weights.transforms(), noise((300, 417, 3))
    assert_allclose(convert(preset)([image]), reference(preset, [image]), atol=1.01 / 255 / 0.224)


class Own(v2.RandomCrop):
    pass


@pytest.mark.parametrize(
    ("transform", "name"),
    [
        (v2.AugMix(), "AugMix"),
        (v1.Compose([v1.ToTensor(), v1.Lambda(abs)]), "Lambda"),
        (v2.RandomApply([v2.RandomIoUCrop()]), "RandomIoUCrop"),
        (Own(4), "Own"),
        (summaries, "summaries"),
        (v2.RandAugment(interpolation=v2.InterpolationMode.BICUBIC), "RandAugment: interpolation"),
    ],
)
def test_anything_else_is_refused_by_name(transform, name):
    with pytest.raises(opwell.InvalidArgumentError, match=f"cannot convert {name}"):
        convert(transform)


def test_every_class_is_converted_or_known_not_to_be():
    classes = {
        x for x, y in vars(v2).items() if isinstance(y, type) and issubclass(y, v2.Transform)
    }
    assert classes - importlib.import_module("opwell._torchvision.registry").CONVERTERS.keys() == {
        *("AugMix", "Lambda", "LinearTransformation", "RandomIoUCrop", "Transform"),
        *("ClampKeyPoints", "ConvertBoundingBoxFormat", "SanitizeKeyPoints", "SetClampingMode"),
        "UniformTemporalSubsample",
    }


def test_a_pytorch_loader_turns_masks_and_boxes_with_their_images():
    pipeline = Pipeline().decode_image(3).flip().crop([0, 0, 50, 50]).sanitize_boxes()
    collate = importlib.import_module("opwell.torch").pipeline(pipeline)
    boxes = [np.vstack([[0, 0, 4, 4], box]).astype(np.float32) for box in BOXES]
    expected = pipeline.augment(FILES, masks=MASKS, boxes=boxes)
    pairs = [(x, torch.from_numpy(y)) for x, y in zip(FILES, MASKS, strict=True)]
    (batch,) = torch.utils.data.DataLoader(pairs, 6, collate_fn=collate)
    assert_array_equal(batch[1], expected.masks)
    rows = [
        (file, {"boxes": torch.from_numpy(box), "labels": torch.tensor([1, 2]), "id": 4})
        for file, box in zip(FILES, boxes, strict=True)
    ]
    _, target = collate(rows)
    assert_array_equal(torch.stack(target["boxes"]), expected.boxes)
    assert [x.tolist() for x in target["labels"]] == [[2]] * 6
    assert target["id"].tolist() == [4] * 6
    coco = tv_tensors.BoundingBoxes(boxes[0], format="XYWH", canvas_size=(60, 90))
    with pytest.raises(ValueError, match="the boxes' format is XYWH"):
        collate([(FILES[0], {"boxes": coco})])


def test_a_tensorflow_dataset_turns_masks_and_boxes_with_their_images():
    tf, function = pytest.importorskip("tensorflow"), importlib.import_module("opwell.tf").pipeline
    steps = Pipeline().flip().crop([0, 0, 50, 50]).sanitize_boxes()
    pipeline = Pipeline().decode_image(3).then(steps)
    boxes = [np.vstack([[[0, 0, 4, 4]] * (i + 1), x]).astype("f4") for i, x in enumerate(BOXES)]
    expected = pipeline.augment(FILES, masks=MASKS, boxes=boxes)
    columns = {
        "image": FILES,
        "mask": MASK_FILES,
        "boxes": tf.ragged.constant([x.tolist() for x in boxes], ragged_rank=1),
        "labels": tf.ragged.constant([list(range(len(x))) for x in boxes]),
    }
    dataset = tf.data.Dataset.from_tensor_slices(columns).batch(6).map(function(pipeline))
    assert dataset.element_spec["mask"].shape.as_list() == [None, 50, 50]
    (batch,) = dataset
    assert_array_equal(batch["mask"], expected.masks)
    assert_array_equal(batch["boxes"].to_tensor(), expected.boxes)
    assert batch["labels"].to_list() == [[i + 1] for i in range(6)]

    pairs = tf.data.Dataset.from_tensors((IMAGES[0], MASKS[0][..., None])).batch(1)
    ((_, masks),) = pairs.map(function(steps))
    assert_array_equal(masks[0, ..., 0], expected.masks[0])
    unnamed = tf.data.Dataset.from_tensor_slices((FILES, MASK_FILES)).batch(6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="the strings beside them are mask"):
        list(unnamed.map(function(pipeline)))


def test_a_tensorflow_dataset_gets_views_and_soft_labels():
    tf, function = pytest.importorskip("tensorflow"), importlib.import_module("opwell.tf").pipeline
    views = [Pipeline().resize(4), Pipeline().rand_augment().resize(6)]
    pipeline = Pipeline().decode_image(3).resize(8, dtype="uint8").cutmix(1, 6).views(views)
    dataset = tf.data.Dataset.from_tensor_slices((FILES, list(range(6)))).batch(6)
    mapped = dataset.map(function(pipeline))
    shapes = [spec.shape.as_list() for spec in tf.nest.flatten(mapped.element_spec)]
    assert shapes == [[None, 4, 4, 3], [None, 6, 6, 3], [None, 6]]
    ((_, labels),) = mapped
    assert_allclose(np.sum(labels, 1), 1, rtol=1e-6)
