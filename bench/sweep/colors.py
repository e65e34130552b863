"""The cases of the colour ops, and of erasing and mixing."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.sweep import batches
from bench.sweep.batches import ADJUSTABLE, ADJUSTABLE_RGB, RGB, Batch, of_bytes
from bench.sweep.case import CV_CUDA, Case, Peer
from opwell import steps

if TYPE_CHECKING:
    from bench.sweep.operands import Operands

_TOP, _LEFT, _HEIGHT, _WIDTH = _BOX = 17, 33, 120, 150
_INSIDE = np.s_[:, _TOP : _TOP + _HEIGHT, _LEFT : _LEFT + _WIDTH]
_MIXED_UP = batches.TRAIN, batches.TRAIN_HALF, batches.TRAIN_FLOAT, batches.HD


def _same(op: str, *args: float, on: tuple[Batch, ...] = ADJUSTABLE) -> Case:
    """An op that has the same name and arguments in CV-CUDA."""
    return Case(op, lambda _: getattr(steps, op)(*args), {CV_CUDA: lambda o: o.call(op, *args)}, on)


def _color_matrix() -> Case:
    # Of about the same size as Opwell's, but the results are not compared.
    matrix = np.array([[0.9, 0.2, -0.2], [0.1, 0.7, 0.1], [-0.3, 0.4, 0.8]], np.float32)

    def cv_cuda(o: "Operands") -> Any:
        return o.call("color_twist", o.tensor(np.pad(matrix, ((0, 0), (0, 1))), "float32", "HW"))

    def npp(o: "Operands") -> Any:
        return o.npp.colour_twist(o.source, o.out, matrix) if o.is_rgb8 else None

    step = steps.adjust_hsv_in_yiq(0.5, 1.2, 0.9)
    return Case("colour matrix", lambda _: step, {CV_CUDA: cv_cuda, "NPP": npp}, RGB, 1.5, None)


def _vision(op: str, *args: float) -> Peer:
    def prepare(o: "Operands") -> Any:
        if o.batch != batches.TRAIN:
            return None
        planes = o.planes
        return lambda: getattr(o.vision, op)(planes, *args).permute(0, 2, 3, 1)

    return prepare


def _gamma(o: "Operands") -> Any:
    return o.call("gamma_contrast", o.each(2.2, "float32") if o.batch.mixed else 2.2)


def _jitter(o: "Operands") -> Any:
    between = o.like_out()

    def enqueue() -> None:
        o.cv.brightness_contrast_into(between, o.src, 1.2, 1.0, 0.0, 0.0, clamp=True)
        o.cv.adjust_contrast_into(o.dst, between, 1.4)
        o.cv.adjust_saturation_into(between, o.dst, 1.4)
        o.cv.adjust_hue_into(o.dst, between, 0.1)

    return enqueue


def _noise(o: "Operands") -> Any:
    sigma = 0.1 * o.batch.white
    if o.batch.mixed:
        return o.call("gaussiannoise", o.each(0, "float32"), o.each(sigma, "float32"), True, 0)
    return o.call("gaussiannoise", 0.0, sigma, True, seed=0)


def _erase(o: "Operands") -> Any:
    return o.call("erase", *_BOX, o.tensor(np.zeros((1, 1, 1)), o.batch.dtype, "HWC"))


def _pasted(from_partner: bool, o: "Operands") -> Any:
    value = o.source.roll(1, 0)[_INSIDE] if from_partner else 0

    def enqueue() -> None:
        o.out.copy_(o.source)
        o.out[_INSIDE] = value

    return enqueue


def _lerp(o: "Operands") -> Any:
    return functools.partial(o.torch.lerp, o.source.roll(1, 0), o.source, 0.3, out=o.out)


def _partners(batch: Batch) -> Any:
    return np.roll(batch.images(), 1, 0)


def _adjustments() -> Iterator[Case]:
    yield _same("adjust_contrast", 1.4)
    yield _same("adjust_saturation", 1.4, on=ADJUSTABLE_RGB)
    yield _same("adjust_hue", 0.1, on=ADJUSTABLE_RGB)
    yield _same("adjust_sharpness", 1.4)
    yield _same("autocontrast")
    yield _same("invert")
    yield _same("posterize", 4, on=of_bytes(ADJUSTABLE))
    peers: dict[str, Peer] = {
        "adjust_brightness": lambda o: o.call("brightness_contrast", 1.2, 1, 0, 0, clamp=True),
        "adjust_gamma": _gamma,
        "solarize": lambda o: o.call("solarize", o.batch.white / 2),
        "grayscale": lambda o: o.call("cvtcolor", o.cv.ColorConversion.RGB2GRAY),
        "permute_channels": lambda o: o.call("cvtcolor", o.cv.ColorConversion.RGB2BGR),
        "color_jitter": _jitter,
    }
    for op, make, on in [
        ("adjust_brightness", lambda _: steps.adjust_brightness(1.2), ADJUSTABLE),
        ("adjust_gamma", lambda _: steps.adjust_gamma(2.2), ADJUSTABLE),
        ("solarize", lambda batch: steps.solarize(batch.white / 2), ADJUSTABLE),
        ("grayscale", lambda _: steps.grayscale(), ADJUSTABLE_RGB),
        ("permute_channels", lambda _: steps.permute_channels([2, 1, 0]), ADJUSTABLE_RGB),
        ("color_jitter", lambda _: steps.color_jitter(1.2, 1.4, 1.4, 0.1), ADJUSTABLE_RGB),
    ]:
        yield Case(op, make, {CV_CUDA: peers[op]}, on, tolerance=2)


def cases() -> Iterator[Case]:
    yield _color_matrix()
    yield from _adjustments()
    equalizers: dict[str, Peer] = {
        CV_CUDA: lambda o: o.call("histogrameq", method=o.cv.HistogramEq.PILLOW),
        "torchvision": _vision("equalize"),
    }
    yield Case("equalize", lambda _: steps.equalize(), equalizers, of_bytes(batches.EVERY))
    yield Case(
        "equalize_histogram", lambda _: steps.equalize_histogram(), equalizers, of_bytes(ADJUSTABLE)
    )
    yield Case(
        "sharpness",
        lambda _: steps.sharpness(1.7),
        {
            CV_CUDA: lambda o: o.call("adjust_sharpness", 1.7),
            "torchvision": _vision("adjust_sharpness", 1.7),
        },
        of_bytes(batches.EVERY),
    )
    yield Case(
        "gaussian_noise",
        lambda batch: steps.gaussian_noise(np.arange(batch.count)),
        {CV_CUDA: _noise},
        tolerance=None,
    )
    yield Case(
        "jpeg_compress",
        lambda _: steps.jpeg_compress(75),
        {CV_CUDA: lambda o: o.call("jpeg_compression_distortion", 75)},
        of_bytes(ADJUSTABLE),
        # Random pixels differ from a JPEG of them by about 48. Opwell's result is libjpeg-turbo's.
        tolerance=16,
    )
    yield Case(
        "erase",
        lambda _: steps.erase(_BOX),
        {CV_CUDA: _erase, "torch": functools.partial(_pasted, False)},
        _MIXED_UP,
    )
    yield Case(
        "cutmix",
        lambda batch: steps.cutmix(_partners(batch), _BOX),
        {"torch": functools.partial(_pasted, True)},
        _MIXED_UP,
    )
    yield Case(
        "mixup",
        lambda batch: steps.mixup(_partners(batch), 0.3),
        {"torch": _lerp},
        (batches.TRAIN_HALF, batches.TRAIN_FLOAT),
        reads=lambda batch, source, result: 2 * source,
    )
