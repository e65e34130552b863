"""Windows and the mel matrix, which need no daemon."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opwell import signal
from opwell._arrays import Array
from opwell._bridge.arguments import gather, known, to_tensor
from opwell._bridge.calls import evaluate
from opwell._bridge.framework import Framework, Spec, Tensor, TensorLike
from opwell._errors import InvalidArgumentError
from opwell.signal._weights import WindowFn, positive


def hann_window(
    fw: Framework,
    window_length: TensorLike,
    periodic: bool = True,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """As in TensorFlow, one of an odd length is symmetric even if `periodic`."""
    return _table(fw, signal.hann_window, dtype, [window_length], periodic)


def hamming_window(
    fw: Framework,
    window_length: TensorLike,
    periodic: bool = True,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """As in TensorFlow, one of an odd length is symmetric even if `periodic`."""
    return _table(fw, signal.hamming_window, dtype, [window_length], periodic)


def linear_to_mel_weight_matrix(
    fw: Framework,
    num_mel_bins: TensorLike = 20,
    num_spectrogram_bins: TensorLike = 129,
    sample_rate: TensorLike = 8000,
    lower_edge_hertz: TensorLike = 125.0,
    upper_edge_hertz: TensorLike = 3800.0,
    dtype: Any = "float32",
    name: str | None = None,
) -> Tensor:
    """`[spectrogram bins, mel bins]`: triangles with a peak of 1, evenly spaced in mel."""

    def matrix(bins: int, bands: int, *hertz: float, dtype: Any) -> Array:
        rate, lower, upper = hertz
        return signal.linear_to_mel_weight_matrix(bands, bins, rate, lower, upper, dtype)

    sizes = [num_spectrogram_bins, num_mel_bins]
    return _table(fw, matrix, dtype, sizes, sample_rate, lower_edge_hertz, upper_edge_hertz)


def inverse_stft_window_fn(
    fw: Framework,
    frame_step: TensorLike,
    forward_window_fn: WindowFn = signal.hann_window,
    name: str | None = None,
) -> WindowFn:
    """The `window_fn` with which `inverse_stft` undoes `stft`, away from the ends."""

    def inverse_window(frame_length: TensorLike, dtype: Any) -> Tensor:
        if forward_window_fn is signal.hann_window:
            return _table(fw, _inverse_hann, dtype, [frame_length], frame_step)
        # In the framework's own arithmetic, since this window may be learnt.
        length, step = known(fw, frame_length), known(fw, frame_step)
        if length is None or step is None:
            raise InvalidArgumentError("frame_length and frame_step must be known in the trace")
        overlaps = -(-int(length) // positive(step, "frame_step"))
        window = to_tensor(fw, forward_window_fn(frame_length, dtype=dtype), "the window")
        padding = fw.xp.zeros([overlaps * step - length], dtype=window.dtype)
        squares = fw.xp.reshape(fw.xp.concat([window * window, padding], 0), [overlaps, step])
        return window / fw.xp.tile(fw.xp.einsum("ij->j", squares), [overlaps])[:length]

    return inverse_window


def _inverse_hann(frame_length: int, frame_step: int, dtype: Any) -> Array:
    return np.asarray(signal.inverse_stft_window_fn(frame_step)(frame_length, dtype))


def _table(
    fw: Framework,
    function: Callable[..., Array],
    dtype: Any,
    sizes: list[TensorLike],
    *others: TensorLike,
) -> Tensor:
    """`function(*sizes, *others, dtype=dtype)`: a constant, unless a trace lacks an argument."""
    dtype = np.dtype(fw.numpy_dtype(dtype))
    values = [known(fw, value) for value in (*sizes, *others)]
    if all(value is not None for value in values):
        return fw.tensor(function(*values, dtype=dtype))
    arguments = {str(i): gather(fw, value) for i, value in enumerate((*sizes, *others))}

    def later(**given: Any) -> Array:
        return function(*(given[name] for name in arguments), dtype=dtype)

    return evaluate(fw, later, arguments, Spec(dtype, tuple(values[: len(sizes)])))[0]
