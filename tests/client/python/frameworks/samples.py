"""Calls of every function that uses the daemon."""

from dataclasses import dataclass, field

import numpy as np

from tests.support.data import noise, rng


def uniform(*shape, low=-1.0, high=1.0):
    return rng((shape, low, high)).uniform(low, high, shape)


@dataclass(frozen=True)
class Sample:
    function: str
    differentiable: dict
    """The first is the image."""
    options: dict = field(default_factory=dict)
    variant: str = ""

    def __str__(self):
        return f"{self.function} {self.variant}".strip()

    @property
    def arrays(self):
        return list(map(np.asarray, self.differentiable.values()))

    def call(self, module, *values, **options):
        """`values` take the place of `arrays`. The result is always a tuple."""
        arguments = dict(zip(self.differentiable, values or self.arrays, strict=True))
        results = getattr(module, self.function)(**arguments, **self.options | options)
        return results if isinstance(results, tuple) else (results,)


BATCH, IMAGE, GREY = uniform(2, 6, 7, 3), uniform(6, 7, 3), uniform(6, 7)
BILINEAR = {"interpolation": "bilinear"}
MATRIX = np.array([0.93, 0.21, -0.37, -0.13, 1.07, 0.41, 0.011, -0.007])
# Clear of whole numbers, where the slope jumps.
POINTS = uniform(2, 5, 2, low=0, high=5) + 0.01
COLOUR = np.array([0.5, -0.25, 2])
CONTROLS = {
    "source_control_point_locations": POINTS + uniform(2, 5, 2) / 2,
    "dest_control_point_locations": POINTS,
}

DIFFERENTIABLE = [
    Sample("transform", {"images": BATCH, "transforms": MATRIX, "fill_value": 0.5}, BILINEAR),
    Sample(
        "transform",
        {"images": IMAGE, "transforms": MATRIX[None]},
        BILINEAR | {"fill_mode": "reflect", "output_shape": (4, 9)},
        "resized",
    ),
    Sample("rotate", {"images": BATCH, "angles": [0.3, -1.1], "fill_value": 0.5}, BILINEAR),
    Sample("rotate", {"images": BATCH, "angles": 0.3}, BILINEAR, "shared"),
    Sample("rotate", {"images": GREY}, {"angles": 0.3, "fill_mode": "wrap"}, "nearest"),
    Sample("translate", {"images": BATCH, "translations": uniform(2, 2)}, BILINEAR),
    Sample("translate", {"images": GREY, "translations": [0.3, -1.6, 9]}, BILINEAR, "3 columns"),
    Sample("translate_xy", {"image": IMAGE, "replace": COLOUR}, {"translate_to": [2, -1]}),
    Sample("shear_x", {"image": IMAGE, "replace": 0.5}, {"level": 0.4}),
    Sample("shear_y", {"image": BATCH, "replace": COLOUR}, {"level": -0.4}),
    Sample(
        "mean_filter2d",
        {"image": BATCH, "constant_values": 0.5},
        {"filter_shape": (2, 5), "padding": "CONSTANT"},
    ),
    Sample("gaussian_filter2d", {"image": IMAGE}, {"filter_shape": 5, "sigma": (0.5, 2.0)}),
    Sample("median_filter2d", {"image": GREY}, {"filter_shape": (3, 2), "padding": "symmetric"}),
    Sample("dilate", {"image": BATCH}, {"filter_shape": (2, 3)}),
    Sample("erode", {"image": GREY}, {"padding": "constant", "constant_values": -0.5}),
    Sample(
        "adjust_hsv_in_yiq",
        {"image": BATCH, "delta_hue": 0.7, "scale_saturation": [0.5, 1.5], "scale_value": 1.25},
    ),
    Sample("adjust_hsv_in_yiq", {"image": uniform(2, 2, 3, 4, 3), "delta_hue": 2.0}, {}, "rank 5"),
    Sample("sharpness", {"image": BATCH, "factor": [0.25, 2.5]}, {"quantize": False}),
    Sample("sharpness", {"image": GREY}, {"factor": 0.0}, "blur"),
    Sample(
        "blend", {"image1": BATCH, "image2": uniform(7, 1), "factor": 0.25}, {"quantize": False}
    ),
    Sample(
        "cutout",
        {"images": BATCH, "constant_values": COLOUR},
        {"mask_size": (2, 4), "offset": [[1, 2], [5, 6]]},
    ),
    Sample("dense_image_warp", {"image": BATCH, "flow": 2 * uniform(2, 6, 7, 2)}),
    Sample("dense_image_warp", {"image": BATCH, "flow": uniform(2, 1, 7, 2)}, {}, "broadcast"),
    Sample("interpolate_bilinear", {"grid": BATCH, "query_points": POINTS}),
    Sample(
        "interpolate_bilinear",
        {"grid": BATCH, "query_points": POINTS[:1]},
        {"indexing": "xy"},
        "shared",
    ),
    Sample("resampler", {"data": BATCH, "warp": uniform(2, 3, 4, 2, low=-1, high=7)}),
    Sample(
        "interpolate_spline",
        {
            "train_values": uniform(2, 5, 3),
            "train_points": POINTS,
            "query_points": uniform(2, 4, 2, low=0, high=5),
        },
        {"order": 2, "regularization_weight": 0.125},
    ),
    Sample("sparse_image_warp", {"image": BATCH, **CONTROLS}, {"num_boundary_points": 1}),
    Sample(
        "sparse_image_warp",
        {"image": GREY, **{name: points[:1] for name, points in CONTROLS.items()}},
        {"interpolation_order": 3},
        "rank 2",
    ),
    Sample(
        "extract_patches",
        {"images": BATCH},
        {"sizes": [1, 2, 3, 1], "strides": [1, 2, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"},
    ),
    Sample(
        "extract_patches",
        {"images": BATCH},
        {"sizes": [1, 3, 2, 1], "strides": [1, 2, 3, 1], "rates": [1, 2, 1, 1], "padding": "VALID"},
        "valid",
    ),
]

PIXELS = noise((2, 20, 20, 3))
SAMPLES = [
    *DIFFERENTIABLE,
    Sample("rotate", {"images": PIXELS}, BILINEAR | {"angles": 0.5, "fill_value": 300}, "uint8"),
    Sample("equalize", {"image": PIXELS}, {"bins": 256}),
    Sample("sharpness", {"image": PIXELS}, {"factor": 1.5}, "uint8"),
    Sample("blend", {"image1": PIXELS, "image2": PIXELS[0]}, {"factor": 0.25}, "uint8"),
    Sample("euclidean_dist_transform", {"images": PIXELS // 64}, {"dtype": "float64"}),
    Sample("connected_components", {"images": PIXELS[..., 0] > 100}),
]

X = noise((2, 3, 4, 50), "float64") / 100
Z = X + 1j * X[::-1]
SIGNAL_CALLS = {
    **{
        name + axes: (
            lambda s, x, name=name + axes: getattr(s, name)(x),
            Z if name != "rfft" else X,
        )
        for name in ("fft", "ifft", "rfft", "irfft")
        for axes in ("", "2d", "3d")
    },
    "padded rfft": (lambda s, x: s.rfft(x, [63]), X),
    "odd irfft2d": (lambda s, x: s.irfft2d(x[..., :5], [4, 9]), Z),
    **{f"dct{t}": (lambda s, x, t=t: s.dct(x, t), X) for t in (1, 2, 3, 4)},
    **{f"idct{t}": (lambda s, x, t=t: s.idct(x, t, 60, norm="ortho"), X) for t in (2, 3, 4)},
    "stft": (lambda s, x: s.stft(x, 15, 4), X),
    "padded stft": (lambda s, x: s.stft(x, 16, 7, 20, s.hamming_window, True), X),
    "inverse_stft": (lambda s, x: s.inverse_stft(x[..., :9], 16, 4), Z),
    "round trip": (
        lambda s, x: s.inverse_stft(s.stft(x, 16, 4), 16, 4, window_fn=s.inverse_stft_window_fn(4)),
        X,
    ),
    "other round trip": (
        lambda s, x: s.inverse_stft(
            s.stft(x, 14, 4, None, s.hamming_window),
            14,
            4,
            window_fn=s.inverse_stft_window_fn(4, s.hamming_window),
        ),
        X,
    ),
    "log_mel_spectrogram": (lambda s, x: s.log_mel_spectrogram(x, 8000, 16, 4, 32, 3), X),
    "log_mel_spectrogram centred": (
        lambda s, x: s.log_mel_spectrogram(
            x, 8000, 16, 4, 32, 3, center=True, mel_scale="slaney", mel_norm="slaney", log="log10"
        ),
        X,
    ),
    "log_mel_spectrogram with a matrix": (
        lambda s, x: s.log_mel_spectrogram(x, 8000, 16, 4, mel_matrix=np.tri(9, 4)),
        X,
    ),
    "mfccs_from_log_mel_spectrograms": (lambda s, x: s.mfccs_from_log_mel_spectrograms(x), X),
}
