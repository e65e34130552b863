"""The other tests hold the CPU's best vector instructions to references; these, the rest to it."""

import itertools

import numpy as np
import pytest

import opwell
from opwell import steps
from tests.support.daemons import Daemon, StartError
from tests.support.data import noise, rng
from tests.support.schemas import DTYPES


@pytest.fixture(scope="module", params=[1, 2], ids=["second best", "third best"])
def check(request, cpu_client):
    try:
        daemon = Daemon(env={"OPWELL_TEST_VECTOR_TARGET": str(request.param)})
    except StartError as error:
        if "no such vector target" not in str(error):
            raise
        pytest.skip("this processor has too few vector targets")

    def compare(images, *chain):
        assert lesser.apply(images, *chain).tobytes() == cpu_client.apply(images, *chain).tobytes()

    with daemon, opwell.Client(daemon.address) as lesser:
        yield compare


@pytest.mark.parametrize("dtype", DTYPES["rotate"])
def test_warps(check, dtype):
    for channels, *modes in itertools.product(
        range(1, 6), ("nearest", "bilinear"), ("constant", "reflect")
    ):
        check(noise((1, 19, 37, channels), dtype), steps.rotate(0.7, *modes))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_distances(check, dtype):
    mask = np.uint8(rng("mask").randint(1500, size=(1, 70, 333, 3)) > 0)
    check(mask, steps.euclidean_dist_transform(dtype))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "float64"])
@pytest.mark.parametrize("window", [3, 5, (2, 3), (12, 9)], ids=str)
def test_filters(check, dtype, window):
    for width in (7, 30, 101):
        images = noise((1, 40, width, 3), dtype)
        check(images, steps.gaussian_filter2d(window, 2, "CONSTANT", 0.5))
        check(images, steps.median_filter2d(window))
        sides = np.broadcast_to(window, 2).tolist()
        check(images, opwell.Step("erode", {"filter_shape": sides}))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "bfloat16", "float32"])
@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
def test_pipeline_steps(check, dtype, method):
    for channels, planar in itertools.product((1, 3, 6), (False, True)):
        images = noise((1, 9, 101, channels), dtype)
        mix = [steps.adjust_hsv_in_yiq(0.5)] * (channels == 3)
        normalize = steps.normalize(
            np.arange(channels), 300, dtype="float16", channels_first=planar
        )
        check(images, steps.resize((14, 70), method, dtype=dtype), steps.flip(), *mix, normalize)


@pytest.mark.parametrize("dtype", DTYPES["color_jitter"])
def test_colour_programs(check, dtype):
    levels = noise((1, 9, 101, 3))
    images = levels if dtype == "uint8" else np.float32(levels / 255)
    planar = steps.normalize(0.4, 0.2, dtype="float16", channels_first=True)
    check(images, steps.color_jitter(1.2, 0.7, 1.5, 0.2), steps.adjust_gamma(0.8), planar)
    check(images, steps.autocontrast(), steps.equalize_histogram(), steps.adjust_sharpness(1.7))


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_the_fixed_point_resize(check, method):
    for channels, size in itertools.product(range(1, 6), ((14, 70), (5, 130))):
        resize = steps.resize(size, method, antialias=True, convention="torchvision")
        check(noise((1, 9, 101, channels)), resize)
