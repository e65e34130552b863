"""`opwell.tf.pipeline` in a parallel `Dataset.map`."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import opwell
from opwell import Pipeline
from tests.support.daemons import IMAGES, Daemon
from tests.support.data import noise

tf = pytest.importorskip("tensorflow")
tfa = pytest.importorskip("opwell.tf")

DECODE = Pipeline().decode_image(3)


def test_sixteen_train_batches_at_once_stay_on_shared_memory_on_default_flags(
    tmp_path, monkeypatch
):
    """AUTOTUNE runs as many as there are cores, and keeps as many results for a slow trainer."""
    Image.new("RGB", (8, 8), (3, 3, 3)).save(path := tmp_path / "grey.png")
    # As large as a photograph, and quick to decode.
    files = tf.data.Dataset.from_tensors([path.read_bytes().ljust(110_000, b"\0")] * 256)
    recipe = DECODE.resize(224, "nearest").normalize(1, 2, dtype="float16")
    step, together = tfa.pipeline(recipe), threading.Barrier(16)

    def start_together(batch):
        with tf.control_dependencies([tf.numpy_function(together.wait, [], tf.int64)]):
            return step(tf.identity(batch))

    options = tf.data.Options()
    options.threading.private_threadpool_size = 16
    batches = files.repeat(16).map(start_together, 16).prefetch(tf.data.AUTOTUNE)
    with Daemon(program="opwelld") as daemon:
        monkeypatch.setenv("OPWELL_ADDRESS", daemon.address)
        with opwell.default_client() as client:
            held, most = [], 0
            for batch in batches.with_options(options):
                held.append(batch)
                most = max(most, client.info().shared_memory_bytes)
            assert client.transport_counts == opwell.TransportCounts(shared=16)
    assert most < 1400 << 20
    assert all((np.asarray(batch)[::51] == 1).all() for batch in held)


@pytest.mark.parametrize("given", ["paths", "contents"])
def test_a_dict_of_files_and_masks_gives_what_numpy_does(tmp_path, given):
    paths = {"image": [], "mask": []}
    for i in range(40):
        for name, channels in (("image", (3,)), ("mask", ())):
            paths[name].append(str(tmp_path / f"{name}{i}.png"))
            Image.fromarray(noise((70 + i, 80, *channels))).save(paths[name][-1])
    recipe = DECODE.random_resized_crop(24).random_flip()
    step = tfa.pipeline(recipe)
    samples = tf.data.Dataset.from_tensor_slices(paths)
    if given == "contents":
        samples = samples.map(lambda x: tf.nest.map_structure(tf.io.read_file, x))
    batches = samples.batch(40).repeat(8).map(lambda x: step(x, seed=[5]), tf.data.AUTOTUNE)
    expected = recipe(paths, seed=[5])
    for batch in batches.prefetch(tf.data.AUTOTUNE).as_numpy_iterator():
        assert_array_equal(batch["image"], expected["image"], strict=True)
        assert_array_equal(batch["mask"], expected["mask"], strict=True)


def test_an_empty_file_or_a_missing_path_among_many_is_skipped_alone():
    path = str(IMAGES / "rocket.jpg")
    small = DECODE.resize(8)
    step = tfa.pipeline(small, skip_errors=True)
    for good, bad in ((path, f"{path}.missing"), ((IMAGES / "rocket.jpg").read_bytes(), b"")):
        images, labels = step(tf.constant([bad, good, bad] * 11), tf.range(33))
        assert labels.numpy().tolist() == list(range(1, 33, 3))
        assert_array_equal(images, small([path] * 11))
