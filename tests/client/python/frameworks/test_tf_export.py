"""Which route a call of `opwell.tf` takes, and saving, converting and compiling it."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from tests.client.python.frameworks.samples import MATRIX, SAMPLES, uniform
from tests.support.data import noise

tf = pytest.importorskip("tensorflow")
tfa = pytest.importorskip("opwell.tf")

FRAMES, FLOW = np.float32(uniform(2, 6, 7, 3)), np.float32(2 * uniform(2, 6, 7, 2))
SPECS = [tf.TensorSpec([None, None, None, 3]), tf.TensorSpec([None, None, None, 2])]
SMALL, LARGE = noise((16, 16, 3)), noise((2048, 2048, 3))


def interpolate(frames, flow, image=tfa.image):
    return image.rotate(image.dense_image_warp(frames, flow), 0.5, "bilinear")


def turn(images, image=None):
    return (image or tfa.image).rotate(images, 0.5, "bilinear")


def gradients(function):
    tensors = [tf.constant(FRAMES), tf.constant(FLOW)]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        results = tf.nest.flatten(function(frames=tensors[0], flow=tensors[1]))[0] ** 2
    return list(map(tf.convert_to_tensor, tape.gradient(results, tensors)))


@pytest.fixture
def traced(messages):
    """A concrete function that has already been run, on the daemon."""
    function = tf.function(lambda frames, flow: interpolate(frames, flow, tfa.image))
    concrete = function.get_concrete_function(*SPECS)
    assert_array_equal(concrete(FRAMES, FLOW), interpolate(FRAMES, FLOW, opwell.image))
    assert messages() == 4
    return concrete


def mapped(function, image, shape):
    def forget(x):
        return tf.compat.v1.placeholder_with_default(x, shape)

    dataset = tf.data.Dataset.from_tensors(image).map(forget)
    return dataset.map(function, num_parallel_calls=2).get_single_element()


@pytest.mark.parametrize(
    ("image", "shape", "calls"),
    [
        (SMALL, SMALL.shape, 0),
        (SMALL, [None, None, 3], 0),
        (SMALL, None, 0),
        (SMALL[None], [1, 16, 16, 3], 0),
        (SMALL[None], [None, 16, 16, 3], 1),
        (SMALL[:0], [None, None, 3], 1),
        (LARGE, LARGE.shape, 1),
        (LARGE, [None, None, 3], 1),
    ],
)
def test_a_dataset_keeps_one_small_image_in_the_graph(image, shape, calls, messages):
    result = mapped(turn, image, shape)
    assert messages() == calls
    assert_array_equal(result, turn(image, opwell.image), strict=True)


@pytest.mark.parametrize(("image", "calls"), [(SMALL, 0), (np.stack([SMALL] * 2), 1), (LARGE, 1)])
def test_a_function_keeps_one_small_image_in_the_graph(image, calls, messages):
    result = tf.function(turn)(image)
    assert messages() == calls
    assert_array_equal(result, turn(image, opwell.image), strict=True)


def test_a_small_warp_has_the_true_gradient_without_the_daemon(messages):
    def both(image, angle):
        with tf.GradientTape() as tape:
            tape.watch([image, angle])
            result = tfa.image.rotate(image, angle, "bilinear") ** 2
        return tape.gradient(result, [image, angle])

    tensors = tf.constant(FRAMES[0]), tf.constant(0.3)
    results = tf.function(both)(*tensors)
    assert messages() == 0
    for result, wanted in zip(results, both(*tensors), strict=True):
        assert_allclose(result, wanted, 1e-4, 1e-5)


def test_the_graph_route_has_second_derivatives():
    def derivatives(dx):
        with tfa.route("graph"), tf.GradientTape() as outer:
            outer.watch(dx)
            with tf.GradientTape() as inner:
                inner.watch(dx)
                loss = tf.reduce_sum(tfa.image.translate(FRAMES, [dx, 0.5], "bilinear") ** 2)
            slope = inner.gradient(loss, dx)
        return slope, outer.gradient(slope, dx)

    behind, middle, ahead = (derivatives(tf.constant(0.3 + step)) for step in (-0.1, 0, 0.1))
    assert_allclose(middle[1], (ahead[0] - behind[0]) / 0.2, 0.01)


def test_keras_trains_on_the_daemon(messages):
    model = turning_model()
    model.compile("sgd", "mse", jit_compile=False)
    messages()
    model.fit(FRAMES, FRAMES, epochs=3, verbose=0)
    assert messages() == 3


def test_a_route_can_be_forced(messages, monkeypatch):
    with tfa.route("daemon"):
        mapped(turn, SMALL, SMALL.shape)
    assert messages() == 1
    monkeypatch.setenv("OPWELL_TF_ROUTE", "graph")
    turn(FRAMES)
    assert messages() == 0
    with tfa.route("auto"):
        turn(FRAMES)
    tfa.image.dilate(FRAMES)
    assert messages() == 2
    monkeypatch.setenv("OPWELL_TF_ROUTE", "fast")
    with pytest.raises(ValueError, match="OPWELL_TF_ROUTE is 'fast'"):
        turn(FRAMES)
    with pytest.raises(ValueError, match="must be one of auto, daemon, graph"), tfa.route("gpu"):
        pass


LOAD = """
import pickle, sys
sys.modules["opwell"] = None
import tensorflow as tf
model, calls = tf.saved_model.load(sys.argv[1]), pickle.load(sys.stdin.buffer)
results = {name: [y.numpy() for y in getattr(model, name)(*x)] for name, x in calls.items()}
pickle.dump(results, sys.stdout.buffer)
"""


def test_every_form_is_saved_and_runs_without_opwell(tmp_path):
    samples = {x.function: x for x in reversed(SAMPLES) if x.function not in ("dilate", "erode")}

    def function_of(sample, specs):
        return tf.function(lambda *x: sample.call(tfa.image, *x), specs, autograph=False)

    module = tf.Module()
    for name, sample in samples.items():
        specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in sample.arrays]
        if "spline" in name:
            specs = [tf.TensorSpec([None, None, x.shape[2]], x.dtype) for x in sample.arrays]
        setattr(module, name, function_of(sample, specs))
    tf.saved_model.save(module, str(tmp_path))
    calls = pickle.dumps({name: sample.arrays for name, sample in samples.items()})
    command = [sys.executable, "-c", LOAD, tmp_path]
    environment = os.environ | {"OPWELL_ADDRESS": f"unix:{tmp_path}/none"}
    output = subprocess.check_output(command, input=calls, env=environment)
    for name, results in pickle.loads(output).items():
        for result, wanted in zip(results, samples[name].call(opwell.image), strict=True):
            assert_allclose(result, wanted, 1e-6, 1e-6, err_msg=name)


def test_a_concrete_function_is_saved_later_with_its_gradients(traced, tmp_path, messages):
    tf.saved_model.save(tf.Module(), str(tmp_path), traced)
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(str(tmp_path))
    results = gradients(loaded.signatures["serving_default"])
    for result, wanted in zip(results, gradients(interpolate), strict=True):
        assert_allclose(result, wanted, 1e-4, 1e-5)


def test_a_sparse_warp_that_was_traced_earlier_is_saved(tmp_path):
    points = np.float32([[[1, 1], [1, 5], [4, 2], [5, 6]]])

    def warp(frames, flow):
        return tfa.image.sparse_image_warp(frames, points + flow[:, 0, :4] / 4, points)

    function = tf.function(warp, SPECS, autograph=False)
    tf.saved_model.save(tf.Module(), str(tmp_path), function.get_concrete_function())
    loaded = tf.saved_model.load(str(tmp_path))
    results = gradients(loaded.signatures["serving_default"])
    for result, wanted in zip(results, gradients(warp), strict=True):
        assert_allclose(result, wanted, 1e-3, 1e-4)


def test_a_dataset_of_small_images_that_was_traced_earlier_is_saved(tmp_path, messages):
    def warp(*pair):
        return tfa.image.dense_image_warp(*pair)

    def run(frames, flow):
        pairs = tf.data.Dataset.from_tensor_slices((frames[:, None], flow[:, None]))
        return pairs.map(warp, 2).batch(2).get_single_element()[:, 0]

    function = tf.function(run).get_concrete_function(FRAMES, FLOW)
    tf.saved_model.save(tf.Module(), str(tmp_path), function)
    loaded = tf.saved_model.load(str(tmp_path))
    (result,) = loaded.signatures["serving_default"](frames=FRAMES, flow=FLOW).values()
    assert messages() == 0
    assert_array_equal(result, opwell.image.dense_image_warp(FRAMES, FLOW))


def test_a_concrete_function_is_compiled_later(traced, messages):
    result = tf.function(lambda x, flow: traced(x, flow=flow), autograph=False, jit_compile=True)(
        FRAMES, FLOW
    )
    assert messages() == 0
    assert_array_equal(result, interpolate(FRAMES, FLOW, opwell.image))


def run_lite(converter, *arrays):
    """With the built-in ops alone."""
    lite = tf.lite.Interpreter(model_content=converter.convert())
    inputs = sorted(lite.get_input_details(), key=lambda x: -x["shape"][-1])
    for detail, array in zip(inputs, arrays, strict=True):
        lite.resize_tensor_input(detail["index"], array.shape)
    lite.allocate_tensors()
    for detail, array in zip(inputs, arrays, strict=True):
        lite.set_tensor(detail["index"], array)
    lite.invoke()
    return lite.get_tensor(lite.get_output_details()[0]["index"])


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_a_concrete_function_is_converted_later(traced):
    result = run_lite(tf.lite.TFLiteConverter.from_concrete_functions([traced]), FRAMES, FLOW)
    assert_allclose(result, interpolate(FRAMES, FLOW, opwell.image), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_forms_need_only_the_built_in_ops_of_tensorflow_lite():
    def chain(frames, flow, image):
        frames = image.gaussian_filter2d(image.mean_filter2d(frames, 3, "constant"), 5)
        frames = image.adjust_hsv_in_yiq(image.median_filter2d(frames), 0.3)
        frames = image.sharpness(frames, 1.5, quantize=False)
        frames = image.blend(frames, image.shear_x(frames, 0.3, 1), 0.25, quantize=False)
        frames = image.transform(frames, MATRIX, "bilinear", "reflect")
        frames = image.extract_patches(image.cutout(frames, 2), *[[1, 2, 2, 1]] * 3, "SAME")
        return image.resampler(frames, flow + 1)

    specs = [tf.TensorSpec([None, *x.shape[1:]]) for x in (FRAMES, FLOW)]
    function = tf.function(
        lambda *x: chain(*x, tfa.image), specs, autograph=False
    ).get_concrete_function()
    result = run_lite(tf.lite.TFLiteConverter.from_concrete_functions([function]), FRAMES, FLOW)
    assert_allclose(result, chain(FRAMES, FLOW, opwell.image), atol=1e-5)


def turning_model():
    layers = tf.keras.layers
    return tf.keras.Sequential([tf.keras.Input((6, 7, 3)), layers.Lambda(turn), layers.Dense(3)])


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_a_keras_model_is_compiled_exported_and_converted(tmp_path):
    model = turning_model()
    model.compile("sgd", "mse", jit_compile=True)
    assert np.isfinite(model.fit(FRAMES, FRAMES, verbose=0).history["loss"]).all()
    model.export(str(tmp_path))
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()
    loaded = tf.saved_model.load(str(tmp_path))
    assert_allclose(loaded.serve(FRAMES), model(FRAMES), atol=1e-5)
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    assert_allclose(run_lite(converter, FRAMES), model(FRAMES), atol=1e-5)


def test_a_bad_call_is_refused_when_it_is_compiled():
    with pytest.raises(ValueError, match="mask_size is 3"):
        tf.function(lambda x: tfa.image.cutout(x, 3), jit_compile=True)(FRAMES)


def test_a_size_that_the_trace_did_not_know_is_checked_when_it_runs():
    with tfa.route("graph"):
        turn_each = tf.function(
            lambda x, angles: tfa.image.rotate(x, angles, "bilinear")
        ).get_concrete_function(SPECS[0], tf.TensorSpec([None]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="angles has values for"):
        turn_each(FRAMES[:1], tf.zeros(3))
    cut = tf.function(tfa.image.cutout)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be even"):
        cut(FRAMES[:1], tf.constant(3))
