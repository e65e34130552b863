"""decode_mask, against the ids that Pillow reads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import opwell
from opwell import steps
from tests.support.data import noise
from tests.support.pictures import PHOTO, encoded, opened, packed_rows, png_from, png_of
from tests.support.raster_writers import bmp_of, tiff_of

IDS = np.array([0, 1, 15, 255], np.uint8)[noise((23, 29)) % 4]
DEEP_IDS = np.array([0, 1, 7, 300], np.uint16)[noise((23, 29)) % 4]


def with_palette(ids, colours=256):
    picture = Image.fromarray(ids)
    picture.putpalette(noise((3 * colours,)).tobytes())
    return picture


def masks(client, file, *chain, **options):
    return client.apply([file], steps.decode_mask(**options), *chain)[0, ..., 0]


KINDS = {
    **{
        f"{name} {format}": (encoded(picture, format, optimize=False), IDS)
        for name, picture in {"palette": with_palette(IDS), "grey": Image.fromarray(IDS)}.items()
        for format in ("PNG", "GIF", "BMP", "TIFF")
    },
    "transparent palette": (encoded(with_palette(IDS), "PNG", transparency=0), IDS),
    "ids beyond the palette": (bmp_of(IDS, 8, noise((60,)).tobytes()), IDS),
    "2-bit palette": (encoded(with_palette(IDS % 4, 4), "PNG"), IDS % 4),
    "1 bit": (encoded(Image.fromarray(IDS > 1), "PNG"), IDS > 1),
    "16 bits": (encoded(Image.fromarray(DEEP_IDS), "PNG"), DEEP_IDS),
    "16-bit TIFF": (encoded(Image.fromarray(DEEP_IDS), "TIFF"), DEEP_IDS),
    "32-bit TIFF": (encoded(Image.fromarray(DEEP_IDS * np.int32(999) - 1), "TIFF"), None),
    "lossless WebP": (encoded(Image.fromarray(IDS), "WEBP", lossless=True), IDS),
    "grey as RGBA": (png_from(np.dstack([IDS, IDS, IDS, ~IDS]), interlaced=True), IDS),
    "grey JPEG": (encoded(PHOTO.convert("L")), None),
}


@pytest.mark.parametrize("kind", KINDS)
def test_ids(guarded, kind):
    file, ids = KINDS[kind]
    stored = np.atleast_3d(opened(file))[..., 0]
    result = masks(guarded, file)
    assert result.dtype == np.int32
    assert_array_equal(result, stored if ids is None else ids)
    assert_array_equal(result, stored)
    assert_array_equal(masks(guarded, file, steps.crop([2, 3, 9, 11])), stored[2:11, 3:14])


@pytest.mark.parametrize("bits", [2, 4])
def test_shallow_greys_are_not_scaled(guarded, bits):
    ids = IDS % (1 << bits)
    for file in (
        png_of(*ids.shape, bits, 0, packed_rows(ids, bits)),
        tiff_of(ids[..., None], 1, bits=bits),
    ):
        assert_array_equal(masks(guarded, file), ids)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "int64"])
def test_dtypes_with_an_orientation_and_a_resize(guarded, dtype):
    exif = Image.Exif()
    exif[0x112] = 6
    file = encoded(with_palette(IDS), "PNG", exif=exif)
    result = masks(guarded, file, steps.resize((58, 46), "nearest"), dtype=dtype, upright=True)
    assert result.dtype == dtype
    expected = np.asarray(ImageOps.exif_transpose(opened(file)))
    assert_array_equal(result, expected.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize(
    ("stored", "dtype", "remedy"),
    [
        (np.uint16(300), "uint8", "int32"),
        (np.int16(-1), "uint16", "int32"),
        (np.uint32(1 << 31), "int32", "int64"),
    ],
)
def test_an_id_that_does_not_fit_names_the_remedy(cpu_client, stored, dtype, remedy):
    ids = np.zeros((9, 9, 1), stored.dtype)
    ids[8, 8] = stored
    file = tiff_of(ids, 1)
    message = f"id {stored} does not fit in {dtype}; set dtype to {remedy}"
    for chain in ([], [steps.crop([0, 0, 2, 2])]):
        with pytest.raises(opwell.InvalidArgumentError, match=message):
            masks(cpu_client, file, *chain, dtype=dtype)
    assert_array_equal(masks(cpu_client, file, dtype=remedy), ids[..., 0])


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_colours_are_not_ids(cpu_client, format):
    with pytest.raises(opwell.InvalidArgumentError, match=r"holds colours.*decode_image"):
        masks(cpu_client, encoded(format=format))


def test_floats_are_not_ids(cpu_client):
    with pytest.raises(opwell.InvalidArgumentError, match="floating-point samples are not class"):
        masks(cpu_client, tiff_of(np.float32(IDS[..., None]), 1))
