"""The cases of the filters."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bench.sweep import batches
from bench.sweep.batches import FEW, HD, TRAIN, TRAIN_FLOAT
from bench.sweep.case import CV_CUDA, Case
from opwell import steps

if TYPE_CHECKING:
    from bench.sweep.operands import Operands

_SIDES = (3, 5, 7, 9, 11, 15, 23, 31, 45, 63)
_BORDERS = {"reflect": "REFLECT101", "symmetric": "REFLECT", "constant": "CONSTANT"}


def _gaussian(side: int, padding: str = "reflect") -> Case:
    window, sigma = (side, side), max(1.5, side / 8)

    def cv_cuda(o: "Operands") -> Any:
        border = getattr(o.cv.Border, _BORDERS[padding])
        if o.batch.mixed:
            sigmas = o.each((sigma, sigma), "float64")
            return o.call("gaussian", window, o.each(window, "int32"), sigmas, border)
        return o.call("gaussian", window, (sigma, sigma), border)

    def npp(o: "Operands") -> Any:
        return o.npp.gaussian_7x7(o.source, o.out) if o.is_rgb8 and side == 7 else None

    return Case(
        f"Gaussian {side}x{side}",
        lambda _: steps.gaussian_filter2d(side, sigma, padding),
        {CV_CUDA: cv_cuda, "NPP": npp},
        # NPP's weights are its own.
        tolerance=3 if side == 7 else 1,
    )


def _mean(side: int) -> Case:
    window = side, side

    def cv_cuda(o: "Operands") -> Any:
        border = o.cv.Border.REFLECT101
        if o.batch.mixed:
            sizes, anchors = o.each(window, "int32"), o.each((-1, -1), "int32")
            return o.call("averageblur", window, sizes, anchors, border)
        return o.call("averageblur", window, (-1, -1), border)

    def npp(o: "Operands") -> Any:
        return o.npp.mean(o.source, o.out, side) if o.is_rgb8 and side == 5 else None

    return Case(
        f"mean {side}x{side}", lambda _: steps.mean_filter2d(side), {CV_CUDA: cv_cuda, "NPP": npp}
    )


def _median(side: int) -> Case:
    window = side, side

    def cv_cuda(o: "Operands") -> Any:
        return o.call("median_blur", o.each(window, "int32") if o.batch.mixed else window)

    def npp(o: "Operands") -> Any:
        return o.npp.median(o.source, o.out, side) if o.is_rgb8 and side <= 5 else None

    return Case(
        f"median {side}x{side}",
        lambda _: steps.median_filter2d(side),
        {CV_CUDA: cv_cuda, "NPP": npp},
        tolerance=0,
    )


def _morphology(side: int, op: str = "dilate") -> Case:
    def cv_cuda(o: "Operands") -> Any:
        pairs: list[Any] = [(side, side), (-1, -1)]
        if o.batch.mixed:
            pairs = [o.each(pair, "int32") for pair in pairs]
        kind = getattr(o.cv.MorphologyType, op.upper())
        return o.call("morphology", kind, *pairs, border=o.cv.Border.REPLICATE)

    return Case(
        f"{op} {side}x{side}", lambda _: getattr(steps, op)(side), {CV_CUDA: cv_cuda}, tolerance=0
    )


def _blur(side: int) -> Case:
    """torchvision's Gaussian."""
    return replace(
        _gaussian(side),
        name=f"gaussian_blur {side}x{side}",
        steps=lambda _: steps.gaussian_blur(side, max(1.5, side / 8)),
    )


def _and_normalize(case: Case) -> Case:
    """Opwell fuses the two steps, and CV-CUDA runs two kernels."""

    def cv_cuda(o: "Operands") -> Any:
        floats = o.dst
        o.dst = o.cv.as_tensor(o.torch.empty_like(o.source), "NHWC")
        first = case.peers[CV_CUDA](o)
        return lambda: (first and first(), o.cv.convertto_into(floats, o.dst, 1 / 255, 0))

    return Case(
        f"{case.name} and normalize",
        lambda batch: [case.steps(batch), steps.normalize(scale=1 / 255)],  # type: ignore[list-item]
        {CV_CUDA: cv_cuda},
        (TRAIN,),
    )


def _curve(name: str, make: Callable[[int], Case], usual: tuple[int, ...]) -> Iterator[Case]:
    """The `usual` sides run on every batch, and the others on the training batches."""
    for side in _SIDES:
        case = replace(make(side), curve=(name, side))
        if side in usual:
            yield case
        elif name == "median" and side > 9:
            # The peer takes seconds for a whole batch.
            yield replace(case, batches=(FEW, replace(FEW, dtype="float32")), target=None)
        else:
            yield replace(case, batches=(TRAIN, TRAIN_FLOAT), target=None)


def cases() -> Iterator[Case]:
    yield from _curve("Gaussian", _gaussian, (7, 23))
    yield from _curve("mean", _mean, (5, 31))
    yield from _curve("median", _median, (3, 5, 9))
    yield from _curve("dilate", _morphology, (3, 31))
    yield replace(_morphology(3, "erode"), batches=(TRAIN, HD))
    for padding in ("symmetric", "constant"):
        case = _gaussian(23, padding)
        yield replace(case, name=f"{case.name}, {padding}", batches=(TRAIN,), target=None)
    for side in (9, 23):
        yield replace(_blur(side), batches=(TRAIN, HD, batches.MIXED))
        yield _and_normalize(_blur(side))
    for side in (3, 5):
        yield _and_normalize(_median(side))
