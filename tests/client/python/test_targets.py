"""Masks, boxes and keypoints follow their images. The reference is where painted pixels land."""

import gc
import json
import subprocess
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import opwell
from opwell import Pipeline, Uniform
from tests.support.pictures import encoded

pytestmark = pytest.mark.usefixtures("default_daemon")
P = Pipeline()
DECODE = P.decode_image(3)
ID = 1000
GEOMETRY = {
    "random_resized_crop": P.random_resized_crop(48, scale=(0.7, 1)),
    "random_crop": P.random_crop(56, padding=4),
    "center_crop": P.center_crop((50, 58)),
    "resize": P.resize((70, 45), antialias=True),
    "flips": P.random_flip(0.5, 0.5).resize(64),
    "letterbox": P.letterbox(80, fill=0),
    "quarter turn": P.center_crop(60).rotate(np.pi / 2),
    "translate": P.translate(Uniform([-5, -5], [5, 5])).resize(64),
    "shear": P.shear_x(Uniform(-0.05, 0.05)).resize(64),
    "random_affine": P.random_affine(3, translate=(0.1, 0.1), scale=(0.8, 1.1)).resize(64),
    "random_perspective": P.random_perspective(0.1).resize(64),
    "choices": P.one_of([P.flip(), P.crop([4, 2, 50, 55]), P.median_filter2d(3)]).resize(64),
}


def scene(index):
    """A white rectangle on black, with its mask and its box."""
    mask = np.zeros((60 + index, 90 - 3 * index), np.int32)
    x1, y1, x2, y2 = box = [24 + index, 18, 44, 40 - index]
    mask[y1:y2, x1:x2] = ID
    return np.repeat(np.uint8(mask > 0)[..., None] * 255, 3, 2), mask, np.array([box], np.float32)


IMAGES, MASKS, BOXES = (list(column) for column in zip(*map(scene, range(6)), strict=True))
CENTRES = [(box[:, :2] + box[:, 2:]) / 2 for box in BOXES]
FILES = [encoded(Image.fromarray(image), quality=95) for image in IMAGES]
MASK_FILES = [encoded(Image.fromarray(mask.astype(np.uint16)), "PNG") for mask in MASKS]


def box_of(is_set):
    rows, columns = np.nonzero(is_set)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("from_files", [False, True])
@pytest.mark.parametrize("name", GEOMETRY)
def test_targets_land_where_the_pixels_do(name, from_files):
    pipeline = (DECODE if from_files else P).then(GEOMETRY[name]).normalize(128)
    images, masks = (FILES, MASK_FILES) if from_files else (IMAGES, MASKS)
    sample = pipeline.augment(images, masks=masks, boxes=BOXES, keypoints=CENTRES, seed=1)
    assert_array_equal(sample.images, pipeline(images, seed=1))
    assert (sample.masks.dtype, sample.masks.shape) == (np.int32, sample.images.shape[:3])
    assert set(np.unique(sample.masks)) == {0, ID}
    for index, image in enumerate(sample.images):
        painted = box_of(image[..., 0] > 0)
        assert_allclose(box_of(sample.masks[index]), painted, atol=1)
        assert_allclose(sample.boxes[index], [painted], atol=1.3)
        centre = np.reshape(painted, (2, 2)).mean(0)
        assert_allclose(sample.keypoints[index], [centre], atol=1.6)
        x, y, scale = sample.matrices[index] @ [*CENTRES[index][0], 1]
        assert_allclose([x / scale, y / scale], centre, atol=1)


def test_boxes_and_keypoints_flip_as_in_torchvision():
    sample = P.flip().augment(IMAGES[:1], boxes=[[[1, 2, 5, 6]]], keypoints=[[[1, 2]]])
    assert (sample.boxes[0].tolist(), sample.keypoints[0].tolist()) == ([[85, 2, 89, 6]], [[88, 2]])


def test_masks_have_their_own_fill_and_no_colour_steps():
    pad = P.pad([0, 1, 0, 0], fill=9)
    pipeline = pad.with_mask_fill(7).invert().then(pad).with_mask_fill(255).then(pad)
    sample = pipeline.augment(IMAGES[:1], masks=MASKS[:1])
    assert sample.masks[0, :4, 0].tolist() == [0, 255, 7, 0]
    assert sample.images[0, :4, 0, 0].tolist() == [9, 9, 246, 255]


def test_masks_follow_a_policys_warps_only():
    images, masks = np.stack(IMAGES[:1] * 100), np.stack(MASKS[:1] * 100)
    sample = P.trivial_augment_wide().augment(images, masks=masks, seed=0)
    is_moved = (np.abs(sample.matrices - np.eye(3)) > 1e-6).any((1, 2))
    assert 20 < is_moved.sum() < 50
    assert_array_equal(sample.masks[~is_moved], masks[~is_moved])
    assert_array_equal(sample.masks[is_moved] > 0, sample.images[is_moved, ..., 0] > 0)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "uint16", "int64", "float32"])
@pytest.mark.parametrize("axes", ["hw", "hwc", "chw"])
def test_masks_keep_their_dtype_and_layout(dtype, axes):
    def arranged(mask):
        return {"hw": mask, "hwc": np.dstack([mask] * 5), "chw": mask[None]}[axes]

    mask = (MASKS[0] > 0).astype(dtype)
    sample = DECODE.flip().affine(translate=(0, 0)).augment(FILES[:1], masks=[arranged(mask)])
    assert_array_equal(sample.masks[0], arranged(mask[:, ::-1]), strict=True)


def test_empty_boxes_are_clipped_and_then_dropped_with_what_belongs_to_them():
    boxes = [np.float32([[0, 0, 8, 8], [5, 5, 30, 90], [12, 12, 14, 14]]), np.empty((0, 4))]
    targets = {
        "boxes": boxes,
        "labels": [[1, 2, 3], []],
        "keypoints": [np.ones((3, 17, 2)), np.ones((0, 17, 2))],
        "masks": [np.uint8([MASKS[0] * 0 + x for x in (1, 2, 3)]), np.zeros((0, 61, 87), np.uint8)],
    }
    crop = P.crop([10, 10, 20, 15])
    clipped = crop.augment(IMAGES[:2], **targets)
    assert clipped.boxes[0].tolist() == [[0, 0, 0, 0], [0, 0, 15, 20], [2, 2, 4, 4]]
    sample = crop.sanitize_boxes().augment(IMAGES[:2], **targets)
    assert [x.tolist() for x in sample.labels] == [[2, 3], []]
    assert [x.shape for x in sample.boxes] == [(2, 4), (0, 4)]
    assert [x.shape for x in sample.keypoints] == [(2, 17, 2), (0, 17, 2)]
    assert [x.shape for x in sample.masks] == [(2, 20, 15), (0, 20, 15)]
    assert sample.masks[0][:, 0, 0].tolist() == [2, 3]
    larger = crop.sanitize_boxes(min_size=3).augment(IMAGES[:2], **targets)
    assert larger.labels[0].tolist() == [2]


def test_a_box_that_was_cropped_away_does_not_come_back_when_turned():
    pipeline = P.crop([0, 20, 50, 50]).affine(angle=20, scale=0.5).sanitize_boxes()
    assert len(pipeline.augment(IMAGES[:1], boxes=[[[0, 10, 10, 40]]]).boxes[0]) == 0


def test_each_view_has_its_own_targets():
    pipeline = DECODE.center_crop(56).views([P.flip(), P, P.invert().resize(28)])
    sample = pipeline.augment(FILES, masks=MASK_FILES, boxes=BOXES, labels=range(6))
    assert list(sample.labels) == list(range(6))
    assert_array_equal(sample.masks[0], sample.masks[1][..., ::-1])
    assert sample.masks[2].shape == (6, 28, 28)
    assert_allclose(sample.boxes[2], np.array(sample.boxes[1]) / 2)


def test_boxes_follow_a_reduced_decode():
    pipeline = P.decode_image(3, min_size=(30, 45))
    assert_allclose(pipeline.augment(FILES[:1], boxes=BOXES[:1]).boxes[0], BOXES[0] / 2)
    with pytest.raises(ValueError, match="masks cannot follow decode_image with min_size"):
        pipeline.augment(FILES[:1], masks=MASKS[:1])


@pytest.mark.parametrize("masks", [MASKS, MASK_FILES])
def test_a_bad_image_or_mask_takes_its_whole_sample_out(masks):
    files, masks = [b"text", *FILES[1:]], [*masks[:2], masks[0], *masks[3:]]
    sample = DECODE.resize(32).augment(
        files, masks=masks, boxes=BOXES, labels=np.arange(6), skip_errors=True
    )
    assert [i for i, error in enumerate(sample.errors) if error] == [0, 2]
    assert "the mask has shape [60, 90], but its image is 62 high" in str(sample.errors[2])
    assert sample.labels.tolist() == [1, 3, 4, 5]
    assert {len(x) for x in (sample.images, sample.masks, sample.boxes, sample.matrices)} == {4}
    assert_allclose(box_of(sample.masks[1]), sample.boxes[1][0], atol=1)


def test_images_of_different_sizes_and_no_images():
    sample = DECODE.flip().augment(FILES, masks=MASKS, ragged=True)
    assert [x.shape for x in sample.masks] == [x.shape for x in MASKS]
    empty = DECODE.resize(8).augment([], masks=[], boxes=[], keypoints=[], labels=[])
    assert (empty.images.shape, empty.boxes, len(empty.masks)) == ((0, 8, 8, 3), [], 0)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"masks": MASKS[:1]}, "masks has 1 entries; it must have one for each of the 2 images"),
        ({"masks": MASKS[1::-1]}, r"item 0: the mask has shape \[61, 87\], but its image is 60"),
        ({"masks": [np.zeros(3)] * 2}, r"masks\[0\] has shape \[3\]"),
        ({"boxes": BOXES[:1]}, "boxes has 1 entries"),
        ({"boxes": [np.zeros((2, 5))] * 2}, r"boxes\[0\] has shape \[2, 5\]; it must be \[K, 4\]"),
        ({"boxes": np.zeros((2, 4))}, r"boxes\[0\] has shape \[4\]"),
        ({"boxes": [[], [[9, 9, 3, 3]]]}, r"boxes\[1\] has \[9.0, 9.0, 3.0, 3.0\]"),
        ({"boxes": [[], [[0, 0, 3, np.nan]]]}, "a box must be finite"),
        ({"keypoints": [np.zeros((2, 3))] * 2}, r"it must be \[K, 2\]"),
        ({"labels": [1]}, "labels has 1 entries"),
        ({"boxes": BOXES[:2], "labels": [[1, 2], [3]]}, "item 0 has 1 boxes, but 2 labels"),
    ],
)
def test_bad_targets_are_refused_before_anything_is_sent(targets, message):
    with opwell.Client("unix:/nonexistent") as nobody, pytest.raises(ValueError, match=message):
        P.resize(8).sanitize_boxes().augment(IMAGES[:2], client=nobody, **targets)


def test_targets_never_stay_behind_a_warp_that_they_cannot_follow():
    image = IMAGES[0].astype(np.float32)
    pipeline = P.dense_image_warp(np.zeros((1, 60, 90, 2), np.float32))
    with pytest.raises(ValueError, match="masks cannot follow dense_image_warp"):
        pipeline.augment([image], masks=MASKS[:1])
    with pytest.raises(ValueError, match="no matrix describes dense_image_warp"):
        pipeline.augment([image], boxes=BOXES[:1])


def test_a_call_finds_the_targets_among_a_samples_columns(tmp_path):
    pipeline = DECODE.random_flip().resize(32)
    expected = pipeline.augment(FILES, masks=MASKS, boxes=BOXES, seed=0)
    paths = [tmp_path / f"{i}.png" for i in range(6)]
    for path, file in zip(paths, MASK_FILES, strict=True):
        path.write_bytes(file)
    for masks in (MASKS, MASK_FILES, paths, [Image.open(path) for path in paths]):
        _, moved, names = pipeline(list(zip(FILES, masks, "abcdef", strict=True)), seed=0)
        assert_array_equal(moved, expected.masks)
        assert names == list("abcdef")
    rows = zip(FILES, MASKS, BOXES, strict=True)
    batch = pipeline([{"image": x, "label": y, "boxes": z, "own": y} for x, y, z in rows], seed=0)
    assert_array_equal(batch["label"], expected.masks)
    assert_array_equal(batch["boxes"], expected.boxes)
    assert_array_equal(batch["own"][0], MASKS[0])
    with pytest.raises(ValueError, match="may be boxes or points"):
        pipeline(list(zip(FILES, BOXES, strict=True)))
    with pytest.raises(ValueError, match='not the boxes under "bbox"'):
        pipeline({"image": FILES, "bbox": BOXES})


def test_a_sheet_shows_each_sample_with_its_targets():
    pipeline = P.flip().normalize(100, 50, channels_first=True)
    sheet = pipeline.sheet(IMAGES[:2], masks=MASKS[:2], boxes=BOXES[:2], draws=3)
    assert (sheet.shape, sheet.dtype) == ((4 + 64 + 65, 4 + 3 * 94, 3), np.uint8)
    tile = sheet[4:64, 98:188]
    assert box_of((tile == (0, 255, 0)).all(2)) == [46, 18, 66, 40]
    assert tile[0, 0].tolist() == [0, 0, 0]
    assert 127 <= tile[30, 55].min() < 255


def test_the_sheet_command(tmp_path):
    (tmp_path / "masks").mkdir()
    (tmp_path / "a b.jpg").write_bytes(FILES[0])
    (tmp_path / "masks/a b.png").write_bytes(MASK_FILES[0])
    (tmp_path / "boxes.json").write_text(json.dumps({"a b.jpg": BOXES[0].tolist()}), "utf-8-sig")
    (tmp_path / "recipe.py").write_text("import opwell\ntrain = opwell.Pipeline().random_flip()")

    def run(*arguments):
        command = [sys.executable, "-m", "opwell", "sheet", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    done = run("recipe.py:train", "a b.jpg", "--masks=masks", "--boxes=boxes.json", "-o=s.png")
    assert done.returncode == 0, done.stderr
    expected = DECODE.random_flip().sheet(FILES[:1], masks=MASKS[:1], boxes=BOXES[:1], seed=0)
    assert_array_equal(Image.open(tmp_path / "s.png"), expected)
    assert "is an input" in run("recipe.py:train", "a b.jpg", "-o=a b.jpg").stderr
    assert "does not define test" in run("recipe.py:test", "a b.jpg", "-o=s.png").stderr


def test_targets_in_a_nested_dict_follow_with_their_own_labels():
    target = {"boxes": np.float32([[0, 0, 5, 5], [70, 0, 80, 5]]), "labels": np.array([1, 2])}
    pipeline = DECODE.flip().crop([0, 0, 50, 50]).sanitize_boxes()
    batch = pipeline([{"image": FILES[0], "label": np.eye(3)[1], "target": target}])
    assert batch["target"]["boxes"][0].tolist() == [[10, 0, 20, 5]]
    assert (batch["target"]["labels"][0].tolist(), batch["label"].tolist()) == ([2], [[0, 1, 0]])
    assert pipeline([(FILES[0], 9, target)])[2]["labels"][0].tolist() == [2]
    _, indices, named = DECODE.resize(8).mixup(1, 8)([(FILES[0], 3, {"label": 7})])
    assert (indices.tolist(), named["label"].argmax()) == ([3], 7)


@pytest.mark.parametrize(
    "rows",
    [
        [{"image": FILES[0], "objects": {"bbox": [[0, 0, 5, 5]]}}],
        [(FILES[0], []), (FILES[0], [{"bbox": [0, 0, 5, 5]}])],
        [{"image": FILES[0], "annotations": [{"bbox": [0, 0, 5, 5]}]}],
        [(FILES[0], []), (FILES[0], [[0, 0, 5, 5]])],
        [(FILES[0], (MASKS[0], 3))],
    ],
)
def test_targets_in_other_forms_are_refused_and_not_left_behind(rows):
    with pytest.raises(ValueError, match="the pipeline moves the images, but not"):
        DECODE.flip()(rows)
    assert DECODE.invert()(rows) is not None


def test_rows_stay_rows_when_a_file_is_skipped(tmp_path):
    pipeline, files = DECODE.resize(8).sanitize_boxes(0, 0), [FILES[0], b"text", FILES[0]]
    sample = pipeline.augment(files, labels=tuple(np.eye(3)), skip_errors=True)
    assert_array_equal(sample.labels, np.eye(3)[::2])
    target = {"boxes": BOXES[0].repeat(2, 0), "labels": np.array([1, 2])}
    (_, kept), _ = pipeline.partial([(file, target) for file in files[:2]])
    assert [x.tolist() for x in kept["labels"]] == [[1, 2]]
    (tmp_path / "mask.png").write_bytes(MASK_FILES[0])
    paths = [tmp_path / "missing.png", tmp_path / "mask.png"]
    (_, masks), errors = pipeline.partial([(FILES[0], path) for path in paths])
    assert (masks.shape, "missing.png" in str(errors[0])) == ((1, 8, 8), True)


def test_a_dense_batch_of_instance_masks_is_dropped_with_its_boxes():
    boxes, masks = np.float32([[[0, 0, 0, 0], [1, 1, 9, 9]]]), np.ones((1, 2, 60, 90), np.uint8)
    sample = P.flip().sanitize_boxes().augment(IMAGES[:1], boxes=boxes, masks=masks)
    assert [x.shape for x in sample.masks] == [(1, 60, 90)]


def test_a_result_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        batch = P.resize(32)({"image": IMAGES, "mask": MASKS})
        results = [weakref.ref(column) for column in batch.values()]
        del batch
        assert [result() for result in results] == [None, None]
    finally:
        gc.enable()
