"""The cases of the warps, flows and splines, and of their gradients."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.sweep import batches
from bench.sweep.batches import HD, HD_FLOAT, TRAIN, TRAIN_FLOAT, Batch
from bench.sweep.case import CV_CUDA, Case
from opwell import steps

if TYPE_CHECKING:
    from bench.sweep.operands import Operands

_ANGLE = 0.5
_BORDERS = {
    "constant": "CONSTANT",
    "nearest": "REPLICATE",
    "reflect": "REFLECT",
    "wrap": "WRAP",
    "periodic": "WRAP",
}
_BOTH = TRAIN, TRAIN_FLOAT
_FLOATS = (*batches.of_floats(batches.DENSE), batches.TRAIN_HALF)


def _rotation(angle: float, height: int, width: int) -> Any:
    """From the input's pixels to the output's."""
    y, x, c, s = (height - 1) / 2, (width - 1) / 2, np.cos(angle), np.sin(angle)
    return np.array([[c, s, x - c * x - s * y], [-s, c, y + s * x - c * y]], np.float32)


def _keystone(height: int, width: int) -> Any:
    """From the output's pixels to the input's."""
    rows = [[1.1, 0.2, -0.1 * width], [0.05, 1.2, -0.05 * height], [0.1 / width, 0.2 / height, 1]]
    return np.array(rows, np.float32)


def _warp(o: "Operands", op: str, matrix: Any, flags: int, fill_mode: str = "constant") -> Any:
    if o.batch.mixed:
        matrices = o.tensor([matrix(*size).ravel() for size in o.batch.sizes], "float32", "NC")
    else:
        matrices = matrix(o.batch.height, o.batch.width)
    border = getattr(o.cv.Border, _BORDERS[fill_mode])
    return o.call(op, matrices, flags, border_mode=border, border_value=np.zeros(4, np.float32))


def _rotate(angle: float, interpolation: str = "bilinear", fill_mode: str = "constant") -> Case:
    plain = interpolation == "bilinear" and fill_mode == "constant"

    def flag(o: "Operands") -> Any:
        return o.cv.Interp.LINEAR if interpolation == "bilinear" else o.cv.Interp.NEAREST

    def warp_affine(o: "Operands") -> Any:
        return _warp(o, "warp_affine", functools.partial(_rotation, angle), flag(o), fill_mode)

    def rotate(o: "Operands") -> Any:
        if o.batch.mixed or fill_mode != "constant":
            return None
        shift = _rotation(angle, o.batch.height, o.batch.width)[:, 2]
        return o.call("rotate", np.degrees(angle), tuple(shift.tolist()), flag(o))

    def npp(o: "Operands") -> Any:
        # At steep angles, its pixels are not the rotated image's.
        if not (plain and o.is_rgb8 and angle < 1):
            return None
        matrix = _rotation(angle, o.batch.height, o.batch.width).astype(np.float64)
        return o.npp.warp_affine_batch(o.source, o.out, o.torch.from_numpy(matrix).cuda())

    def grid_sample(o: "Operands") -> Any:
        """The grid is given, so making it is not timed."""
        if not plain or o.batch.mixed or o.batch.dtype == "uint8":
            return None
        c, s, ratio = np.cos(angle), np.sin(angle), o.batch.height / o.batch.width
        theta = o.torch.tensor([[c, -s * ratio, 0], [s / ratio, c, 0]]).float().cuda()
        source, functional = o.source.permute(0, 3, 1, 2), o.torch.nn.functional
        grid = functional.affine_grid(theta.expand(len(source), 2, 3), source.shape, False)
        grid = grid.to(source.dtype)
        return lambda: functional.grid_sample(source, grid, align_corners=False).permute(0, 2, 3, 1)

    return Case(
        f"rotate, {interpolation}",
        lambda _: steps.rotate(angle, interpolation, fill_mode),
        {CV_CUDA: warp_affine, f"{CV_CUDA} rotate": rotate, "NPP": npp, "torch": grid_sample},
        # NPP has pixels that are far from a true sample, and a float16 grid is coarse.
        tolerance=8,
    )


def _perspective(o: "Operands") -> Any:
    flags = int(o.cv.Interp.LINEAR) | int(o.cv.Interp.WARP_INVERSE_MAP)
    return _warp(o, "warp_perspective", _keystone, flags)


def _keystones(batch: Batch) -> Any:
    return np.array([_keystone(*size).ravel()[:8] for size in batch.sizes])


def _offsets(batch: Batch) -> Any:
    """A smooth flow of up to eight pixels, as (y, x), with a copy for each image."""
    y, x = np.mgrid[: batch.height, : batch.width].astype(np.float32)
    return np.stack([8 * np.sin(x / 23 + y / 41), 8 * np.cos(y / 19 - x / 37)], -1)


def _flow(batch: Batch) -> Any:
    return np.tile(_offsets(batch), (batch.count, 1, 1, 1))


def _points(batch: Batch) -> Any:
    """The same flow as the (x, y) to sample."""
    grid = np.moveaxis(np.mgrid[: batch.height, : batch.width], 0, -1).astype(np.float32)
    return np.tile((grid - _offsets(batch))[..., ::-1], (batch.count, 1, 1, 1))


def _remap(border: str, o: "Operands") -> Any:
    points = o.tensor(_points(o.batch), "float32", "NHWC")
    modes = o.cv.Interp.LINEAR, o.cv.Interp.NEAREST, o.cv.Remap.ABSOLUTE
    return o.call("remap", points, *modes, True, getattr(o.cv.Border, border))


def _with_flow(batch: Batch, source: int, result: int) -> float:
    return source + batch.count * batch.height * batch.width * 8


def _spline(points: int, batch: Batch) -> Any:
    random = np.random.default_rng(0)
    start = random.random((batch.count, points, 2), np.float32) * (batch.height, batch.width)
    moved = start + random.normal(0, 2, start.shape)
    return steps.sparse_image_warp(start.astype(np.float32), moved.astype(np.float32))


def _gradients() -> Iterator[Case]:
    def ones(batch: Batch) -> Any:
        return np.ones((batch.count, batch.height, batch.width, batch.channels), batch.dtype)

    makers: dict[str, Any] = {
        "rotate_gradient": lambda _: steps.rotate_gradient(_ANGLE, "bilinear"),
        "rotate_angle_gradient": lambda b: steps.rotate_angle_gradient(ones(b), _ANGLE, "bilinear"),
        "dense_image_warp_gradient": lambda b: steps.dense_image_warp_gradient(_flow(b)),
        "dense_image_warp_flow_gradient": (
            lambda b: steps.dense_image_warp_flow_gradient(ones(b), _flow(b))
        ),
        "gaussian_filter2d_gradient 7x7": lambda _: steps.gaussian_filter2d_gradient(7, 1.5),
        "gaussian_filter2d_gradient 23x23": lambda _: steps.gaussian_filter2d_gradient(23, 3),
        "median_filter2d_gradient 3x3": lambda b: steps.median_filter2d_gradient(ones(b), 3),
    }
    some = TRAIN_FLOAT, HD_FLOAT, batches.TRAIN_HALF, replace(TRAIN_FLOAT, channels=1)
    for name, make in makers.items():
        yield Case(name, make, batches=some, target=None, unordered=True)


def cases() -> Iterator[Case]:
    yield replace(_rotate(_ANGLE), target={"uint8": 2.5, "float32": 1.5})
    yield _rotate(_ANGLE, "nearest")
    for degrees in (5, 45, 80, 90, 135):
        case = _rotate(np.radians(degrees))
        yield replace(case, name=f"{case.name}, {degrees}°", batches=(*_BOTH, HD), target=None)
    for fill_mode in ("nearest", "reflect", "wrap", "periodic"):
        case = _rotate(_ANGLE, fill_mode=fill_mode)
        yield replace(case, name=f"{case.name}, fill {fill_mode}", batches=_BOTH, target=None)
    yield Case(
        "transform, projective",
        lambda batch: steps.transform(_keystones(batch), "bilinear"),
        {CV_CUDA: _perspective},
    )
    for interpolation in ("nearest", "bilinear"):
        step = steps.affine(-np.degrees(_ANGLE), interpolation=interpolation)
        yield replace(
            _rotate(_ANGLE, interpolation),
            name=f"affine, {interpolation}",
            steps=lambda _, step=step: step,  # type: ignore[misc]
        )
    yield Case(
        "perspective",
        lambda _: steps.perspective([20, 10, 5, 25, 15, 10, 5, 30]),
        {CV_CUDA: _perspective},
        (*_BOTH, HD),
        # The peer's corners move by about as much, but not to the same places.
        tolerance=None,
    )
    yield Case(
        "dense_image_warp",
        lambda batch: steps.dense_image_warp(_flow(batch)),
        {CV_CUDA: functools.partial(_remap, "REPLICATE")},
        _FLOATS,
        reads=_with_flow,
    )
    yield Case(
        "resampler",
        lambda batch: steps.resampler(_points(batch)),
        {CV_CUDA: functools.partial(_remap, "CONSTANT")},
        (TRAIN_FLOAT, HD_FLOAT),
        reads=_with_flow,
    )
    yield Case("elastic", lambda batch: steps.elastic(np.arange(batch.count)), {}, (*_BOTH, HD))
    for points in (4, 16, 64):
        name = f"sparse_image_warp, {points} points"
        yield Case(name, functools.partial(_spline, points), {}, (TRAIN_FLOAT, HD_FLOAT), None)
    yield from _gradients()
