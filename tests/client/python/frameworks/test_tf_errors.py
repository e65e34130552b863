"""`opwell.tf` fails as TensorFlow Addons does, and says what to do about its own limits."""

import re

import numpy as np
import pytest

import opwell
from tests.client.python.frameworks.bad_calls import (
    BAD_CALLS,
    GREY,
    ONE,
    SHAPE,
    TYPE,
    VALUE,
    refusal_of,
)

tf = pytest.importorskip("tensorflow")
tfa = pytest.importorskip("opwell.tf")

STEP = [1, 1, 1, 1]
# Addons answers these with garbage, a crash or an internal error.
OUR_BAD_CALLS = [
    (lambda m: m.rotate(GREY, 0.5, "bicubic"), VALUE, "interpolation is 'bicubic'"),
    (lambda m: m.rotate(GREY, 0.5, fill_mode="mirror"), VALUE, "fill_mode is 'mirror'"),
    (lambda m: m.rotate(GREY, "ninety"), TYPE, "angles is of dtype"),
    (lambda m: m.connected_components(tf.constant([["a"]])), TYPE, "dtype is object"),
    (lambda m: m.compose_transforms([]), VALUE, "at least one"),
    (lambda m: m.dense_image_warp(ONE[0], ONE[..., :2]), SHAPE, r"must be \[N, H, W, C\]"),
    (lambda m: m.extract_patches(ONE, [2, 2], STEP, STEP, "SAME"), SHAPE, r"sizes is \[2, 2\]"),
    (lambda m: m.extract_patches(ONE, STEP, STEP, STEP, "same"), SHAPE, "padding is 'same'"),
    (lambda m: m.extract_patches(ONE, [1, 7, 1, 1], STEP, STEP, "VALID"), SHAPE, "spans 7"),
]
SPEC = tf.TensorSpec([None, 4, 4, 3])


def grow(images):
    """It has no form in stock TensorFlow ops."""
    return tfa.image.dilate(images)


@pytest.mark.parametrize("route", ["auto", "graph"])
@pytest.mark.parametrize(("call", "expected", "message"), [*BAD_CALLS, *OUR_BAD_CALLS])
def test_a_bad_call(call, expected, message, route):
    with tfa.route(route):
        refusal, messages = refusal_of(tf, lambda: call(tfa.image))
    assert refusal == expected
    for each in messages:
        assert re.search(message, each)


@pytest.mark.parametrize("route", ["auto", "graph"])
@pytest.mark.parametrize("name", ["equalize", "mean_filter2d", "connected_components", "utils"])
def test_a_rank_that_the_trace_did_not_know_is_checked_when_it_runs(name, route):
    function = tfa.image.utils.to_4D_image if name == "utils" else getattr(tfa.image, name)
    with tfa.route(route):
        traced = tf.function(function).get_concrete_function(tf.TensorSpec(None))
    with pytest.raises(tf.errors.InvalidArgumentError, match="rank must be 2"):
        traced(tf.zeros([5]))


def test_a_missing_daemon_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("OPWELL_ADDRESS", f"unix:{tmp_path}/none")
    with pytest.raises(opwell.UnavailableError, match="no daemon is serving"):
        grow(ONE)
    with pytest.raises(tf.errors.OpError, match="no daemon is serving"):
        tf.function(grow)(ONE)


def test_a_keras_symbol_is_sent_to_a_layer():
    with pytest.raises(TypeError, match="inside a layer"):
        grow(tf.keras.Input((4, 4, 3)))


def in_a_branch(images):
    return tf.cond(tf.size(images) > 1, lambda: grow(images), lambda: images)


def in_a_loop(images):
    return tf.map_fn(grow, images)


def in_a_dataset(images):
    return tf.data.Dataset.from_tensors(images).map(grow).get_single_element()


def traced_before():
    inner = tf.function(grow, input_signature=[SPEC])
    inner(ONE)
    return lambda images: inner(images) + 1


@pytest.mark.parametrize("kind", [grow, in_a_branch, in_a_loop, in_a_dataset, traced_before])
def test_export_fails_when_saving(kind, tmp_path):
    module = tf.Module()
    module.serve = tf.function(kind() if kind is traced_before else kind, input_signature=[SPEC])
    assert module.serve(ONE).shape == ONE.shape
    with pytest.raises(ValueError, match="export the model without the layers that use opwell"):
        tf.saved_model.save(module, str(tmp_path))


def test_a_call_that_is_forced_to_the_daemon_is_not_exported(tmp_path):
    module = tf.Module()
    module.serve = tf.function(lambda x: tfa.image.rotate(x, 0.5), input_signature=[SPEC])
    with tfa.route("daemon"), pytest.raises(ValueError, match="was traced for the daemon"):
        tf.saved_model.save(module, str(tmp_path))


def test_what_does_not_call_the_daemon_can_still_be_compiled_and_exported(tmp_path):
    tf.function(grow)(ONE)
    module = tf.Module()
    module.matrices = tf.function(
        lambda angles: tfa.image.angles_to_projective_transforms(angles, 4, 4),
        input_signature=[tf.TensorSpec([None])],
        jit_compile=True,
    )
    tf.saved_model.save(module, str(tmp_path))
    assert tf.saved_model.load(str(tmp_path)).matrices([0.0])[0, 0] == 1


@pytest.mark.parametrize("kind", [grow, in_a_branch, in_a_loop, traced_before])
def test_xla_is_refused_with_the_remedy(kind):
    compiled = tf.function(kind() if kind is traced_before else kind, jit_compile=True)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=r"jit_compile[=_]False"):
        compiled(tf.constant(ONE))


def growing_model():
    return tf.keras.Sequential(
        [tf.keras.Input((4, 4, 3)), tf.keras.layers.Lambda(grow), tf.keras.layers.Dense(3)]
    )


def test_keras_automatic_xla_is_refused_with_the_remedy(monkeypatch):
    # Keras 3 turns XLA on by itself where it sees a GPU, and Keras 2 only when it is told to.
    model = growing_model()
    with monkeypatch.context() as patch:
        gpu = tf.config.PhysicalDevice("/physical_device:GPU:0", "GPU")
        patch.setattr(tf.config, "list_physical_devices", lambda *_: [gpu])
        model.compile("sgd", "mse", **({} if hasattr(tf.keras, "ops") else {"jit_compile": True}))
    assert model.jit_compile
    with pytest.raises(ValueError, match="Pass jit_compile=False"):
        model.fit(ONE, ONE, verbose=0)
    model.compile("sgd", "mse", jit_compile=False)
    assert np.isfinite(model.fit(ONE, ONE, verbose=0).history["loss"]).all()


def test_keras_export_fails_but_its_own_format_works(tmp_path):
    model = growing_model()
    with pytest.raises(ValueError, match=r"Save the weights or a \.keras file"):
        model.export(str(tmp_path / "exported"))
    model.save(tmp_path / "model.keras")
    loaded = tf.keras.models.load_model(tmp_path / "model.keras", {"grow": grow}, safe_mode=False)
    np.testing.assert_array_equal(loaded(ONE + 1), model(ONE + 1))
