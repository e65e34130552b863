"""decode_image on a card's JPEG engines, against Pillow and against its own libjpeg path."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import opwell
from opwell import steps
from tests.support.daemons import IMAGES, Daemon
from tests.support.data import noise, rng
from tests.support.pictures import encoded

ENGINES, LIBJPEG = steps.decode_image(3, decoder="nvjpeg"), steps.decode_image(3, decoder="libjpeg")
PHOTO = Image.open(IMAGES / "coffee.png").convert("RGB").resize((203, 131))
JPEG = encoded(PHOTO, quality=90)
SCAN = JPEG.index(b"\xff\xda")


@pytest.fixture
def engines(guarded):
    try:
        guarded.apply([JPEG], ENGINES)
    except opwell.FailedPreconditionError as error:
        pytest.skip(str(error))
    return guarded


def pillow(file):
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))


def assert_from_engines(device, picture, file):
    """A card's pixels are libjpeg's but for the odd one. The stand-in changes them all by one."""
    error = np.abs(picture.astype(int) - pillow(file))
    assert error.max() <= 1
    assert error.mean() == 1 if device == "emulated" else error.mean() < 0.001


def each(client, files, *chain):
    return client.run(files, list(chain)).outputs[0]


@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {"quality": 90},
        {"quality": 100, "optimize": True},
        {"quality": 20, "optimize": True},
        {"restart_marker_blocks": 3},
        {"restart_marker_rows": 1, "comment": "x" * 60000},
    ],
)
def test_common_files_go_to_the_engines_and_differ_slightly(engines, device, subsampling, options):
    file = encoded(PHOTO, subsampling=subsampling, **options)
    assert_from_engines(device, engines.apply([file], steps.decode_image())[0], file)
    assert_array_equal(engines.apply([file], LIBJPEG)[0], pillow(file))


def test_full_blocks_and_long_codes_go_to_the_engines(engines, device):
    file = encoded(Image.fromarray(noise((64, 72, 3))), quality=100, subsampling=0)
    assert_from_engines(device, engines.apply([file], ENGINES)[0], file)


@pytest.mark.parametrize(
    "file",
    [
        encoded(PHOTO, progressive=True),
        encoded(PHOTO.convert("L")),
        encoded(PHOTO.convert("CMYK")),
        encoded(PHOTO, keep_rgb=True),
        encoded(PHOTO.resize((63, 200))),
        encoded(PHOTO, "PNG"),
        JPEG[:SCAN] + b"\0\0\xff" + JPEG[SCAN:],
        JPEG[:-2] + b"stray bytes" + JPEG[-2:],
    ],
    ids=["progressive", "grey", "cmyk", "rgb", "narrow", "png", "odd header", "odd scan"],
)
def test_other_files_are_decoded_on_the_host(engines, file):
    assert_array_equal(each(engines, [JPEG, file], ENGINES)[1], engines.apply([file], LIBJPEG)[0])


def test_what_follows_the_scan_does_not_matter(engines):
    batch = engines.apply([JPEG, JPEG[:-2], JPEG + b"trailer", JPEG + JPEG], ENGINES)
    assert_array_equal(batch, np.broadcast_to(batch[0], batch.shape))


def test_a_file_has_the_same_pixels_in_any_company(engines):
    # The emulated library refuses a batch with a width of 99.
    files = [encoded(PHOTO.resize((width, 70))) for width in (98, 99, 100, 64, 301)]
    alone = [engines.apply([file], ENGINES)[0] for file in files]
    for order in ([0, 1, 2, 3, 4], [4, 3, 2], [0, 2, 3], [1, 1]):
        for i, picture in zip(
            order, each(engines, [files[i] for i in order], ENGINES), strict=True
        ):
            assert_array_equal(picture, alone[i])
            assert np.abs(picture.astype(int) - pillow(files[i])).mean() < 2


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
def test_fused_steps_give_what_they_give_one_by_one(engines, method):
    rest = [steps.crop([5, 21, 90, 77]), steps.resize(40, method, True), steps.normalize(127, 64)]
    files = [JPEG, encoded(PHOTO.resize((99, 100))), encoded(PHOTO, "PNG")]
    expected = engines.apply(each(engines, files, ENGINES), *rest)
    assert_array_equal(engines.apply(files, ENGINES, *rest), expected)


def test_more_than_one_call_of_the_library_holds(engines):
    colours = [(0, 0, 255), (200, 30, 0), (10, 250, 90)]
    files = [encoded(Image.new("RGB", (4000, 3000), colour)) for colour in colours]
    corners = engines.apply(files, ENGINES, steps.crop([2999, 3999, 1, 1]))
    np.testing.assert_allclose(corners[:, 0, 0], colours, atol=4)


def test_every_transport(engines, client):
    files = [JPEG, encoded(PHOTO, progressive=True), JPEG]
    assert_array_equal(client.apply(files, ENGINES), engines.apply(files, ENGINES))


def test_decoding_spoils_no_other_callers_memory(engines, daemon):
    images = noise((2, 131, 203, 3))
    calls = [([JPEG] * 3, ENGINES), (images, steps.gaussian_filter2d(9)), ([JPEG], ENGINES)]
    expected = [engines.apply(*call) for call in calls]
    with opwell.Client(daemon.address) as client, ThreadPoolExecutor(6) as threads:
        for i, result in enumerate(threads.map(lambda call: client.apply(*call), calls * 20)):
            assert_array_equal(result, expected[i % len(calls)])


def test_damage_gets_the_errors_that_it_gets_on_the_host(engines):
    random, files = rng("engines"), []
    for file in [JPEG, encoded(PHOTO, restart_marker_blocks=2, optimize=True)] * 60:
        damaged = np.frombuffer(file, np.uint8).copy()
        end = random.choice([SCAN, len(file)])
        damaged[random.randint(2, end)] ^= 1 << random.randint(8)
        cut = file[: random.randint(SCAN, len(file) - 3)]
        files += [damaged, cut, cut + b"\xff\xd9"]

    def errors(decoder):
        chain = [steps.decode_image(3, max_pixels=10**6, decoder=decoder), steps.resize(2)]
        failed = engines.run(files, chain, partial_results=True).errors
        return {item: str(error) for item, error in failed.items()}

    expected = errors("libjpeg")
    assert 240 <= len(expected) < len(files)
    assert errors("nvjpeg") == expected


@pytest.mark.parametrize(
    ("device_name", "env", "why"),
    [
        ("cpu", {}, "needs the CUDA device"),
        ("emulated", {"OPWELL_JPEG_LIBRARY": "libmissing.so"}, "it tried libmissing.so"),
        ("emulated", {"OPWELL_TEST_NO_JPEG_ENGINES": "1"}, "no JPEG engine on this card"),
    ],
)
def test_without_engines_the_host_decodes(device, device_name, env, why):
    if device != device_name:
        pytest.skip(f"it is about the {device_name} device")
    with Daemon(device=device, env=env) as daemon, opwell.Client(daemon.address) as client:
        assert_array_equal(client.apply([JPEG], steps.decode_image())[0], pillow(JPEG))
        with pytest.raises(opwell.FailedPreconditionError, match=why):
            client.apply([JPEG], ENGINES)
