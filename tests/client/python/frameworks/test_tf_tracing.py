"""What a trace of `opwell.tf` knows, and where it can run."""

import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from tests.client.python.frameworks.samples import (
    BATCH,
    DIFFERENTIABLE,
    GREY,
    IMAGE,
    MATRIX,
    PIXELS,
    SAMPLES,
)
from tests.support.daemons import IMAGES
from tests.support.data import assert_close_and_alike, shifted

tf = pytest.importorskip("tensorflow")
tfa = pytest.importorskip("opwell.tf")


@pytest.fixture(autouse=True)
def _on_the_daemon(monkeypatch):
    monkeypatch.setenv("OPWELL_TF_ROUTE", "daemon")


def trace(function, arrays, forget):
    specs = [tf.TensorSpec(forget(array.shape), array.dtype) for array in arrays]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def forget_batch(shape):
    return (None, *shape[1:]) if len(shape) > 2 else shape


def test_the_submodules_import_and_do_not_hide_their_functions():
    for name in ("dense_image_warp", "sparse_image_warp", "interpolate_spline"):
        module = importlib.import_module(f"opwell.tf.image.{name}")
        assert getattr(tfa.image, name) is getattr(module, name)
    for name in opwell.image.__all__:
        assert type(getattr(tfa.image, name)) is type(getattr(opwell.image, name))


@pytest.mark.parametrize("sample", SAMPLES, ids=str)
def test_static_shapes_survive_and_unknown_ones_work(sample):
    expected = sample.call(opwell.image)

    def static_shapes(forget):
        traced = trace(lambda *x: sample.call(tfa.image, *x), sample.arrays, forget)
        for result, wanted in zip(traced(*sample.arrays), expected, strict=True):
            assert_array_equal(result, wanted, strict=True)
        for output, wanted in zip(traced.outputs, expected, strict=True):
            assert output.shape.is_compatible_with(wanted.shape)
        return [output.shape for output in traced.outputs]

    assert all(shape.is_fully_defined() for shape in static_shapes(lambda shape: shape))
    assert all(shape[1:].is_fully_defined() for shape in static_shapes(forget_batch))
    assert all(x.rank is not None for x in static_shapes(lambda shape: [None] * len(shape)))
    static_shapes(lambda shape: None)


@pytest.mark.parametrize("sample", DIFFERENTIABLE, ids=str)
def test_gradients_work_with_unknown_ranks(sample):
    def gradients(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            results = [result**2 for result in sample.call(tfa.image, *tensors)]
        return tape.gradient(results, tensors)

    traced = trace(gradients, sample.arrays, lambda shape: None)
    eager = gradients(*map(tf.constant, sample.arrays))
    for result, wanted in zip(traced(*sample.arrays), eager, strict=True):
        assert_close_and_alike(result, wanted, 1e-6, 1e-9)


@pytest.mark.parametrize(
    ("function", "shapes", "expected"),
    [
        (lambda x: tfa.image.rotate(x, 0.5), [(None, 8, 8, 3)], [None, 8, 8, 3]),
        (lambda x: tfa.image.transform(x, MATRIX, output_shape=[2, 5]), [[None] * 3], [2, 5, None]),
        (
            lambda x, y: tfa.image.transform(x, MATRIX, output_shape=tf.shape(y)[1:3]),
            [(2, 8, 8, 3), (None, 5, None, 1)],
            [2, 5, None, 3],
        ),
        (
            lambda x, y: tfa.image.transform(x, MATRIX, output_shape=[7, tf.shape(y)[0]]),
            [(8, 8), (None,)],
            [7, None],
        ),
        (
            lambda x, y: tfa.image.transform(x, MATRIX, output_shape=y.shape),
            [(8, 8), (3, 4)],
            [3, 4],
        ),
        (tfa.image.dense_image_warp, [(None, None, 7, 3), (2, 6, None, 2)], [2, 6, 7, 3]),
        (tfa.image.interpolate_bilinear, [None, (2, 5, 2)], [2, 5, None]),
        (tfa.image.resampler, [(None, 8, 8, 3), (2, 5, None, 2)], [2, 5, None, 3]),
        (tfa.image.adjust_hsv_in_yiq, [(None, 8, None)], [None, 8, 3]),
        (lambda x: tfa.image.random_cutout(x, 2), [None], [None] * 4),
        (lambda x, y: tfa.image.blend(x, y, 0.5), [(None, 1, 3), (4, 5, None)], [4, 5, 3]),
        (tfa.image.utils.to_4D_image, [None], [None] * 4),
    ],
)
def test_what_is_known_of_any_argument_reaches_the_result(function, shapes, expected):
    traced = tf.function(function, autograph=False)
    output = traced.get_concrete_function(*map(tf.TensorSpec, shapes)).outputs[0]
    assert output.shape.as_list() == expected


@pytest.mark.parametrize("image", [GREY, IMAGE, BATCH], ids=np.ndim)
def test_changing_an_unknown_rank(image):
    def there_and_back(x):
        batch = tfa.image.utils.to_4D_image(x)
        return batch, tfa.image.utils.from_4D_image(batch, tfa.image.utils.get_ndims(x))

    batch, back = trace(there_and_back, [image], lambda shape: None)(image)
    assert_array_equal(batch, opwell.image.utils.to_4D_image(image), strict=True)
    assert_array_equal(back, image, strict=True)


def test_a_new_value_never_retraces():
    sigma = tf.Variable(1.0)

    @tf.function
    def augment(images, angle, size, factor):
        blurred = tfa.image.gaussian_filter2d(tfa.image.rotate(images, angle), size, sigma)
        return tfa.image.blend(images, blurred, factor)

    for angle, size, factor in [(0.1, 3, 0.0), (0.2, 5, 0.5), (0.3, 4, 1.0)]:
        sigma.assign(size / 2)
        blurred = opwell.image.gaussian_filter2d(opwell.image.rotate(PIXELS, angle), size, size / 2)
        result = augment(*map(tf.constant, (PIXELS, angle, size, factor)))
        assert result.dtype == tf.float32
        assert_array_equal(result, opwell.image.blend(PIXELS, blurred, factor))
    assert augment.experimental_get_tracing_count() == 1


def test_an_eager_call_makes_no_graph(monkeypatch):
    monkeypatch.setattr(tf.Graph, "__init__", lambda *_: pytest.fail("a graph was made"))
    for sigma in (0.5, np.float32(0.6), tf.constant(0.7)):
        expected = opwell.image.gaussian_filter2d(IMAGE, sigma=float(sigma))
        assert_array_equal(tfa.image.gaussian_filter2d(IMAGE, sigma=sigma), expected)


def test_name_sets_a_scope():
    def turn(x):
        return tfa.image.rotate(x, 0.5, "nearest", "constant", "spin")

    graph = trace(turn, [PIXELS], lambda shape: shape).graph
    assert any(op.name.startswith("spin/") for op in graph.get_operations())


def test_a_seeded_op_draws_anew_on_each_call():
    def cut(x):
        return tfa.image.random_cutout(x, 4, seed=1)

    for function in (cut, tf.function(cut)):
        tf.random.set_seed(5)
        assert not np.array_equal(function(PIXELS), function(PIXELS))


def test_a_seeded_graph_draws_saturation_and_value_independently():
    @tf.function
    def ratios():
        # A pixel's luma follows the value alone, and the spread of its channels both.
        red = tfa.image.random_hsv_in_yiq([[[1.0, 0, 0]]], 0, 1, 2, 1, 2, seed=3)[0, 0]
        value = tf.tensordot(red, [0.299, 0.587, 0.114], 1) / 0.299
        return (red[0] - red[1]) / value, value

    assert abs(np.corrcoef(np.transpose([ratios() for _ in range(100)]))[0, 1]) < 0.5


def test_a_gradient_through_a_traced_function_a_loop_and_a_gather():
    @tf.function
    def shift_each(images, shifts):
        def shift(pair):
            return tfa.image.translate(*pair, "bilinear")

        return tf.map_fn(shift, (images, shifts), fn_output_signature=images.dtype)

    def gradients(function):
        images, shifts = tf.Variable(BATCH), tf.Variable([[0.3, 0.6], [-1.2, 0.1]])
        with tf.GradientTape(persistent=True) as tape:
            result = tf.gather(function(images, shifts), [1, 1, 0])
        return tape.gradient(result, [images, shifts])

    expected = gradients(lambda x, shifts: tfa.image.translate(x, shifts, "bilinear"))
    for result, wanted in zip(gradients(shift_each), expected, strict=True):
        assert_allclose(tf.convert_to_tensor(result), wanted, 1e-6)


def test_a_gradient_penalty_through_a_traced_function_needs_no_more_than_it_uses():
    turn = tf.function(lambda x, angle: tfa.image.rotate(x, angle, "bilinear"))
    images, weight = tf.constant(BATCH), tf.Variable(2.0, dtype=tf.float64)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            inner.watch(images)
            score = weight * turn(images, tf.constant(0.3))
        penalty = tf.reduce_sum(inner.gradient(score, images) ** 2)
    assert_allclose(outer.gradient(penalty, weight), 2 * penalty / weight)


def test_a_jacobian():
    row = tf.constant([[1.0, 2, 3]])
    with tf.GradientTape() as tape:
        tape.watch(row)
        moved = tfa.image.translate(row, [1, 0])
    assert_array_equal(tape.jacobian(moved, row)[0, :, 0], np.eye(3, k=-1))


def test_a_parallel_map_over_decoded_files():
    def decode(path):
        return tf.io.decode_image(tf.io.read_file(path))

    def augment(image, angle):
        assert image.shape.rank is None
        return tfa.image.equalize(tfa.image.median_filter2d(tfa.image.rotate(image, angle)))

    paths = [str(IMAGES / name) for name in ("coffee.png", "rocket.jpg", "horse.png")] * 3
    angles = np.linspace(0, 1, len(paths), dtype=np.float32)
    dataset = tf.data.Dataset.from_tensor_slices((paths, angles))
    results = dataset.map(lambda path, angle: augment(decode(path), angle), num_parallel_calls=4)
    for path, angle, result in zip(paths, angles, results, strict=True):
        turned = opwell.image.rotate(decode(path).numpy(), angle)
        assert_array_equal(result, opwell.image.equalize(opwell.image.median_filter2d(turned)))


def test_results_and_shared_memory_hold_behind_a_shuffle_buffer():
    # The buffer holds several times the client's first region.
    count, base = 12_000, np.tile(PIXELS[0], (2, 2, 1))

    def numbered(index):
        image = base + tf.cast(index % 251, tf.uint8)
        return index, tfa.image.translate(image, [1, 0])

    client = opwell.default_client()
    before = client.transport_counts
    dataset = tf.data.Dataset.range(count).map(numbered, num_parallel_calls=4)
    seen = []
    for indices, images in dataset.shuffle(10_000).batch(500).as_numpy_iterator():
        assert_array_equal(images, shifted(base + np.uint8(indices % 251)[:, None, None, None], 1))
        seen.extend(indices)
    assert sorted(seen) == list(range(count)) != seen
    after = client.transport_counts
    assert (after.shared - before.shared, after.inline) == (count, before.inline)


@pytest.mark.parametrize("policy", ["float32", "mixed_bfloat16"])
def test_a_keras_layer_and_a_loss(policy):
    class Shift(tf.keras.layers.Layer):
        def build(self, _):
            self.shift = self.add_weight(name="shift", shape=(2,), initializer="zeros")

        def call(self, images):
            return tfa.image.translate(images, self.shift, "bilinear", "nearest")

    def blurred_error(wanted, predicted):
        difference = tf.cast(wanted, tf.float32) - tf.cast(predicted, tf.float32)
        return tf.reduce_mean(tfa.image.gaussian_filter2d(difference) ** 2)

    rows, columns = np.mgrid[-6:6, -6:6]
    blob = np.exp(-(rows**2 + columns**2) / 8, dtype=np.float32)[None, ..., None]
    layer = Shift(dtype=policy)
    model = tf.keras.Sequential([tf.keras.Input(blob.shape[1:]), layer])
    assert tuple(model.output_shape) == (None, 12, 12, 1)
    model.compile(tf.keras.optimizers.SGD(30.0), blurred_error, jit_compile=False)
    model.fit(tf.data.Dataset.from_tensors((blob, shifted(blob, 1))).repeat(40), verbose=0)
    assert_allclose(layer.get_weights()[0], [1, 0], atol=0.1)
