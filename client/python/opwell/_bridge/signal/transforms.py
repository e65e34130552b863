"""Fourier and cosine transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opwell import steps
from opwell._arrays import Array
from opwell._bridge.arguments import gather, known, spec_of, to_tensor
from opwell._bridge.calls import run
from opwell._bridge.framework import Framework, Shape, ShapeError, Spec, Tensor, TensorLike
from opwell._bridge.ops import Op, Rule
from opwell._errors import InvalidArgumentError
from opwell._request import Step
from opwell.signal._rows import on_rows, real_dtype

Sizes = tuple[int | None, ...]


def linear_op(
    build: Callable[..., Step], rank: int, out_rank: int | None = None, **nonlinear: Rule
) -> Op:
    """Of `input`. The other arguments are `build`'s."""

    def forward(input: Array, **options: Any) -> Array:
        return on_rows(np.asarray(input), rank, build(**options))

    def adjoint(g: Array, a: Any) -> Array:
        options = {name: value for name, value in vars(a).items() if name != "input"}
        step = steps.spectral_gradient(build(**options), a.input.shape[-rank:])
        return on_rows(g, out_rank or rank, step)

    forward.__name__ = build.__name__
    return Op(forward, {"input": adjoint}, nonlinear)


def real_input(fw: Framework, value: TensorLike, name: str) -> Tensor:
    tensor = to_tensor(fw, value, name)
    dtype = spec_of(fw, tensor).dtype
    return tensor if real_dtype(dtype, name) == dtype else fw.cast(tensor, np.float32)


def complex_input(fw: Framework, value: TensorLike, name: str) -> Tensor:
    tensor = to_tensor(fw, value, name)
    if (dtype := spec_of(fw, tensor).dtype).kind != "c":
        raise ShapeError(f"{name} is {dtype}; it must be complex64 or complex128")
    return tensor


def other_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Complex for real, and real for complex."""
    return np.finfo(dtype).dtype if dtype.kind == "c" else np.result_type(dtype, np.complex64)


def reshaped(shape: Shape, rank: int, row: Callable[[Sizes], Sizes]) -> Shape:
    """With its innermost `rank` sizes replaced."""
    if shape is None:
        return None
    if len(shape) < rank:
        raise ShapeError(f"the input has shape {list(shape)}; its rank must be at least {rank}")
    return (*shape[:-rank], *row(shape[-rank:]))


def _complex_transform(build: Callable[..., Step], axes: int) -> Callable[..., Tensor]:
    op = linear_op(build, axes)

    def transform(fw: Framework, input: TensorLike, name: str | None = None) -> Tensor:
        input = complex_input(fw, input, "input")
        dtype, shape = spec_of(fw, input)
        return run(fw, op, Spec(dtype, reshaped(shape, axes, tuple)), input=input, axes=axes)

    return _named(transform, build, axes)


def _real_transform(build: Callable[..., Step], axes: int) -> Callable[..., Tensor]:
    op, inverse = linear_op(build, axes), build is steps.irfft

    def transform(
        fw: Framework,
        input_tensor: TensorLike,
        fft_length: TensorLike | None = None,
        name: str | None = None,
    ) -> Tensor:
        input = (complex_input if inverse else real_input)(fw, input_tensor, "input_tensor")
        fft_length = gather(fw, fft_length)

        def row(sizes: Sizes) -> Sizes:
            if fft_length is not None:
                sizes = _given_lengths(fw, fft_length, axes)
            elif inverse and sizes[-1] is not None:
                sizes = (*sizes[:-1], max(2 * (sizes[-1] - 1), 0))
            return sizes if inverse or sizes[-1] is None else (*sizes[:-1], sizes[-1] // 2 + 1)

        dtype, shape = spec_of(fw, input)
        spec = Spec(other_dtype(dtype), reshaped(shape, axes, row))
        return run(fw, op, spec, input=input, axes=axes, fft_length=fft_length)

    return _named(transform, build, axes)


def _given_lengths(fw: Framework, fft_length: TensorLike, axes: int) -> Sizes:
    if fw.is_tensor(fft_length):
        sizes = fw.as_shape(fft_length) or (None,) * axes
    else:
        lengths: Any = steps.rfft(axes, fft_length).attrs["fft_length"]
        sizes = tuple(lengths)
    if len(sizes) != axes or any(size is not None and size < 1 for size in sizes):
        raise ShapeError(f"fft_length is {list(sizes)}; it must be {axes} sizes of 1 or more")
    return sizes


def _named(
    function: Callable[..., Tensor], build: Callable[..., Step], axes: int
) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = build.__name__ + ("", "2d", "3d")[axes - 1]
    function.__doc__ = f"`opwell.signal.{function.__name__}` on tensors, with its gradient."
    return function


fft, fft2d, fft3d = (_complex_transform(steps.fft, axes) for axes in (1, 2, 3))
ifft, ifft2d, ifft3d = (_complex_transform(steps.ifft, axes) for axes in (1, 2, 3))
rfft, rfft2d, rfft3d = (_real_transform(steps.rfft, axes) for axes in (1, 2, 3))
irfft, irfft2d, irfft3d = (_real_transform(steps.irfft, axes) for axes in (1, 2, 3))


def _cosine_transform(build: Callable[..., Step]) -> Callable[..., Tensor]:
    op = linear_op(build, 1)

    def transform(
        fw: Framework,
        input: TensorLike,
        type: int = 2,
        n: TensorLike | None = None,
        axis: int = -1,
        norm: str | None = None,
        name: str | None = None,
    ) -> Tensor:
        if axis != -1:
            raise NotImplementedError(f"axis is {axis}; it must be -1")
        if type not in (1, 2, 3, 4) or norm not in (None, "ortho") or (type == 1 and norm):
            raise InvalidArgumentError(
                f"type is {type} and norm is {norm!r}; the types are 1 to 4, and those from 2 may "
                "have the norm 'ortho'"
            )

        def row(sizes: Sizes) -> Sizes:
            length, least = sizes[0] if n is None else known(fw, n), 2 if type == 1 else 1
            if length is not None and length < least:
                raise InvalidArgumentError(f"the length is {length}; it must be at least {least}")
            return (length,)

        input = real_input(fw, input, "input")
        dtype, shape = spec_of(fw, input)
        spec = Spec(dtype, reshaped(shape, 1, row))
        return run(fw, op, spec, input=input, type=type, n=n, norm=norm)

    return _named(transform, build, 1)


dct, idct = _cosine_transform(steps.dct), _cosine_transform(steps.idct)
_MFCCS = linear_op(steps.mfccs_from_log_mel_spectrograms, 1)


def mfccs_from_log_mel_spectrograms(
    fw: Framework, log_mel_spectrograms: TensorLike, name: str | None = None
) -> Tensor:
    """All n cepstral coefficients: the type 2 `dct` over `sqrt(2 * n)`."""
    features = real_input(fw, log_mel_spectrograms, "log_mel_spectrograms")
    if (shape := fw.shape(features)) is not None and shape[-1:] in ((), (0,)):
        raise InvalidArgumentError(f"log_mel_spectrograms has shape {list(shape)}, and no mel bins")
    return run(fw, _MFCCS, spec_of(fw, features), input=features)
