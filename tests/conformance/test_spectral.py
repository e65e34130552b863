"""The spectral ops on every device, against NumPy and SciPy in float64."""

import numpy as np
import pytest
import scipy.fft
import scipy.optimize
import scipy.signal

import opwell
from opwell import signal, steps
from tests.support.daemons import Daemon, cli
from tests.support.data import rng
from tests.support.processes import resident_bytes
from tests.support.speech import CLIPS

PRECISIONS = pytest.mark.parametrize("dtype", ["float32", "float64"])
SHAPES = [
    (1,),
    (2,),
    (7,),
    (12,),
    (19,),
    (64,),
    (101,),
    (1009,),
    (1, 5),
    (6, 1),
    (5, 37),
    (3, 4, 6),
]
SHAPES += [(2, 1, 3)]


def wave(shape, dtype, is_complex=False):
    parts = rng((shape, is_complex)).standard_normal((2, *shape)).astype(dtype)
    return parts[0] + 1j * parts[1] if is_complex else parts[0]


def assert_close(result, expected, dtype, epsilons=30):
    """Relative to the largest value, since that is how an FFT's error goes."""
    assert result.shape == expected.shape
    assert result.real.dtype == dtype
    assert np.iscomplexobj(result) == np.iscomplexobj(expected)
    scale = max(np.abs(expected).max(initial=0), 1)
    np.testing.assert_allclose(result, expected, 0, scale * epsilons * np.finfo(dtype).eps)


def named(name, rank):
    return getattr(signal, name + ("", "2d", "3d")[rank - 1])


def frames_of(x, length, step, pad_end):
    count = -(-x.shape[-1] // step) if pad_end else max(0, 1 + (x.shape[-1] - length) // step)
    padded = np.concatenate([x, np.zeros((*x.shape[:-1], length + step))], -1)
    return padded[..., np.arange(count)[:, None] * step + np.arange(length)]


def hann(length):
    return scipy.signal.get_window("hann", length, fftbins=length % 2 == 0)


def mel_matrix(bands, bins, rate, lower, upper):
    def mel(hertz):
        return 1127 * np.log(1 + hertz / 700)

    edges, at = np.linspace(mel(lower), mel(upper), bands + 2), mel(np.linspace(0, rate / 2, bins))
    matrix = np.stack([np.interp(at, edges[i : i + 3], [0, 1, 0]) for i in range(bands)], 1)
    return matrix * (np.arange(bins) > 0)[:, None]


def log_mel(x, length, step, n, bands=80, power=1, pad_end=False, lower=125, upper=3800):
    spectra = np.fft.rfft(frames_of(np.float64(x), length, step, pad_end) * hann(length), n)
    return np.log(
        np.abs(spectra) ** power @ mel_matrix(bands, n // 2 + 1, 16000, lower, upper) + 1e-6
    )


@PRECISIONS
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_fourier_transforms(guarded, shape, dtype):
    rank, axes = len(shape), tuple(range(-len(shape), 0))
    z, x = wave((3, *shape), dtype, True), wave((3, *shape), dtype)
    wide = np.complex128(z)
    assert_close(named("fft", rank)(z, client=guarded), np.fft.fftn(wide, axes=axes), dtype)
    assert_close(named("ifft", rank)(z, client=guarded), np.fft.ifftn(wide, axes=axes), dtype)
    half = named("rfft", rank)(x, client=guarded)
    assert_close(half, np.fft.rfftn(np.float64(x), axes=axes), dtype)
    assert_close(named("irfft", rank)(half, shape, client=guarded), x, dtype)
    # Cropped and padded, from spectra that no real signal has.
    for lengths in ([size + 3 for size in shape], [max(size - 2, 1) for size in shape]):
        expected = np.fft.rfftn(np.float64(x), lengths, axes)
        assert_close(named("rfft", rank)(x, lengths, client=guarded), expected, dtype)
        expected = np.fft.irfftn(wide, lengths, axes)
        assert_close(named("irfft", rank)(z, lengths, client=guarded), expected, dtype)


def test_a_large_prime_length_does_not_take_quadratic_time(guarded):
    z = wave((1_000_003,), "float32", True)
    assert_close(signal.fft(z, client=guarded), np.fft.fft(np.complex128(z)), "float32")


@pytest.mark.parametrize("length", [5, 8, 19, 37])
@pytest.mark.parametrize("count", [1, 3, 45, 255])
def test_dense_batches_whatever_their_alignment(client, count, length):
    x = wave((count, length), "float32")
    half = client.apply(x, steps.rfft())
    assert_close(half, np.fft.rfft(np.float64(x)), "float32")
    assert_close(client.apply(half, steps.irfft(1, [length])), x, "float32")
    assert_close(client.apply(x, steps.rfft(), steps.irfft(1, [length])), x, "float32")


@PRECISIONS
@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosine_transforms(guarded, kind, dtype):
    opposite = {2: 3, 3: 2}.get(kind, kind)
    for length, n in [(1, None), (2, None), (7, None), (16, None), (101, None), (9, 6), (4, 11)]:
        x = wave((2, 3, length), dtype)
        for norm in (None, "ortho"):
            if kind == 1 and (norm or length == 1):
                continue
            expected = scipy.fft.dct(np.float64(x), kind, n, norm=norm)
            assert_close(signal.dct(x, kind, n, norm=norm, client=guarded), expected, dtype)
            assert_close(signal.idct(x, opposite, n, norm=norm, client=guarded), expected, dtype)


@PRECISIONS
def test_cepstral_coefficients(guarded, dtype):
    x = wave((2, 9, 40), dtype)
    result = signal.mfccs_from_log_mel_spectrograms(x, client=guarded)
    assert_close(result, scipy.fft.dct(np.float64(x)) / np.sqrt(80), dtype)


@PRECISIONS
@pytest.mark.parametrize("pad_end", [False, True])
@pytest.mark.parametrize(
    ("samples", "length", "step", "n"),
    [
        (1000, 400, 160, None),
        (100, 400, 160, None),
        (0, 4, 2, None),
        (50, 9, 20, 11),
        (50, 16, 3, 10),
        (5, 1, 1, None),
    ],
)
def test_short_time_spectra(guarded, samples, length, step, n, pad_end, dtype):
    x, size = wave((2, samples), dtype), n or 1 << (length - 1).bit_length()
    spectra = signal.stft(x, length, step, n, pad_end=pad_end, client=guarded)
    assert_close(
        spectra, np.fft.rfft(frames_of(x, length, step, pad_end) * hann(length), size), dtype
    )

    count = spectra.shape[1]
    expected = np.zeros((2, max((count - 1) * step + length, 0)))
    frames = np.fft.irfft(np.complex128(spectra), size)[..., :length]
    for i in range(count):
        used = frames.shape[-1]
        expected[:, i * step : i * step + used] += frames[:, i] * hann(length)[:used]
    assert_close(signal.inverse_stft(spectra, length, step, n, client=guarded), expected, dtype)


@pytest.mark.parametrize("window", [signal.hann_window, signal.hamming_window])
def test_the_inverse_window_gives_the_signal_back(guarded, window):
    x = wave((4000,), "float64")
    spectra = signal.stft(x, 400, 160, window_fn=window, client=guarded)
    inverse = signal.inverse_stft_window_fn(160, window)
    back = signal.inverse_stft(spectra, 400, 160, window_fn=inverse, client=guarded)
    assert_close(back[400:3500], x[400:3500], "float64")


def test_the_mel_matrix():
    result = signal.linear_to_mel_weight_matrix(40, 257, 16000, 0, 8000, np.float64)
    np.testing.assert_allclose(result, mel_matrix(40, 257, 16000, 0, 8000), atol=1e-12)


@PRECISIONS
@pytest.mark.parametrize(
    ("length", "step", "n"),
    [
        (400, 160, 512),
        (400, 160, 400),
        (255, 99, 256),
        (1100, 300, 1024),
        (2048, 512, 2048),
        (100, 50, 101),
        (64, 32, 64),
    ],
)
def test_log_mel_of_clips_of_different_lengths(guarded, length, step, n, dtype):
    shapes = [(6000,), (length - 1,), (length,), (2, 3001)]
    clips = [wave(shape, dtype) for shape in shapes] + [np.zeros(2500, dtype)]
    for bands, power, pad_end, edges in [(80, 1, False, (125, 3800)), (13, 2, True, (0, 8000))]:
        options = {"pad_end": pad_end, "power": power, "client": guarded}
        results = signal.log_mel_spectrogram(
            clips, 16000, length, step, n, bands, *edges, **options
        )
        for clip, result in zip(clips, results, strict=True):
            expected = log_mel(clip, length, step, n, bands, power, pad_end, *edges)
            assert_close(np.exp(result), np.exp(expected), dtype, 300)
            # The logarithm magnifies the error in a band that is nearly empty.
            np.testing.assert_allclose(result, expected, 0, 1e5 * np.finfo(dtype).eps)


def slaney_edges(bands, lower, upper):
    """In hertz. The scale has 200/3 Hz for each mel up to 15, then equal ratios."""

    def hertz(mel):
        return mel * 200 / 3 if mel < 15 else 1000 * 6.4 ** ((mel - 15) / 27)

    ends = [
        scipy.optimize.brentq(lambda m, f=f: hertz(m) - f, 0, 99, xtol=1e-14)
        for f in (lower, upper)
    ]
    return np.array([hertz(mel) for mel in np.linspace(*ends, bands + 2)])


def slaney_matrix(bands, bins, lower=0, upper=8000, normed=True):
    edges, at = slaney_edges(bands, lower, upper), np.linspace(0, 8000, bins)
    peaks = 2 / (edges[2:] - edges[:-2]) if normed else np.ones(bands)
    return np.stack([np.interp(at, edges[i : i + 3], [0, peaks[i], 0]) for i in range(bands)], 1)


def centred_powers(x, length, step, n):
    padded = np.pad(np.float64(x), [(0, 0)] * (x.ndim - 1) + [(length // 2,) * 2], "reflect")
    return np.abs(np.fft.rfft(frames_of(padded, length, step, False) * hann(length), n)) ** 2


def own_matrix(bins):
    """It has a dense band, an empty one, one with a gap, and the first and last bins alone."""
    matrix = np.abs(wave((bins, 6), "float64"))
    matrix[:, 1] = matrix[2:-2, 2] = matrix[1:, 3] = matrix[:-1, 4] = matrix[:3, 5] = 0
    return matrix


def test_the_slaney_mel_matrices():
    for norm, edges in [("slaney", (0, 8000)), (None, (300, 900)), (None, (1500, 7000))]:
        options = {"dtype": np.float64, "mel_scale": "slaney", "mel_norm": norm}
        result = signal.linear_to_mel_weight_matrix(40, 257, 16000, *edges, **options)
        np.testing.assert_allclose(result, slaney_matrix(40, 257, *edges, norm), atol=1e-11)
    with pytest.raises(opwell.InvalidArgumentError, match="mel_scale is 'bark'"):
        signal.linear_to_mel_weight_matrix(mel_scale="bark")


@PRECISIONS
@pytest.mark.parametrize(
    ("length", "step", "n"),
    [
        (400, 160, 400),
        (255, 99, 256),
        (400, 160, 512),
        (1100, 300, 1024),
        (2048, 512, 2048),
        (99, 50, 101),
    ],
)
def test_centred_log10_with_each_kind_of_filters(guarded, length, step, n, dtype):
    """The short clips are reflected more than once."""
    shapes = [(4 * step,), (2, 2 * length + 1), (length // 2,), (7,), (2,), (1,)]
    clips, bins = [wave(shape, dtype) for shape in shapes] + [np.zeros(900, dtype)], n // 2 + 1
    htk_edges = 700 * (np.geomspace(1, 1 + 8000 / 700, 22) - 1)
    htk_normed = mel_matrix(20, bins, 16000, 0, 8000) * 2 / (htk_edges[2:] - htk_edges[:-2])
    np.testing.assert_allclose(
        signal.linear_to_mel_weight_matrix(20, bins, 16000, 0, 8000, mel_norm="slaney"),
        htk_normed,
        atol=1e-9,
    )
    for options, matrix in [
        ({"mel_scale": "slaney", "mel_norm": "slaney"}, slaney_matrix(20, bins)),
        ({"mel_scale": "slaney"}, slaney_matrix(20, bins, normed=False)),
        ({"mel_norm": "slaney"}, htk_normed),
        ({"mel_matrix": own_matrix(bins)}, own_matrix(bins)),
    ]:
        logarithm = {"log": "log10", "log_offset": 0, "log_floor": 1e-7}
        results = signal.log_mel_spectrogram(
            clips,
            16000,
            length,
            step,
            n,
            20,
            0,
            8000,
            power=2,
            center=True,
            client=guarded,
            **options | logarithm,
        )
        for clip, result in zip(clips, results, strict=True):
            sums = np.maximum(centred_powers(clip, length, step, n) @ matrix, 1e-7)
            assert_close(10**result, sums, dtype, 300)
        np.testing.assert_allclose(results[-1], -7, 1e-6)


def test_a_large_mel_matrix_travels_without_its_zeros(cpu_client):
    x, options = wave((5000,), "float32"), {"client": cpu_client}
    matrix = signal.linear_to_mel_weight_matrix(128, 1025, 16000)
    own = signal.log_mel_spectrogram(x, 0, 2048, 512, mel_matrix=matrix, **options)
    assert_close(own, log_mel(x, 2048, 512, 2048, 128), "float32")
    with pytest.raises(opwell.InvalidArgumentError, match=r"shape \[128, 1025\].*transposing"):
        signal.log_mel_spectrogram(x, 0, 2048, 512, mel_matrix=matrix.T, **options)


def whisper(clip, bands):
    padded = np.pad(clip[:480_000], (0, max(480_000 - len(clip), 0)))
    sums = centred_powers(padded, 400, 160, 400)[:-1] @ slaney_matrix(bands, 201)
    logs = np.log10(np.maximum(sums, 1e-10)).T
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


@pytest.mark.parametrize("bands", [80, 128])
def test_whisper_features(guarded, bands):
    results = signal.whisper_features(list(CLIPS.values()), bands, client=guarded)
    assert (results.shape, results.dtype) == ((len(CLIPS), bands, 3000), np.float32)
    for (name, clip), result in zip(CLIPS.items(), results, strict=True):
        np.testing.assert_allclose(result, whisper(clip, bands), 0, 2e-6, err_msg=name)


def test_whisper_features_take_any_form_of_batch(guarded):
    def features(waves):
        return signal.whisper_features(waves, 4, client=guarded)

    x = wave((2, 3, 700), "float64") * np.logspace(-3, 0, 3)[:, None]
    batch = features(x)
    assert (batch.shape, batch.dtype) == ((2, 3, 4, 3000), np.float32)
    np.testing.assert_allclose(batch[1, 0], whisper(x[1, 0], 4), 0, 1e-4)
    np.testing.assert_array_equal(features(x[1, 2]), batch[1, 2])
    np.testing.assert_array_equal(features(x[1, 2].tolist()), batch[1, 2])
    np.testing.assert_array_equal(features([x[0, 0].tolist(), [0.5]])[0], batch[0, 0])
    assert features([]).shape == (0, 4, 3000)


def test_the_daemon_crops_a_long_clip_for_whisper(guarded):
    clip = CLIPS["longer than 30 s"]
    result = guarded.apply(clip[None], steps.whisper_features(4))
    np.testing.assert_allclose(result[0], whisper(clip, 4), 0, 1e-4)


def test_a_nan_spoils_only_its_own_clips_whisper_features(guarded):
    x = wave((2, 3000), "float32")
    x[0, 1234] = np.nan
    result = signal.whisper_features(x, client=guarded)
    assert np.isnan(result[0]).all()
    assert np.isfinite(result[1]).all()


@pytest.mark.parametrize(
    ("waves", "bands", "message"),
    [
        (np.zeros((16000, 2)), 80, r"looks like \[samples, channels\]"),
        ([np.zeros(9), np.zeros((2, 90))], 80, r"a clip in the list has shape \[2, 90\]"),
        (np.float32(1), 80, "rank must be 1 or more"),
        (np.zeros(9, np.complex64), 80, "waves is complex64"),
        (np.zeros(9), 0, "num_mel_bins is 0"),
        (np.zeros(9), 10**6, "num_mel_bins is 1000000"),
    ],
)
def test_bad_input_for_whisper(cpu_client, waves, bands, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        signal.whisper_features(waves, bands, client=cpu_client)


LINEAR = {
    "fft": (steps.fft(2), (3, 5), True),
    "ifft": (steps.ifft(), (6,), True),
    "rfft": (steps.rfft(), (8,), False),
    "rfft odd": (steps.rfft(), (7,), False),
    "rfft cropped": (steps.rfft(1, [4]), (7,), False),
    "rfft3d padded": (steps.rfft(3, [4, 2, 6]), (3, 3, 5), False),
    "irfft": (steps.irfft(), (5,), True),
    "irfft2d": (steps.irfft(2, [4, 7]), (3, 6), True),
    "irfft3d": (steps.irfft(3, [3, 4, 10]), (3, 4, 4), True),
    **{f"dct{t}": (steps.dct(t, 6), (8,), False) for t in (1, 2, 3, 4)},
    **{f"idct{t}": (steps.idct(t, 7, "ortho"), (5,), False) for t in (2, 3, 4)},
    "mfccs": (steps.mfccs_from_log_mel_spectrograms(), (9,), False),
    "stft": (steps.stft(8, 3), (30,), False),
    "stft padded": (steps.stft(9, 4, 7, np.arange(9.0), True), (30,), False),
    "stft of no frames": (steps.stft(8, 3), (5,), False),
    "inverse_stft": (steps.inverse_stft(8, 3), (4, 5), True),
    "inverse_stft resized": (steps.inverse_stft(6, 7, 9, "hamming"), (3, 7), True),
}


@pytest.mark.parametrize("name", LINEAR)
def test_gradients_are_adjoints(guarded, name):
    step, shape, is_complex = LINEAR[name]
    x = wave((2, 2, *shape), "float64", is_complex)
    y = guarded.apply(x, step)
    g = wave((*y.shape, 1), "float64", np.iscomplexobj(y))[..., 0]
    back = guarded.apply(g, steps.spectral_gradient(step, shape))
    assert (back.shape, back.dtype) == (x.shape, x.dtype)
    assert np.vdot(back, x).real == pytest.approx(np.vdot(g, y).real, abs=1e-10)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("n", [16, 15])
def test_the_log_mel_gradient_against_finite_differences(guarded, n, power):
    step = steps.log_mel_spectrogram(100, 12, 5, n, 4, 0, 50, pad_end=True, power=power)
    x = wave((1, 32), "float64")
    g = wave(guarded.apply(x, step).shape, "float64")
    nudges = 1e-6 * np.eye(32)
    changes = guarded.apply(x + nudges, step) - guarded.apply(x - nudges, step)
    result = guarded.apply(x, steps.log_mel_spectrogram_gradient(step, g))
    np.testing.assert_allclose(result[0], (changes * g).sum((1, 2)) / 2e-6, 1e-5, 1e-6)
    assert not guarded.apply(0 * x, steps.log_mel_spectrogram_gradient(step, g)).any()


@pytest.mark.parametrize("samples", [32, 7, 6, 3, 2, 1])
@pytest.mark.parametrize(("length", "n"), [(12, 16), (13, 11)])
def test_the_centred_log_mel_gradient_against_finite_differences(guarded, length, n, samples):
    x, nudges = wave((1, samples), "float64"), 1e-6 * np.eye(samples)
    for filters in (
        {"mel_scale": "slaney", "mel_norm": "slaney"},
        {"mel_matrix": own_matrix(n // 2 + 1)},
    ):
        options = filters | {"power": 2, "center": True, "log": "log10"}
        unfloored = guarded.apply(x, steps.log_mel_spectrogram(8000, length, 5, n, 4, **options))
        floor = 10 ** (unfloored.mean() - 0.01)
        step = steps.log_mel_spectrogram(8000, length, 5, n, 4, log_floor=floor, **options)
        g = wave(unfloored.shape, "float64")
        changes = guarded.apply(x + nudges, step) - guarded.apply(x - nudges, step)
        result = guarded.apply(x, steps.log_mel_spectrogram_gradient(step, g))
        assert result.any()
        np.testing.assert_allclose(result[0], (changes * g).sum((1, 2)) / 2e-6, 1e-5, 1e-6)


def test_memory_is_flat_over_ten_thousand_lengths(device):
    if device in ("cuda", "hip"):
        # Planning takes milliseconds there, and rocFFT compiles kernels.
        lengths = np.arange(1, 1001)
    else:
        lengths = np.arange(1, 10_001 if device == "cpu" else 701)
    samples = wave((lengths[-1],), "float32")
    no_quarantine = {"ASAN_OPTIONS": "quarantine_size_mb=1"}
    with (
        Daemon(device=device, env=no_quarantine) as daemon,
        opwell.Client(daemon.address) as client,
    ):
        sizes = []
        for some in np.split(rng("lengths").permutation(lengths), 100):
            spectra = client.run([samples[:n] for n in some], [steps.rfft()]).outputs[0]
            assert_close(spectra[0], np.fft.rfft(np.float64(samples[: some[0]])), "float32")
            sizes.append(resident_bytes(daemon.process.pid))
        assert max(sizes[25:]) < sizes[25] + (96 << 20)


X, Z = np.zeros((2, 500), np.float32), np.zeros((2, 8), np.complex64)


def with_filters(spans, weights, **attrs):
    """For two bands of three bins."""
    attrs |= {"frame_length": 4, "frame_step": 2, "sample_rate": 1.0, "num_mel_bins": 2}
    filters = {"mel_spans": np.array([spans]), "mel_weights": np.array([weights])}
    return opwell.Step("log_mel_spectrogram", attrs, filters)


@pytest.mark.parametrize(
    ("inputs", "step", "message"),
    [
        (Z[:, :0], steps.fft(), "transform of length 0"),
        (Z[:, :1], steps.irfft(), "transform of length 0"),
        (X, steps.fft(), "dtype is float32; it must be one of complex64"),
        (Z, steps.rfft(), "dtype is complex64"),
        (Z, steps.fft(2), "rank must be at least 2"),
        (Z, steps.fft(4), "axes is 4"),
        (X, steps.rfft(1, [0]), r"fft_length is \[0\]"),
        (X, steps.rfft(1, [4, 4]), "it must have 1 values"),
        (X, steps.rfft(1, [2**31 - 1]), "over the limit"),
        (X[:, None, None], steps.rfft(3, [2**30] * 3), "over the limit"),
        (X, steps.dct(5), "type is 5"),
        (X, steps.dct(1, 1), "it must be at least 2"),
        (X, steps.dct(1, None, "ortho"), "cannot take the norm"),
        (X, steps.dct(4, 2**31 - 1), "over the limit"),
        (X, steps.stft(0, 1), "frame_length is 0"),
        (X, steps.stft(4, 0), "frame_step is 0"),
        (X, steps.stft(4, 1, window=[1, 2]), "window_weights has 2 values"),
        (Z[:, :, None], steps.inverse_stft(4, 2**31 - 1), "over the limit"),
        (X, steps.log_mel_spectrogram(6000, 400, 160), "above the Nyquist frequency of 3000"),
        (X, steps.log_mel_spectrogram(8000, 400, 160, lower_edge_hertz=3900), "lower_edge_hertz"),
        (X, steps.log_mel_spectrogram(np.nan, 400, 160), "sample_rate is nan"),
        (X, steps.log_mel_spectrogram(8000, 400, 160, log_offset=-1), "log_offset is -1"),
        (X, steps.log_mel_spectrogram(8000, 400, 160, log_floor=np.nan), "log_floor is nan"),
        (X, steps.log_mel_spectrogram(8000, 400, 160, log="log2"), "ln, log10"),
        (X, steps.log_mel_spectrogram(8000, 9, 4, pad_end=True, center=True), "center and pad_end"),
        (X, with_filters([0, 1], [1]), "mel_spans has 2 values"),
        (X, with_filters([0, 1, 2, 2], [1, 1, 1]), "band 1 2 bins from bin 2; the spectrum has 3"),
        (X, with_filters([0, 1, -1, 1], [1, 1]), "from bin -1"),
        (X, with_filters([0, 2, 1, -1], [1]), "-1 bins"),
        (X, with_filters([0, 1, 1, 2], [1, 1]), "mel_weights has 2 values; mel_spans needs 3"),
        (X, with_filters([0, 1, 1, 1], [1, np.nan]), "a mel weight is nan"),
        (X, with_filters([0, 1, 1, 1], [1, -1]), "a mel weight is -1"),
        (X, with_filters([0, 1, 1, 1], [1, 1], mel_norm="slaney"), "your own mel filters"),
        (Z, steps.spectral_gradient(steps.rfft(), [8]), r"must end in \[5\]"),
    ],
)
def test_bad_input(cpu_client, inputs, step, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.apply(inputs, step)


def test_without_the_library_everything_else_works(device):
    if device == "cpu":
        pytest.skip("the CPU's FFTs are built in")
    with (
        Daemon(device=device, env={"OPWELL_FFT_LIBRARY": "libmissing.so"}) as daemon,
        opwell.Client(daemon.address) as client,
    ):
        with pytest.raises(opwell.FailedPreconditionError, match=r"it tried libmissing\.so"):
            signal.fft(Z, client=client)
        lines = cli("ops", address=daemon.address).stdout.splitlines()
        unavailable = {line.split()[0] for line in lines if "(unavailable)" in line}
        assert {"fft", "stft", "dct_gradient"} <= unavailable
        assert not {"rotate", "log_mel_spectrogram"} & unavailable
        assert signal.log_mel_spectrogram(X, 16000, 400, 160, client=client).shape == (2, 1, 80)
