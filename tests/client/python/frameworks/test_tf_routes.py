"""The forms in stock TensorFlow give what the daemon gives, on seeded random calls."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwell
from tests.client.python.frameworks.random_calls import MAKERS, Dice
from tests.client.python.frameworks.samples import DIFFERENTIABLE, SAMPLES, uniform
from tests.support.data import noise
from tests.support.schemas import DTYPES

tf = pytest.importorskip("tensorflow")
tfa = pytest.importorskip("opwell.tf")
FORMS = pytest.importorskip("opwell._graph.forms").FORMS

CALLS_OF_EACH = 16
SPLINES = ("interpolate_spline", "sparse_image_warp")
# The others are equal.
INEXACT = (
    "mean_filter2d",
    "gaussian_filter2d",
    "sharpness",
    "adjust_hsv_in_yiq",
    *SPLINES,
)
# Of the largest result.
ROUNDING = {"float16": 1e-3, "bfloat16": 1e-2, "float32": 2e-6, "float64": 1e-7}
WARPS = ("transform", "rotate", "translate", "translate_xy", "shear_x", "shear_y")
ODDITIES = [np.nan, np.inf, -np.inf, -0.0]


def assert_alike(name, results, expected, message=""):
    for pair in zip(tf.nest.flatten(results), tf.nest.flatten(expected), strict=True):
        ours, wanted = map(np.asarray, pair)
        assert (ours.dtype, ours.shape) == (wanted.dtype, wanted.shape), message
        if wanted.dtype.name == "bfloat16":
            ours, wanted, rounding = np.float32(ours), np.float32(wanted), ROUNDING["bfloat16"]
        else:
            rounding = ROUNDING.get(wanted.dtype.name)
        if name not in INEXACT or wanted.dtype == bool:
            assert_array_equal(ours, wanted, message)
            if name in WARPS and rounding:
                assert_array_equal(*(np.signbit(x[x == 0]) for x in (ours, wanted)), message)
            continue
        ours, wanted = ours.astype(np.float64), wanted.astype(np.float64)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
        tolerance = rounding * largest if rounding else 1
        assert_allclose(ours, wanted, 0, tolerance, err_msg=message)


def harder(name, seed):
    """A random call, with what TensorFlow Addons gets wrong or refuses mixed in."""
    dice = Dice(f"routes {name} {seed}")
    arguments = MAKERS[name](dice).arguments
    key = next(iter(arguments))
    image = np.array(arguments[key])
    if "fill_mode" in arguments:
        arguments["fill_mode"] = dice.pick(arguments["fill_mode"], "periodic", "reflect", "wrap")
        arguments["fill_value"] = dice.pick(arguments["fill_value"], 0, 300, -1e30, np.nan)
    for each in ("translations", "flow", "warp", "query_points", "transforms"):
        if each in arguments and name != "interpolate_spline" and seed % 2:
            # Whole and half coordinates, far ones, and NaN.
            values = arguments[each]
            values[...] = np.round(values * 2) / 2
            values.flat[0] = dice.pick(values.flat[0], values.flat[0], 6e4, -6e4, np.nan)
    if "filter_shape" in arguments and seed % 3 == 0:
        image = image[:2, :3] if image.ndim < 4 else image[:, :1, :2]
    if "sigma" in arguments:
        arguments["sigma"] = dice.pick(arguments["sigma"], arguments["sigma"], 0, (0, 0.1))
    if name in ("blend", "sharpness"):
        arguments["quantize"] = dice.pick(True, False)
        arguments["factor"] = dice.pick(arguments["factor"], arguments["factor"], -0.5, 0.5)
    if name == "cutout":
        arguments["offset"] = arguments["offset"] * dice.pick(1, -1, 3)
    if name == "equalize":
        arguments["bins"] = dice.pick(256, 256, 16, 300)
    if name not in ("resampler", *SPLINES) and seed % 4 == 1:
        dtype = dice.pick(*(x for x in DTYPES[name] if x != "uint64" and "complex" not in x))
        image = noise(image.shape, dtype, seed)
    # A spline's last bits would decide which pixels a NaN reaches.
    if "float" in image.dtype.name and name not in SPLINES and seed % 3 == 2:
        for value in ODDITIES:
            image.flat[dice.whole(0, image.size - 1)] = value
    return arguments | {key: image}


def with_tensors(function, arguments):
    """The arrays among the arguments, and the call as a function of them."""
    arrays = {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}
    return list(arrays.values()), lambda *x: function(
        **arguments | dict(zip(arrays, x, strict=True))
    )


def test_every_function_of_addons_that_calls_the_daemon_has_a_form():
    assert set(FORMS) == {x.function for x in SAMPLES} - {"dilate", "erode"}


@pytest.mark.parametrize("name", FORMS)
def test_random_calls(name, messages):
    for seed in range(CALLS_OF_EACH):
        arguments = harder(name, seed)
        expected = getattr(opwell.image, name)(**arguments)
        messages()
        with tfa.route("graph"):
            assert_alike(name, getattr(tfa.image, name)(**arguments), expected, f"call {seed}")
        assert messages() == 0


@pytest.mark.parametrize("name", FORMS)
def test_single_images_in_a_dataset(name, messages, monkeypatch):
    # Here Grappler rewrites the arithmetic, and a small image gets the quick forms.
    def is_single(arguments):
        image = (
            arguments["query_points"] if "order" in arguments else next(iter(arguments.values()))
        )
        is_batch = image.ndim == (
            3 if name in ("connected_components", "interpolate_spline") else 4
        )
        return len(image) == 1 or not is_batch

    monkeypatch.setattr("opwell._graph.routes._CALL_NANOSECONDS", 1e12)
    singles = filter(is_single, (harder(name, seed) for seed in range(100)))
    calls = list(itertools.islice(singles, 10 if name in WARPS[:3] else 3))
    pairs = [with_tensors(getattr(tfa.image, name), arguments) for arguments in calls]

    @tf.autograph.experimental.do_not_convert
    def call_each(*given):
        return tuple(function(*x) for (_, function), x in zip(pairs, given, strict=True))

    dataset = tf.data.Dataset.from_tensors(tuple(tuple(arrays) for arrays, _ in pairs))
    results = dataset.map(call_each).get_single_element()
    assert messages() == 0
    for index, (result, arguments) in enumerate(zip(results, calls, strict=True)):
        assert_alike(name, result, getattr(opwell.image, name)(**arguments), f"call {index}")


def in_a_dataset(function, images):
    dataset = tf.data.Dataset.from_tensor_slices(images)
    return list(dataset.map(tf.autograph.experimental.do_not_convert(function)))


@pytest.mark.parametrize(("channels", "dtype"), [(1, "float32"), (2, "float16"), (1, "float64")])
def test_distances_either_side_of_the_quick_forms_reach(channels, dtype, messages, monkeypatch):
    monkeypatch.setattr("opwell._graph.routes._CALL_NANOSECONDS", 1e12)
    y, x = np.indices((37, 40))
    squares = (y - 18) ** 2 + (x - 19) ** 2
    # A disc's centre has the most zeros that can tie. The last has no zero at all.
    discs = [squares < limit for limit in (0, 1, 25, 65, 289, 305, 320, 324, 325, 340, 9999)]
    masks = np.uint8([np.stack([disc, discs[3]][:channels], 2) for disc in discs])
    results = in_a_dataset(lambda mask: tfa.image.euclidean_dist_transform(mask, dtype), masks)
    assert messages() == 0
    assert_array_equal(results, opwell.image.euclidean_dist_transform(masks, dtype))


@pytest.mark.parametrize("fill", [0, np.inf])
@pytest.mark.parametrize(
    ("name", "by"),
    [("rotate", 0.5), ("rotate", 0.0), ("translate", [0.5, 0.25]), ("translate", [0.5, 1.0])],
)
def test_a_constant_warp_spreads_no_nan_from_a_pixel_of_no_weight(name, by, fill):
    def warp(images, module=tfa.image):
        return getattr(module, name)(images, by, "bilinear", fill_value=fill)

    images = noise((2, 8, 10, 2), "float32")
    images[:, 3, 4], images[:, 0, 9] = np.nan, np.inf
    assert_array_equal(in_a_dataset(warp, images), warp(images, opwell.image))


def test_components_that_take_many_rounds_to_join(messages, monkeypatch):
    monkeypatch.setattr("opwell._graph.routes._CALL_NANOSECONDS", 1e12)
    snake = np.zeros((90, 41), np.uint8)
    snake[:, ::2] = snake[0, 1::4] = snake[-1, 3::4] = 1
    mazes = [np.uint8(noise(snake.shape, seed=seed) < 155) for seed in range(4)]
    masks = np.stack([snake, snake[::-1], 0 * snake, 1 + 0 * snake, *mazes])
    results = in_a_dataset(tfa.image.connected_components, masks)
    with tfa.route("graph"):
        together = tfa.image.connected_components(masks)
    assert messages() == 0
    assert_array_equal(results, list(map(opwell.image.connected_components, masks)))
    assert_array_equal(together, opwell.image.connected_components(masks))


@pytest.mark.parametrize("shape", [(4000, 2), None])
def test_a_long_thin_mask_goes_to_the_daemon(shape, messages):
    # The form would compare 16 million pairs in each column.
    def distances(mask):
        return tfa.image.euclidean_dist_transform(
            tf.compat.v1.placeholder_with_default(mask, shape)
        )

    in_a_dataset(distances, np.zeros((1, 4000, 2), np.uint8))
    assert messages() == 1


# A sparse warp is a spline and a dense warp.
@pytest.mark.parametrize("name", [name for name in FORMS if name != "sparse_image_warp"])
def test_random_calls_under_xla(name):
    for seed in (2, 3) if name in WARPS[:2] else (2,):
        arguments = harder(name, seed)
        arrays, function = with_tensors(getattr(tfa.image, name), arguments)
        results = tf.function(function, autograph=False, jit_compile=True)(*arrays)
        assert_alike(name, results, getattr(opwell.image, name)(**arguments), f"call {seed}")


@pytest.mark.parametrize(
    "sample", {x.function: x for x in SAMPLES if x.function in FORMS}.values(), ids=str
)
def test_unknown_sizes_and_ranks(sample, messages):
    # A per-image parameter's rank must be known, and so must a spline's number of axes.
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in sample.arrays]
    specs[0] = tf.TensorSpec(None, specs[0].dtype)
    if sample.function == "interpolate_spline":
        specs[1] = tf.TensorSpec([None, None, 2], tf.float64)
    elif sample.function == "sparse_image_warp":
        specs[1:] = [tf.TensorSpec([None, None, 2], tf.float64)] * 2
    with tfa.route("graph"):
        function = tf.function(lambda *x: sample.call(tfa.image, *x), specs, autograph=False)
        results = function(*sample.arrays)
    assert messages() == 0
    assert_alike(sample.function, results, sample.call(opwell.image))


@pytest.mark.parametrize(
    "name", ["connected_components", *(name for name, form in FORMS.items() if form.is_serial)]
)
def test_unknown_sizes_in_a_parallel_map(name, messages):
    # A serial function that waited for another would block every thread here.
    sample = next(x for x in SAMPLES if x.function == name)
    arrays = [x[:1] for x in sample.arrays]

    def call(first, *others):
        last = first.shape[-1] if name == "interpolate_spline" else None
        shape = [1, *[None] * (first.shape.rank - 2), last]
        first = tf.compat.v1.placeholder_with_default(first, shape)
        return tuple(sample.call(tfa.image, first, *others))

    dataset = tf.data.Dataset.from_tensors(tuple(arrays)).repeat(64)
    *_, results = dataset.map(tf.autograph.experimental.do_not_convert(call), 32)
    assert messages() == 0
    assert_alike(name, results, sample.call(opwell.image, *arrays))


def test_a_vectorized_map_in_a_dataset():
    def warp(pair):
        return tfa.image.dense_image_warp(pair[0][None], pair[1][None])[0]

    images, flows = noise((3, 6, 7, 2), "float32"), np.float32(uniform(3, 6, 7, 2))
    (results,) = in_a_dataset(lambda *x: tf.vectorized_map(warp, x), (images[None], flows[None]))
    assert_array_equal(results, opwell.image.dense_image_warp(images, flows))

    masks, label = noise((3, 6, 7)) // 128, tfa.image.connected_components
    (results,) = in_a_dataset(lambda x: tf.vectorized_map(label, x), masks[None])
    assert_array_equal(results, list(map(opwell.image.connected_components, masks)))


@pytest.mark.parametrize("dest", [[[4, 0], [4, 3], [4, 6]], [[0.1, 0.2], [1.2, 2.4], [2.7, 5.4]]])
def test_control_points_on_one_line(dest):
    arguments = noise((6, 7), "float32"), np.float32([dest]) + np.eye(3, 2), np.float32([dest])
    with tfa.route("graph"):
        results = tfa.image.sparse_image_warp(*arguments)
    assert_alike("sparse_image_warp", results, opwell.image.sparse_image_warp(*arguments))


def test_singular_control_points_are_refused_in_a_dataset(messages):
    def warp(points):
        return tfa.image.sparse_image_warp(noise((6, 7), "float32"), points + 1, points)

    with pytest.raises(tf.errors.InvalidArgumentError, match="two are the same"):
        in_a_dataset(warp, np.float32([[[[0, 0], [1, 3], [4, 1], [1, 3]]]]))
    assert messages() == 0


@pytest.mark.parametrize("name", ["resampler", *SPLINES])
def test_gradients_of_a_single_image_in_a_dataset(name, messages):
    sample = next(x for x in DIFFERENTIABLE if x.function == name)

    def gradients(*tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            results = [x * uniform(*x.shape) for x in sample.call(tfa.image, *tensors)]
        return tuple(map(tf.convert_to_tensor, tape.gradient(results, tensors)))

    (results,) = in_a_dataset(gradients, tuple(x[None, :1] for x in sample.arrays))
    assert messages() == 0
    expected = gradients(*(tf.constant(x[:1]) for x in sample.arrays))
    for ours, wanted in zip(results, expected, strict=True):
        assert_allclose(ours, wanted, 1e-4, 1e-4)


@pytest.mark.parametrize("sample", [x for x in DIFFERENTIABLE if x.function in FORMS], ids=str)
@pytest.mark.parametrize("whole", [False, True], ids=["between", "on pixels"])
def test_gradients(sample, whole):
    arrays = sample.arrays
    if whole and sample.function not in SPLINES:
        # Where slopes jump and medians tie.
        arrays = [np.round(array) for array in arrays]

    def gradients(route):
        tensors = list(map(tf.constant, arrays))
        with tfa.route(route), tf.GradientTape() as tape:
            tape.watch(tensors)
            results = [x * uniform(*x.shape) for x in sample.call(tfa.image, *tensors)]
        return map(
            tf.convert_to_tensor, tape.gradient(results, tensors, unconnected_gradients="zero")
        )

    for ours, wanted in zip(gradients("graph"), gradients("daemon"), strict=True):
        assert_allclose(ours, wanted, 1e-4, 1e-4)


def forward_derivative(function, at, where):
    def derive(x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            result = function(x)
        return accumulator.jvp(result)

    if where == "function":
        return tf.function(derive, autograph=False)(at)
    return next(iter(tf.data.Dataset.from_tensors(at).map(derive)))


@pytest.mark.parametrize("where", ["function", "dataset"])
@pytest.mark.parametrize(("route", "count"), [("auto", 1), ("auto", 2), ("daemon", 1)])
def test_forward_mode_in_a_graph_is_right_or_refused(route, count, where, monkeypatch):
    monkeypatch.setenv("OPWELL_TF_ROUTE", route)
    images = tf.constant(noise((count, 8, 9, 3), "float32"))

    def turn(x):
        return tfa.image.rotate(x, 0.3, "bilinear")

    # A linear op's derivative is the op itself.
    expected = turn(tf.ones_like(images))
    assert_allclose(forward_derivative(turn, images, where), expected, atol=1e-5)

    def flow(x):
        return tfa.image.dense_image_warp(images, x)

    offsets = tf.fill([count, 8, 9, 2], 0.25)
    if route == "auto":
        slope = (flow(offsets + 0.125) - flow(offsets - 0.125)) / 0.25
        assert_allclose(forward_derivative(flow, offsets, where), slope, rtol=1e-3, atol=1e-3)
    else:
        with pytest.raises(tf.errors.UnimplementedError):
            forward_derivative(flow, offsets, where)
