"""Damage that a checksum shows is an error. Damage that Pillow reads past is a warning."""

import re
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw

import opwell
from opwell import steps
from tests.support.data import noise
from tests.support.jpeg_files import COFFEE
from tests.support.pictures import chunk, encoded, opened, png_of, with_chunks
from tests.support.raster_writers import run_length_bmp_of, run_length_codes, tiff_of


def two_discs():
    picture = Image.new("L", (256, 256))
    ImageDraw.Draw(picture).ellipse((20, 30, 120, 130), 255)
    ImageDraw.Draw(picture).ellipse((130, 120, 230, 220), 128)
    return picture


DISCS = two_discs()
PNG = encoded(DISCS, "PNG")
IDAT, IEND = PNG.index(b"IDAT") - 4, PNG.index(b"IEND") - 4
STREAM = PNG[IDAT + 8 : IEND - 4]


def with_streams(*streams):
    return PNG[:IDAT] + b"".join(chunk(b"IDAT", stream) for stream in streams) + PNG[IEND:]


def flips(data, start=0, end=None):
    """Copies with one bit of each byte flipped."""
    for at in range(start, end or len(data)):
        yield data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]


def test_every_flipped_bit_in_a_png_is_an_error(cpu_client):
    file = with_chunks(PNG, chunk(b"tEXt", b"Title\0discs"))
    files = list(flips(file, 8, len(file) - 12))
    result = cpu_client.run(files, [steps.decode_image(max_pixels=10**6)], partial_results=True)
    assert len(result.errors) == len(files)
    assert "checksum" in str(result.errors[len(files) - 1])


def assert_right_or_refused(client, files, expected):
    """A flip can leave a deflate stream's contents as they were."""
    result = client.run(files, [steps.decode_image()], partial_results=True)
    assert len(result.errors) > 0.9 * len(files)
    for i in set(range(len(files))) - result.errors.keys():
        assert_array_equal(result.outputs[0][i], expected)


@pytest.mark.parametrize("split", [0, 2, 4])
def test_damage_that_only_a_pngs_zlib_checksum_shows(cpu_client, split):
    cut = len(STREAM) - split
    files = [with_streams(stream[:cut], stream[cut:]) for stream in flips(STREAM)]
    assert_right_or_refused(cpu_client, files, np.atleast_3d(DISCS))


def test_damage_that_a_tiffs_zlib_checksum_shows(cpu_client):
    pixels = np.atleast_3d(DISCS)
    file = tiff_of(pixels, 1, tile=256)
    size = len(zlib.compress(pixels.tobytes()))
    assert_right_or_refused(cpu_client, list(flips(file, 8, 8 + size)), pixels)


def test_a_png_that_declares_too_small_a_zlib_window(cpu_client):
    file = with_streams(b"\x08\x1d" + STREAM[2:])
    result = cpu_client.apply([file], steps.decode_image(strict=True))
    assert_array_equal(result[0, ..., 0], opened(file))


HARMLESS = {
    "empty eXIf": chunk(b"eXIf", b""),
    "many text chunks": chunk(b"tEXt", b"key\0value") * 1100,
    "text that is not deflated": chunk(b"zTXt", b"key\0\0text"),
    "a bad profile": chunk(b"iCCP", b"name\0\0" + zlib.compress(b"short")),
    "repeated and invalid chunks": chunk(b"gAMA", bytes(4)) * 2 + chunk(b"tIME", b"1"),
    "a large private chunk": chunk(b"prVt", bytes(9 << 20)),
}


@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize("kind", HARMLESS)
def test_a_pngs_metadata_does_not_matter(cpu_client, kind, before):
    file = with_chunks(PNG, HARMLESS[kind], before)
    result = cpu_client.apply([file], steps.decode_image(upright=True, strict=True))
    assert_array_equal(result[0, ..., 0], opened(file))


PHOTO = COFFEE.resize((203, 131))
JPEG, PROGRESSIVE = encoded(PHOTO, quality=90), encoded(PHOTO, progressive=True)
RESTARTS = encoded(PHOTO, restart_marker_rows=1)
GIF = encoded(PHOTO, "GIF")
END = b"\xff\xd9"
CODES = run_length_codes(np.asarray(PHOTO.quantize(16)), 8)


def with_runs(codes):
    return run_length_bmp_of(codes, PHOTO.size[::-1], 8, noise((768,)).tobytes())


def with_entry(tiff, tag, at, data):
    """Overwrites a directory entry from byte `at`: its type is at 2, count at 4 and value at 8."""
    (directory,) = struct.unpack_from("<I", tiff, 4)
    entries = range(directory + 2, len(tiff), 12)
    start = at + next(x for x in entries if tiff.startswith(struct.pack("<H", tag), x))
    return tiff[:start] + data + tiff[start + len(data) :]


PREDICTED = encoded(PHOTO, "TIFF", compression="tiff_lzw", tiffinfo={317: 2})
READ_PAST = {
    "tiff with an invalid predictor tag": (with_entry(PREDICTED, 317, 2, b"\2"), "Predictor"),
    "gif with a block cut after its pixels": (GIF[:-2] + b"\x40abc", "truncated after its pixels"),
    "jpeg without its last bytes": (JPEG[:-10] + END, "scan ends early"),
    "jpeg without its second half": (JPEG[: len(JPEG) // 2] + END, "scan ends early"),
    "progressive without its last bytes": (PROGRESSIVE[:-10] + END, "scan ends early"),
    "jpeg without an interval": (
        re.sub(b"(?s)\xff\xd2.*?(\xff\xd3)", rb"\1", RESTARTS),
        "scan ends",
    ),
    "jpeg with stray bytes": (JPEG[:-2] + b"stray" * 9 + END, "stray bytes"),
    "progressive with stray bytes": (PROGRESSIVE[:-2] + b"stray" * 9 + END, "stray bytes"),
    "png without its end": (PNG[:IEND], "truncated after its pixels"),
    "png with a row too many": (png_of(60, 70, 8, 0, map(bytes, noise((61, 70)))), "Too much"),
    "gif without its end": (GIF[:-2], "truncated after its pixels"),
    "bmp with too long a repeat": (with_runs(b"\xff\7" + CODES), "past the end of its row"),
    "bmp with too long a literal": (with_runs(b"\xc8\7\0\4abcd" + CODES), "past the end"),
    "bmp with too long a move": (with_runs(b"\0\2\xff\1" + CODES), "past the end"),
    "bmp with a row too many": (with_runs(CODES[:-2] + CODES), "more rows"),
}


@pytest.mark.parametrize("kind", READ_PAST)
def test_damage_that_pillow_reads_past(guarded, kind):
    file, message = READ_PAST[kind]
    expected = np.asarray(opened(file).convert("RGB"))
    height, width, _ = expected.shape
    for top, left, rows, columns in ([0, 0, height, width], [0, 0, 8, 8], [height - 9, 40, 9, 20]):
        crop = steps.crop([top, left, rows, columns])
        with pytest.warns(opwell.DamagedFileWarning, match=f"item 1.*damaged .*{message}") as seen:
            batch = guarded.apply(
                [encoded(Image.fromarray(expected)), file], steps.decode_image(3), crop
            )
        assert len(seen) == 1
        assert_array_equal(batch[1], expected[top : top + rows, left : left + columns])
        with pytest.raises(opwell.InvalidArgumentError, match=f"item 1: .*{message}.*strict"):
            guarded.apply([JPEG, file], steps.decode_image(3, strict=True), steps.resize(4))


def test_a_bmp_whose_runs_end_early_has_index_0_in_the_rest(cpu_client):
    file = run_length_bmp_of([2, 5, 0, 0, 0, 1], (3, 2), 8, bytes(48))
    with pytest.warns(opwell.DamagedFileWarning, match="runs end early"):
        ids = cpu_client.apply([file], steps.decode_mask())
    assert_array_equal(ids[0, ..., 0], [[0, 0], [0, 0], [5, 5]])


RAW = encoded(PHOTO, "TIFF")
PALETTE_TIFF = encoded(PHOTO.quantize(), "TIFF", compression="tiff_lzw")
PALETTE_BMP = encoded(PHOTO.quantize(), "BMP")
WOULD_BE_WRONG = {
    "TIFF: it is truncated": PALETTE_TIFF[:-100],
    "its ColorMap tag": with_entry(PALETTE_TIFF, 320, 2, b"\2"),
    "its PhotometricInterpretation tag": with_entry(RAW, 262, 2, b"\2"),
    "3 samples per pixel, and does not say": with_entry(RAW, 262, 0, b"\7"),
    "no offset for strip 0": with_entry(RAW, 273, 2, b"\2"),
    "a header of 41 bytes": PALETTE_BMP[:14] + b"\x29" + PALETTE_BMP[15:],
    "its palette declares 131328 colours": PALETTE_BMP[:48] + b"\2" + PALETTE_BMP[49:],
}


@pytest.mark.parametrize("message", WOULD_BE_WRONG)
def test_damage_that_would_change_the_colours_is_an_error(cpu_client, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        cpu_client.apply([WOULD_BE_WRONG[message]], steps.decode_image())


def test_a_jpeg_strip_that_is_narrower_than_its_tiff_is_damage(cpu_client):
    file = with_entry(encoded(PHOTO, "TIFF", compression="jpeg"), 256, 8, b"\xff")
    with pytest.raises(opwell.InvalidArgumentError, match=r"Improper JPEG strip.*strict"):
        cpu_client.apply([file], steps.decode_image(strict=True))


def test_an_uncompressed_tiff_whose_last_strip_is_declared_full(cpu_client):
    file = encoded(PHOTO, "TIFF", tiffinfo={278: 50})
    full, last = (struct.pack("<I", rows * 3 * PHOTO.width) for rows in (50, PHOTO.height % 50))
    assert file.count(full + last) == 1
    file = file.replace(full + last, full + full)
    assert_array_equal(cpu_client.apply([file], steps.decode_image())[0], opened(file))


def test_a_gif_with_flipped_bits_is_read_only_if_pillow_reads_it(cpu_client):
    file = encoded(PHOTO.resize((40, 30)).quantize(32), "GIF")
    files = list(flips(file, file.index(b",\0\0\0\0") + 12, len(file) - 8))
    result = cpu_client.run(files, [steps.decode_image(strict=True)], partial_results=True)
    assert 0 < len(result.errors) < len(files)
    for i in set(range(len(files))) - result.errors.keys():
        assert_array_equal(result.outputs[0][i], opened(files[i]).convert("RGB"))
