"""The cases of resizing, cropping, flipping, padding and converting."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.sweep import batches
from bench.sweep.batches import DENSE, EVERY, HD, PHOTOS, TRAIN, TRAIN_FLOAT, Batch
from bench.sweep.case import CV_CUDA, Case, Peer
from opwell import steps

if TYPE_CHECKING:
    from bench.sweep.operands import Operands

_FILTERS = {"nearest": ("NEAREST", 1), "bilinear": ("LINEAR", 4), "bicubic": ("CUBIC", 16)}
_BORDERS = {"constant": "CONSTANT", "edge": "REPLICATE", "reflect": "REFLECT101"}
_MEAN, _STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def _resize(size: Any, method: str, antialias: bool, convention: str = "tensorflow") -> Case:
    """`size` is the result's, or a factor of the batch's."""
    flag, taps = _FILTERS[method]

    def step(batch: Batch) -> Any:
        to = size
        if isinstance(size, float):
            to = int(batch.height * size), int(batch.width * size)
        return steps.resize(to, method, False, antialias, batch.dtype, convention)

    def plain(o: "Operands") -> Any:
        interpolation = getattr(o.cv.Interp, flag)
        if antialias:
            return o.call("hq_resize", antialias=True, interpolation=interpolation)
        return o.call("resize", interpolation)

    def like_torchvision(o: "Operands") -> Any:
        return o.call("tvresize", getattr(o.cv.Interp, flag), True) if antialias else None

    name = f"resize {f'by {size}' if isinstance(size, float) else 'to {}x{}'.format(*size)}, "
    name += "antialiased " * antialias + method
    return Case(
        name + ", torchvision's pixels" * (convention == "torchvision"),
        step,
        {CV_CUDA: plain, f"{CV_CUDA} tvresize": like_torchvision},
        # Without antialiasing, the libraries' nearest and bicubic filters are not the same ones.
        tolerance=1 if antialias or method == "bilinear" else None,
        reads=lambda _, source, result: source if antialias else min(source, taps * result),
    )


def _resizes() -> Iterator[Case]:
    usual = [("bilinear", False), ("bilinear", True), ("bicubic", True)]
    for options in [*usual, ("bilinear", True, "torchvision")]:
        yield replace(_resize((224, 224), *options), batches=(PHOTOS, HD))  # type: ignore[arg-type]
        yield replace(_resize((360, 640), *options), batches=(HD,))  # type: ignore[arg-type]
        yield replace(_resize(0.6, *options), target=None)  # type: ignore[arg-type]
    for method in _FILTERS:
        yield replace(_resize(1.7, method, False), batches=(TRAIN, TRAIN_FLOAT), target=None)
    for method in ("nearest", "bicubic"):
        yield replace(_resize(0.6, method, False), batches=(TRAIN, TRAIN_FLOAT, HD), target=None)


def _flip(code: int) -> Peer:
    return lambda o: o.call("flip", o.each(code, "int32") if o.batch.mixed else code)


def _pad(mode: str) -> Case:
    def cv_cuda(o: "Operands") -> Any:
        offset: Any = 16
        if o.batch.mixed:
            offset = o.tensor(np.full((1, 1, o.batch.count, 1), 16), "int32", "NHWC")
        border = getattr(o.cv.Border, _BORDERS[mode])
        return o.call("copymakeborder", border, [0.0] * o.batch.channels, top=offset, left=offset)

    return Case(f"pad, {mode}", lambda _: steps.pad(16, 0, mode), {CV_CUDA: cv_cuda}, tolerance=0)


def _box(batch: Batch) -> tuple[int, int, int, int]:
    return 3, 5, batch.height * 3 // 4, batch.width * 3 // 4


def _crop(o: "Operands") -> Any:
    top, left, height, width = _box(o.batch)
    return o.call("customcrop", o.cv.RectI(left, top, width, height))


def _reformat(o: "Operands") -> Any:
    planes = o.cv.as_tensor(o.out, "NCHW")
    return lambda: o.cv.reformat_into(planes, o.src)


def _normalize(o: "Operands") -> Any:
    return o.call("normalize", _MEAN, _STD, o.cv.NormalizeFlags.SCALE_IS_STDDEV)


def cases() -> Iterator[Case]:
    yield from _resizes()
    yield Case("flip", lambda _: steps.flip(), {CV_CUDA: _flip(1)}, tolerance=0)
    yield Case("flip upside down", lambda _: steps.flip(0, 1), {CV_CUDA: _flip(0)}, (TRAIN, HD))
    yield _pad("constant")
    for mode in ("edge", "reflect"):
        yield replace(_pad(mode), batches=(TRAIN, TRAIN_FLOAT, HD))
    yield Case(
        "crop",
        lambda batch: steps.crop(_box(batch)),
        {CV_CUDA: _crop},
        DENSE,
        tolerance=0,
        reads=lambda batch, source, result: result,
    )
    yield Case("channels_first", lambda _: steps.channels_first(), {CV_CUDA: _reformat}, DENSE)
    yield Case(
        "to_dtype float32",
        lambda _: steps.to_dtype("float32", True),
        {CV_CUDA: lambda o: None if o.batch.mixed else o.call("convertto", 1 / 255, 0)},
        batches.of_bytes(EVERY),
    )
    yield Case(
        "normalize",
        lambda _: steps.normalize(_MEAN, _STD),
        {CV_CUDA: _normalize},
        (TRAIN_FLOAT, batches.HD_FLOAT),
    )
