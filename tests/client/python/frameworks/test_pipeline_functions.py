"""`opwell.tf.pipeline` and `opwell.torch.pipeline`: their dtypes, seeds and inputs."""

import functools
import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwell
from opwell import Given, Pipeline, Uniform, steps
from tests.support.daemons import IMAGES
from tests.support.data import noise

P = Pipeline()
DRAW = P.normalize(Uniform(0, 1))
DECODE = P.decode_image(3).resize(8)
PATHS = [str(IMAGES / "rocket.jpg"), str(IMAGES / "CREDITS.md"), str(IMAGES / "coffee.png")]
DOTS = np.tile(np.uint8([[1, 0], [0, 0]]), (1, 20, 20))[..., None]
ZEROS = np.zeros((1, 1, 1, 1), np.float32)
EPOCHS = """
import sys, torch, opwell, opwell.torch
def step(seed):
    return opwell.torch.pipeline(opwell.Pipeline().normalize(opwell.Uniform(0, 1)), seed=seed)
def epochs(step, method):
    options = {"num_workers": 2, "collate_fn": step, "multiprocessing_context": method}
    loader = torch.utils.data.DataLoader(torch.zeros(4, 1, 1, 1), **options)
    return [batch.item() for _ in range(2) for batch in loader]
seeds = [lambda: torch.Generator().manual_seed(7), lambda: 7]
for seed in seeds if sys.argv[1] == "fork" else seeds[:1]:
    first = epochs(step(seed()), sys.argv[1])
    assert len(set(first)) == 8, first
    assert sys.argv[1] != "fork" or first == epochs(step(seed()), "fork")
"""


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def pipeline_in(module):
    return importlib.import_module(
        "opwell.tf" if "tensorflow" in module.__name__ else "opwell.torch"
    ).pipeline


with_pipelines = pytest.mark.parametrize("framework", ["tf", "tf.function", "torch"], indirect=True)


@with_pipelines
@pytest.mark.parametrize(
    ("pipeline", "images"),
    [
        (P.then(steps.connected_components), DOTS),
        (P.then(steps.rfft, 1), noise((2, 3, 4, 6), "float32")),
        (P.rfft().irfft(), noise((2, 6), "float64")),
        (P.extract_patches(2).dilate(), noise((2, 5, 4, 3))),
        (P.resize(3, "nearest").flip(), noise((2, 5, 6), "int32")),
        (Pipeline(layout="channels_first").resize((2, 3)), noise((2, 3, 7, 8))),
    ],
    ids=["labels", "spectrum", "rows", "patches", "masks", "channels first"],
)
def test_the_result_is_the_daemons_and_is_never_cast(framework, pipeline, images):
    def run(x):
        result = pipeline_in(framework.xp)(pipeline)(x)
        assert tuple(result.shape) == expected.shape
        return result

    expected = pipeline(images)
    assert_array_equal(framework.run(run, images), expected, strict=True)


def test_400_labels_do_not_wrap():
    assert P.connected_components()(DOTS).max() == 400


@with_pipelines
def test_a_given_may_go_through_a_builder_or_set_a_size(framework):
    pipeline = P.then(lambda x: steps.rotate(np.radians(x) * 2), Given("degrees")).resize(
        Given("to")
    )
    images, degrees, size = noise((2, 4, 4, 3)), np.float32([45, 90]), np.int32([2, 3])

    def run(x, degrees, to):
        return pipeline_in(framework.xp)(pipeline)(x, degrees=degrees, to=to)

    expected = pipeline(images, degrees=degrees, to=size)
    assert_array_equal(framework.run(run, images, degrees, size), expected)


def test_a_builder_that_looks_at_a_given_still_traces(tf):
    def zoom(sides):
        return steps.resize([int(max(sides)), 2], "nearest")

    step = tf.function(lambda x, sides: pipeline_in(tf)(P.then(zoom, Given("s")))(x, s=sides))
    for side in (3, 5):
        assert step(ZEROS, tf.constant([1, side])).shape == (1, side, 2, 1)


def test_a_graph_never_trusts_a_shape_that_turns_out_wrong(tf):
    sizes = [2]
    step = pipeline_in(tf)(P.flip().then(lambda: steps.resize(sizes[-1])))
    traced = tf.function(step).get_concrete_function(ZEROS)
    sizes.append(3)
    with pytest.raises(tf.errors.OpError, match=r"the graph was traced for float32\[1, 2, 2, 1\]"):
        traced(tf.constant(ZEROS))


@with_pipelines
def test_a_seed_starts_a_stream_and_a_calls_seed_decides_its_batch(framework):
    def draws(**options):
        step = pipeline_in(framework.xp)(DRAW, seed=7)
        return [framework.run(functools.partial(step, **options), ZEROS).item() for _ in range(8)]

    assert len(set(draws())) == 8
    assert draws() == draws()
    assert len(set(draws(seed=1))) == 1
    assert draws(seed=1) != draws(seed=2)


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_and_epochs_draw_anew_and_a_rerun_repeats(torch, method):
    subprocess.run([sys.executable, "-c", EPOCHS, method], check=True)


@pytest.mark.parametrize("seed", [None, 7])
def test_ranks_draw_differently(torch, monkeypatch, seed):
    def draw(rank):
        monkeypatch.setenv("RANK", rank)
        torch.manual_seed(0)
        return pipeline_in(torch)(DRAW, seed=seed)(ZEROS).item()

    assert draw("0") == draw("0") != draw("1")


def test_a_torch_pipeline_pickles_with_its_place_in_the_stream(torch):
    step = pipeline_in(torch)(DRAW, seed=7)
    first, copy = step(ZEROS), pickle.loads(pickle.dumps(step))
    assert first != copy(ZEROS) == step(ZEROS)


@pytest.mark.parametrize("seed", [None, 7])
@pytest.mark.parametrize("parallel", [None, 4])
def test_each_epoch_of_a_dataset_draws_anew(tf, seed, parallel):
    def epochs():
        tf.random.set_seed(1)
        step = pipeline_in(tf)(DRAW, seed=seed)
        batches = tf.data.Dataset.from_tensors(ZEROS).repeat(4)
        mapped = batches.map(step, parallel)
        # The last epoch's dataset is built again.
        return [x.numpy().item() for each in (mapped, mapped, batches.map(step)) for x in each]

    first, again = epochs(), epochs()
    assert len(set(first)) == 12
    assert set(first) == set(again) if parallel else first == again


def test_a_parallel_map_repeats_exactly_with_a_seed_for_each_batch(tf):
    step = pipeline_in(tf)(DRAW)

    def epochs():
        batches = tf.data.Dataset.from_tensors(ZEROS).repeat(12).enumerate()
        return [x.numpy().item() for x in batches.map(lambda i, x: step(x, seed=[1, i]), 4)]

    assert len(set(epochs())) == 12
    assert epochs() == epochs()


def test_paths_in_tensorflow_and_the_skipped_ones_in_the_log(tf, caplog):
    data = tf.data.Dataset.from_tensor_slices({"image": PATHS, "label": [0, 1, 2]})
    step = pipeline_in(tf)(DECODE, skip_errors=True)
    (batch,) = data.batch(3).map(step).as_numpy_iterator()
    assert_array_equal(batch["image"], DECODE(PATHS[::2]))
    assert batch["label"].tolist() == [0, 2]
    assert ["CREDITS.md" in message for message in caplog.messages if "skipped" in message] == [
        True
    ]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"every image .* failed.*CREDITS"):
        list(data.batch(1).map(step))
    assert len(step(tf.constant([PATHS[0], "", f"{PATHS[2]}\r"]))) == 1
    assert "png\\r" in caplog.messages[-1]
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        step(tf.constant(PATHS[1:2]))
    assert (IMAGES / "CREDITS.md").read_text()[:8] not in str(caught.value)


def test_strings_are_contents_if_any_is_not_text_or_paths_are_off(tf):
    contents = (IMAGES / "rocket.jpg").read_bytes()
    assert len(pipeline_in(tf)(DECODE, skip_errors=True)(tf.constant([PATHS[0], contents]))) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="item 0: decode_image"):
        pipeline_in(tf)(DECODE, paths=False)(tf.constant(PATHS[:1]))


def test_a_torch_pipeline_collates_samples(torch):
    step, expected = pipeline_in(torch)(DECODE, skip_errors=True), DECODE(PATHS[::2])
    pairs = list(zip(PATHS, range(3), strict=True))
    dicts = [{"image": path, "label": torch.tensor(label), "name": path} for path, label in pairs]
    images, labels = next(iter(torch.utils.data.DataLoader(pairs, 3, collate_fn=step)))
    batch = next(iter(torch.utils.data.DataLoader(dicts, 3, collate_fn=step)))
    collated = step(*torch.utils.data.default_collate([(*pair, pair[0]) for pair in pairs]))
    for result, kept in ((images, labels), (batch["image"], batch["label"]), collated[:2]):
        assert_array_equal(result, expected)
        assert torch.equal(kept, torch.tensor([0, 2]))
    heights, widths = torch.tensor([1, 2, 3]), torch.tensor([4, 5, 6])
    assert [x.tolist() for x in step(PATHS, [heights, widths])[1]] == [[1, 3], [4, 6]]
    assert batch["name"] == list(collated[2]) == PATHS[::2]


@with_pipelines
def test_a_channels_first_batch_is_refused(framework):
    errors = (
        ValueError,
        *([framework.xp.errors.OpError] if hasattr(framework.xp, "errors") else []),
    )
    with pytest.raises(errors, match='layout="channels_first"'):
        framework.run(pipeline_in(framework.xp)(P.resize(64)), noise((4, 3, 24, 24)))


def test_something_else_is_not_a_pipeline(torch):
    with pytest.raises(opwell.ArgumentTypeError, match="must be a Pipeline"):
        pipeline_in(torch)(steps.flip())
