"""`when`, `from_step` and the "geometry" output, which every step has."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import Step, steps
from tests.support.data import noise
from tests.support.pictures import encoded

IMAGE = noise((12, 17, 3))
CHAIN = [
    steps.crop([1, 2, 9, 10]),
    steps.flip(),
    steps.median_filter2d(3),
    steps.resize((5, 6), dtype="uint8"),
    steps.normalize(100, 50, channels_first=True),
]


def routed(step, **more):
    attrs = {"from_step": more.pop("from_step")} if "from_step" in more else {}
    return Step(step.op, {**step.attrs, **attrs}, {**step.args, **more})


def one_by_one(client, item, chain):
    for step in chain:
        item = client.run([item], [step]).outputs[0][0]
    return item


@pytest.mark.parametrize("decodes", [False, True])
@pytest.mark.parametrize("kept", [(), (0, 1, 2, 3)])
def test_every_subset_of_a_chain_in_one_request(guarded, decodes, kept):
    subsets = np.array(list(itertools.product([False, True], repeat=len(CHAIN))))
    item, first = (encoded(), [steps.decode_image(3)]) if decodes else (IMAGE, [])
    chain = [routed(step, when=when) for step, when in zip(CHAIN, subsets.T, strict=True)]
    ends = [*kept, len(CHAIN) - 1]
    outputs = [(len(first) + end, "") for end in ends]
    result = guarded.run([item] * len(subsets), first + chain, outputs=outputs)
    start = one_by_one(guarded, item, first)
    for index, subset in enumerate(subsets):
        expected = [start]
        for step, is_taken in zip(CHAIN, subset, strict=True):
            expected.append(one_by_one(guarded, expected[-1], [step] if is_taken else []))
        for end, output in zip(ends, result.outputs, strict=True):
            assert_array_equal(output[index], expected[end + 1], strict=True)


def test_a_skipped_step_does_not_check_its_items_arguments(guarded):
    boxes = np.array([[0, 0, 2, 2], [0, 0, 99, 99]])
    result = guarded.run([IMAGE] * 2, [routed(steps.crop(boxes), when=np.array([1, 0]))])
    assert [x.shape for x in result.outputs[0]] == [(2, 2, 3), IMAGE.shape]


@pytest.mark.parametrize("shape", [(7,), (3, 5), (2, 3, 4), (2, 1, 3, 2), (0, 4)])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_items_that_are_not_images_can_skip_a_step(guarded, shape, dtype):
    items = noise((2, *shape), "float32").astype(dtype) * (1 + 2j)
    assert_array_equal(guarded.apply(items, routed(steps.fft(), when=np.zeros(1))), items)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_a_batch_of_signals_is_copied_whole(guarded, dtype):
    items = np.arange(5 * 7 * 11).reshape(5, 7, 11).astype(dtype)
    assert_array_equal(guarded.apply(items, steps.identity()), items)


@pytest.mark.parametrize("shape", [(8, 0, 3), (0, 8, 3), (8, 0, 1)])
def test_an_empty_image_shares_a_launch_with_another(guarded, shape):
    image, step = noise((40, 48, shape[2]), "uint8"), steps.jpeg_compress(60)
    empty, result = guarded.run([np.zeros(shape, np.uint8), image], [step]).outputs[0]
    assert empty.shape == shape
    assert_array_equal(result, guarded.apply(image[None], step)[0])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_item_with_no_points_shares_a_launch_with_another(guarded, dtype):
    image, points = noise((9, 12, 3), "float32"), np.array([[1, 2], [8, 0]], dtype)
    step = steps.interpolate_bilinear([points[:0], points])
    none, found = guarded.run([image, image], [step]).outputs[0]
    assert none.shape == (0, 3)
    assert_array_equal(found, image[[1, 8], [2, 0]])


@pytest.mark.parametrize("decodes", [False, True])
def test_steps_share_an_input(guarded, decodes):
    item, first = (encoded(), [steps.decode_image(3)]) if decodes else (IMAGE, [])
    branches = [CHAIN[:2], CHAIN[3:], CHAIN[1:3]]
    chain, outputs = list(first), []
    for head, *rest in branches:
        chain += [routed(head, from_step=len(first) - 1), *rest]
        outputs.append((len(chain) - 1, ""))
    result = guarded.run([item], chain, outputs=outputs)
    for branch, output in zip(branches, result.outputs, strict=True):
        assert_array_equal(output[0], one_by_one(guarded, item, first + branch))


def test_geometry(guarded):
    chain = [steps.decode_image(3), CHAIN[0], routed(CHAIN[1], when=np.array([1, 0, 1]))]
    outputs = [(step, "geometry") for step in range(3)]
    files = [encoded(), encoded(), b"text"]
    result = guarded.run(files, chain, outputs=outputs, partial_results=True)
    decoded, cropped, flipped = (output.dense().tolist() for output in result.outputs)
    assert decoded[0] == [1, 0, 0, 0, 1, 0, 0, 0, 1, 40, 61]
    assert cropped[0] == [1, 0, -2, 0, 1, -1, 0, 0, 1, 9, 10]
    assert flipped[0] == [-1, 0, 10, 0, 1, 0, 0, 0, 1, 9, 10]
    assert flipped[1:] == [[1, 0, 0, 0, 1, 0, 0, 0, 1, 9, 10], [0] * 11]


def test_a_warp_without_a_matrix_has_no_geometry(cpu_client):
    step = steps.dense_image_warp(np.zeros((1, 12, 17, 2), np.float32))
    result = cpu_client.run([IMAGE.astype(np.float32)], [step], outputs=["geometry"])
    assert np.isnan(result.outputs[0][0][:9]).all()


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ([routed(steps.flip(), from_step=0)], "from_step is 0; it must be from -1 to -1"),
        ([steps.flip(), routed(steps.flip(), from_step=-2)], "from_step is -2"),
        ([routed(steps.flip(), from_step="first")], "from_step must be an integer"),
        ([steps.decode_image(), routed(steps.flip(), from_step=-1)], "must be from 0 to 0"),
        ([routed(steps.decode_image(), when=np.ones(1))], "no item can skip this op"),
        ([routed(steps.connected_components(), when=np.ones(1))], "no item can skip this op"),
        ([routed(steps.flip(), when=np.ones((1, 2)))], r"when has shape \[2\]"),
    ],
)
def test_bad_routing(cpu_client, chain, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.run([IMAGE], chain)
