"""torchvision's colour ops against CV-CUDA's versions of them, and mixing against PyTorch."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cvcuda
import numpy as np
import torch
from torchvision.transforms.v2 import functional as vision

from bench.kernels import WORKLOADS, Timer, kernel_timer, require
from bench.report import Row
from bench.timing import gpu_microseconds
from opwell import steps

# Each op's name in Opwell and torchvision, CV-CUDA's function, and the arguments of all three.
_ADJUSTMENTS: list[tuple[str, Callable[..., Any], tuple[float, ...]]] = [
    ("adjust_contrast", cvcuda.adjust_contrast_into, (1.4,)),
    ("adjust_saturation", cvcuda.adjust_saturation_into, (1.4,)),
    ("adjust_hue", cvcuda.adjust_hue_into, (0.1,)),
    ("adjust_sharpness", cvcuda.adjust_sharpness_into, (1.4,)),
    ("adjust_gamma", cvcuda.gamma_contrast_into, (2.2,)),
    ("autocontrast", cvcuda.autocontrast_into, ()),
    ("posterize", cvcuda.posterize_into, (4,)),
    ("solarize", cvcuda.solarize_into, (128.0,)),
]
_JITTER = [
    ("adjust_brightness", 1.2),
    ("adjust_contrast", 1.4),
    ("adjust_saturation", 1.4),
    ("adjust_hue", 0.1),
]


def _color_rows(timed: Timer, name: str, images: Any) -> Iterator[Row]:
    buffers = [torch.from_numpy(images).cuda() for _ in range(3)]
    source, out, between = (cvcuda.as_tensor(each, "NHWC") for each in buffers)
    last = torch.from_numpy(images[-1]).permute(2, 0, 1)

    def row(op: str, step: Any, expected: Any, enqueue: Callable[[], object]) -> Row:
        result, ours = timed(images, step)
        if expected is not None:
            error = np.abs(result[-1].astype(int) - expected.permute(1, 2, 0).numpy())
            # One level in an early step of the jitter can grow in the later ones.
            require(bool(error.max() <= 1 or (op == "color_jitter" and error.mean() < 0.01)), op)
        peer = gpu_microseconds(enqueue)
        return Row(f"{op}, uint8, {name}", ours, "CV-CUDA", peer, "µs", peer / ours)

    for op, function, args in _ADJUSTMENTS:
        enqueue = functools.partial(function, out, source, *args)
        yield row(op, getattr(steps, op)(*args), getattr(vision, op)(last, *args), enqueue)

    enqueue = functools.partial(cvcuda.histogrameq_into, out, source)
    yield row("equalize_histogram", steps.equalize_histogram(), vision.equalize(last), enqueue)

    def jitter() -> None:
        cvcuda.brightness_contrast_into(between, source, 1.2, 1.0, 0.0, 0.0)
        cvcuda.adjust_contrast_into(out, between, 1.4)
        cvcuda.adjust_saturation_into(between, out, 1.4)
        cvcuda.adjust_hue_into(out, between, 0.1)

    jittered = last
    for op, amount in _JITTER:
        jittered = getattr(vision, op)(jittered, amount)
    yield row("color_jitter", steps.color_jitter(*(x for _, x in _JITTER)), jittered, jitter)

    for side in (9, 23):
        enqueue = functools.partial(
            cvcuda.gaussian_into, out, source, (side, side), (2.0, 2.0), cvcuda.Border.REFLECT101
        )
        blurred = vision.gaussian_blur(last, [side, side], [2.0, 2.0])
        yield row(f"gaussian_blur {side}x{side}", steps.gaussian_blur(side, 2), blurred, enqueue)

    # The generators differ, so there are no values to compare.
    enqueue = functools.partial(cvcuda.gaussiannoise_into, out, source, 0.0, 25.5, True, seed=0)
    yield row("gaussian_noise", steps.gaussian_noise(np.arange(len(images))), None, enqueue)


def _mixing_rows(timed: Timer, name: str, images: Any) -> Iterator[Row]:
    """On normalized, channels-first images, where a recipe has these steps."""
    planes = np.ascontiguousarray(np.moveaxis(images, 3, 1), np.float16) / 255
    partners = np.roll(planes, 1, 0)
    own, other = torch.from_numpy(planes).cuda(), torch.from_numpy(partners).cuda()
    top, left, height, width = box = (17, 33, 120, 150)
    inside = np.s_[..., top : top + height, left : left + width]

    def pasted(value: Any) -> Any:
        result = own.clone()
        result[inside] = value
        return result

    cases: list[tuple[Any, Callable[[], Any]]] = [
        (steps.mixup(partners, 0.3), lambda: torch.lerp(other, own, 0.3)),
        (steps.cutmix(partners, box, channels_first=True), lambda: pasted(other[inside])),
        (steps.erase(box, channels_first=True), lambda: pasted(0)),
    ]
    for step, compute in cases:
        result, ours = timed(planes, step)
        require(np.allclose(result[-1], compute()[-1].cpu().numpy(), 0, 2e-3), step.op)
        peer = gpu_microseconds(compute)
        yield Row(f"{step.op}, float16, {name}", ours, "PyTorch", peer, "µs", peer / ours)


def measure(programs: Path) -> Iterator[Row]:
    with kernel_timer(programs) as timed:
        for name, shape in WORKLOADS.items():
            images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
            yield from _color_rows(timed, name, images)
            yield from _mixing_rows(timed, name, images)
