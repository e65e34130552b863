"""The frameworks' signal functions, against tf.signal and torch's own autograd."""

import importlib

import numpy as np
import pytest

import opwell
from tests.client.python.frameworks.samples import SIGNAL_CALLS, X
from tests.support.data import noise, rng
from tests.support.speech import CLIPS

# TensorFlow has no gradient for these.
NO_PEER_GRADIENT = ("rfft3d", "irfft3d")
TF_CALLS = [name for name in SIGNAL_CALLS if not name.startswith("log_mel")]


@pytest.mark.parametrize("name", SIGNAL_CALLS)
def test_results_equal_numpys_functions(framework, name):
    call, x = SIGNAL_CALLS[name]
    result = framework.run(lambda x: call(framework.signal, x), x)
    expected = call(opwell.signal, x)
    assert result.dtype == expected.dtype
    np.testing.assert_allclose(result, expected, atol=1e-10)


@pytest.mark.parametrize("name", TF_CALLS)
def test_results_shapes_and_gradients_equal_tf_signals(name):
    tf = pytest.importorskip("tensorflow")
    call, x = SIGNAL_CALLS[name]

    def outcome(module):
        @tf.function(input_signature=[tf.TensorSpec([None, *x.shape[1:]], x.dtype)])
        def traced(x):
            y = call(module, x)
            loss = tf.reduce_sum(tf.sin(tf.math.real(y)) + tf.math.imag(y) ** 2)
            return [y] if name in NO_PEER_GRADIENT else [y, *tf.gradients(loss, x)]

        return traced(x), traced.get_concrete_function().structured_outputs[0].shape

    ours, shape = outcome(importlib.import_module("opwell.tf").signal)
    assert shape.as_list() == [None, *ours[0].shape[1:]]
    for result, expected in zip(ours, outcome(tf.signal)[0], strict=True):
        assert result.dtype == expected.dtype
        # Some of TensorFlow's float64 transforms have only float32's accuracy.
        np.testing.assert_allclose(result, expected, 0, 1e-4 * np.abs(expected).max())


def test_log_mel_and_its_parts_equal_tensorflows():
    tf = pytest.importorskip("tensorflow")
    ours, x = importlib.import_module("opwell.tf").signal, noise((2, 4000), "float32")
    matrix = tf.signal.linear_to_mel_weight_matrix(80, 257, 16000)
    expected = tf.math.log(tf.abs(tf.signal.stft(x, 400, 160)) @ matrix + 1e-6)
    np.testing.assert_allclose(ours.log_mel_spectrogram(x, 16000, 400, 160), expected, atol=1e-3)
    traced = tf.function(lambda bins: ours.linear_to_mel_weight_matrix(80, bins, 16000))
    np.testing.assert_allclose(traced(tf.constant(257)), matrix, atol=1e-4)
    for length in (1, 8, 9):
        np.testing.assert_allclose(
            ours.hann_window(length), tf.signal.hann_window(length), atol=1e-6
        )


def test_sizes_may_be_tensors_that_a_trace_does_not_know():
    tf = pytest.importorskip("tensorflow")
    ours = importlib.import_module("opwell.tf").signal

    @tf.function(input_signature=[tf.TensorSpec(None, tf.float64), tf.TensorSpec([], tf.int32)])
    def traced(x, n):
        return ours.rfft(x, [n]), ours.stft(x, n, n // 2), ours.dct(x, n=n)

    expected = opwell.signal.rfft(X, [12]), opwell.signal.stft(X, 12, 6), opwell.signal.dct(X, n=12)
    for result, want in zip(traced(X, 12), expected, strict=True):
        np.testing.assert_allclose(result, want, atol=1e-10)


def test_errors_have_tensorflows_types():
    tf = pytest.importorskip("tensorflow")
    ours = importlib.import_module("opwell.tf").signal
    for call, error in [
        (lambda s: s.fft(tf.ones(4)), tf.errors.InvalidArgumentError),
        (lambda s: s.rfft(tf.ones(4, tf.float16)), ValueError),
        (lambda s: s.dct(tf.ones(4), 1, norm="ortho"), ValueError),
        (lambda s: s.dct(tf.ones(1), 1), ValueError),
        (lambda s: s.dct(tf.ones((4, 4)), axis=0), NotImplementedError),
        (lambda s: s.linear_to_mel_weight_matrix(upper_edge_hertz=4001), ValueError),
    ]:
        for module in (tf.signal, ours):
            with pytest.raises(error):
                call(module)
    with pytest.raises(TypeError, match="must be a list"):
        ours.rfft(tf.ones(4), 4)


def test_torch_checks_the_gradients_for_signals_and_windows():
    torch = pytest.importorskip("torch")
    ours = importlib.import_module("opwell.torch").signal

    def features(x, window):
        options = {"window_fn": lambda length, dtype: window}
        spectra = ours.stft(x, 6, 4, pad_end=True, **options)
        mel = ours.log_mel_spectrogram([x, x[:9]], 100, 6, 2, 8, 2, 0, 50, **options)
        return spectra, ours.inverse_stft(spectra, 6, 4, **options), *mel

    def linear(x):
        return ours.irfft3d(ours.rfft3d(x.reshape(2, 2, 3), [3, 2, 2]) ** 2, [2, 2, 3])

    x, window = (torch.tensor(X[0, 0, i, :n], requires_grad=True) for i, n in ((0, 12), (1, 6)))
    assert torch.autograd.gradcheck(features, (x, window))
    assert torch.autograd.gradcheck(linear, x)
    assert torch.autograd.gradgradcheck(linear, x)


@pytest.mark.parametrize("fft_length", [6, 8])
def test_torch_checks_the_gradients_of_centred_frames_and_of_a_mel_matrix(fft_length):
    torch = pytest.importorskip("torch")
    ours = importlib.import_module("opwell.torch").signal

    def features(x, window, matrix):
        options = {"window_fn": lambda length, dtype: window, "mel_matrix": matrix, "center": True}
        floored = {"power": 2, "log": "log10", "log_floor": 3.0}
        return (
            ours.log_mel_spectrogram(x, 100, 6, 2, fft_length, **options),
            *ours.log_mel_spectrogram([x, x[:2]], 100, 6, 2, fft_length, **options | floored),
        )

    random = rng("mel")
    values = random.randn(12), random.rand(6), random.rand(fft_length // 2 + 1, 2) + 0.1
    inputs = [torch.tensor(x, requires_grad=True) for x in values]
    assert 0 < (features(*inputs)[1] < np.log10(3.001)).double().mean() < 1
    assert torch.autograd.gradcheck(features, inputs)


@pytest.mark.parametrize("bands", [80, 128])
def test_whisper_features_equal_hugging_faces(bands):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(feature_size=bands)
    clips = list(CLIPS.values())
    expected = extractor(clips, sampling_rate=16000, return_tensors="np").input_features
    results = opwell.signal.whisper_features(clips, bands)
    assert (results.shape, results.dtype) == (expected.shape, expected.dtype)
    for name, result, wanted in zip(CLIPS, results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, 0, 1e-4, err_msg=name)
    matrix = opwell.signal.linear_to_mel_weight_matrix(
        bands, 201, 16000, 0, 8000, np.float64, mel_scale="slaney", mel_norm="slaney"
    )
    np.testing.assert_allclose(matrix, extractor.mel_filters, atol=1e-12)


def test_whisper_features_in_every_framework(framework):
    x = np.float64(CLIPS["a few seconds"][:6000].reshape(2, -1))
    whisper = framework.signal.whisper_features
    for call, waves in [
        (lambda x: whisper(x, 8), x),
        (lambda x: whisper([x[0], x[1, :999]], 8), [x[0], x[1, :999]]),
    ]:
        result = framework.run(call, x)
        assert result.dtype == np.float32
        np.testing.assert_array_equal(result, opwell.signal.whisper_features(waves, 8))


def test_a_trace_knows_the_shape_of_whisper_features():
    tf = pytest.importorskip("tensorflow")
    ours = importlib.import_module("opwell.tf").signal
    clips = [CLIPS["a few seconds"], CLIPS["longer than 30 s"]]
    spec = tf.TensorSpec([None], tf.float32)
    dataset = tf.data.Dataset.from_generator(lambda: iter(clips), output_signature=spec)
    dataset = dataset.map(ours.whisper_features)
    assert dataset.element_spec.shape == (80, 3000)
    np.testing.assert_array_equal(list(dataset), opwell.signal.whisper_features(clips))


@pytest.mark.parametrize("name", ["a few seconds", "longer than 30 s", "silence"])
def test_the_whisper_gradient_equals_torchs(name):
    torch = pytest.importorskip("torch")
    ours = importlib.import_module("opwell.torch").signal
    options = {"dtype": torch.float64, "mel_scale": "slaney", "mel_norm": "slaney"}
    matrix = ours.linear_to_mel_weight_matrix(80, 201, 16000, 0, 8000, **options)

    def theirs(x):
        x = torch.nn.functional.pad(x, (0, 480_000 - len(x)))
        spectra = torch.stft(
            x, 400, 160, window=torch.hann_window(400, dtype=x.dtype), return_complex=True
        )
        logs = (matrix.T @ spectra[:, :-1].abs() ** 2).clamp(min=1e-10).log10()
        return (torch.maximum(logs, logs.max() - 8) + 4) / 4

    x = torch.tensor(np.float64(CLIPS[name]), requires_grad=True)
    upstream = torch.tensor(rng("upstream").rand(80, 3000))
    result, expected = (
        torch.autograd.grad((f(x) * upstream).sum(), x)[0] for f in (ours.whisper_features, theirs)
    )
    assert (result - expected).norm() <= 1e-2 * expected.norm()
