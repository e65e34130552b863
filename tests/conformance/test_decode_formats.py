"""WebP, GIF, BMP, TIFF and AVIF, and every format's orientation, against Pillow."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import opwell
from opwell import steps
from tests.support.data import noise, rng
from tests.support.picture_files import files_of
from tests.support.pictures import PHOTO, chunk, encoded, opened, with_chunks
from tests.support.raster_writers import bmp_of, run_length_bmp_of, tiff_of

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
PNG = encoded(format="PNG")
# Decoders read these in several parts.
LARGE = Image.fromarray(noise((500, 301, 3)))
WIDE = noise((40, 4201, 4)).view("<u4")[..., 0]
FILES = files_of(PHOTO) | {
    "bmp large": (encoded(LARGE, "BMP"), 3),
    **{
        f"bmp wide {bits}": (bmp_of(WIDE % 2**bits, bits, noise((3 << bits,)).tobytes()), 3)
        for bits in (1, 4, 8)
    },
    **{f"bmp wide {bits}": (bmp_of(WIDE, bits), 3) for bits in (16, 24, 32)},
    "webp large": (encoded(LARGE, "WEBP", lossless=True, method=0), 3),
}


def decode(client, file, **options):
    try:
        return client.apply([file], steps.decode_image(**options))[0]
    except opwell.InvalidArgumentError as error:
        if "built without lib" in str(error):
            pytest.skip(str(error))
        raise


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:2:2", "4:4:4"])
@pytest.mark.parametrize("levels", ["full", "limited"])
def test_avif_colour_matrices_equal_pillows(guarded, subsampling, levels):
    """The numbers of the primaries and the matrix are those of H.273."""
    kinds = [(1, 1), (1, 2), (1, 5), (1, 6), (9, 9), (1, 12), (2, 12), (6, 12), (9, 12), (1, 4)]
    shapes = [(1, 1, 3), (2, 2, 4), (17, 34, 3), (18, 35, 4)]
    for shape in shapes:
        picture = Image.fromarray(noise(shape))
        file = encoded(picture, "AVIF", speed=10, subsampling=subsampling, range=levels)
        at = file.index(b"nclx") + 4
        for primaries, matrix in kinds:
            marked = file[:at] + struct.pack(">HHH", primaries, 13, matrix) + file[at + 6 :]
            expected = np.asarray(opened(marked))
            assert_array_equal(decode(guarded, marked), expected, f"{shape} {primaries} {matrix}")


@pytest.mark.parametrize("kind", FILES)
def test_pixels_equal_pillows(guarded, kind):
    if kind == "bmp rle4":
        pytest.importorskip("PIL", minversion="13")  # Before that, it misreads runs of odd length.
    file, channels = FILES[kind]
    picture = opened(file).convert("RGBA")
    assert_array_equal(decode(guarded, file), np.atleast_3d(picture.convert(MODES[channels])))
    for count, mode in MODES.items():
        expected = np.atleast_3d(picture.convert(mode))
        assert_array_equal(decode(guarded, file, channels=count, strict=True), expected)
    part = guarded.apply([file], steps.decode_image(4), steps.crop([3, 17, 30, 29]))[0]
    assert_array_equal(part, np.asarray(picture)[3:33, 17:46])
    if not kind.startswith(("tiff 16 bits", "tiff unscaled")):
        deep = decode(guarded, file, channels=4, dtype="uint16")
        assert_array_equal(deep, np.asarray(picture) * np.uint16(257))
    with pytest.raises(opwell.InvalidArgumentError, match="max_pixels"):
        decode(guarded, file, max_pixels=picture.width * picture.height - 1)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("channels", "photometric"), [(1, 1), (3, 2), (4, 2)])
def test_a_deep_tiff_keeps_its_bits(guarded, channels, photometric, order):
    deep = noise((19, 21, channels), "uint16")
    for options in ({}, {"tile": 16, "planar": True}):
        file = tiff_of(deep, photometric, order=order, **options)
        assert_array_equal(decode(guarded, file, dtype="uint16"), deep)
    file = tiff_of(deep[..., :1] >> 4, 1, bits=12, order=order)
    assert_array_equal(decode(guarded, file), deep[..., :1] >> 8)


@pytest.mark.parametrize("stored", ["float32", "int32", "int16"])
def test_samples_without_a_white_are_clipped_to_the_dtype(guarded, stored):
    values = {
        "float32": [np.nan, -np.inf, -0.5, 0.99, 1.5, 254.9, 255, 300.7, 7e4, 1e30, np.inf],
        "int32": [-(2**31), -1, 0, 1, 255, 256, 65535, 65536, 2**31 - 1],
        "int16": [-32768, -1, 0, 1, 255, 256, 32767],
    }
    samples = np.array(values[stored], stored)[None, :, None]
    assert_array_equal(
        decode(guarded, tiff_of(samples, 1))[..., 0], opened(tiff_of(samples, 1)).convert("L")
    )
    # Pillow swaps the bytes of a compressed big-endian file twice, so it is no reference for one.
    for file in (
        tiff_of(samples, 1, order=">"),
        tiff_of(np.dstack([samples, samples[:, ::-1]]), 1, tags={338: [0]}),
    ):
        for dtype in (np.uint8, np.uint16):
            expected = np.nan_to_num(np.float64(samples)).clip(0, np.iinfo(dtype).max)
            assert_array_equal(decode(guarded, file, dtype=dtype), expected.astype(dtype))


def test_cielab_across_its_range(cpu_client):
    colours = noise((300, 300, 3))
    expected = opened(tiff_of(colours, 8)).convert("RGB")
    for planar in (False, True):
        assert_array_equal(decode(cpu_client, tiff_of(colours, 8, planar=planar)), expected)


RUNS = {
    "a move down": (8, [1, 5, 0, 2, 1, 2, 1, 7, 0, 0, 0, 1], [[0, 0, 7], [0, 0, 0], [5, 0, 0]]),
    "a short row": (8, [1, 5, 0, 0, 3, 6, 0, 1], [[6, 6, 6], [5, 0, 0]]),
    "an empty row": (8, [2, 5, 0, 0, 0, 0, 2, 6, 0, 0, 0, 1], [[6, 6], [0, 0], [5, 5]]),
    "a short last row": (8, [2, 5, 0, 0, 1, 6, 0, 1], [[6, 0], [5, 5]]),
    "coded padding": (8, [3, 5, 1, 0, 0, 0, 4, 6, 0, 0, 0, 1], [[6, 6, 6], [5, 5, 5]]),
    "no end": (8, [2, 5], [[5, 5]]),
    "alternating indices": (
        4,
        [3, 0x12, 0, 5, 0x34, 0x56, 0x70, 0, 1, 0x80],
        [[1, 2, 1, 3, 4, 5, 6, 7, 8]],
    ),
}


@pytest.mark.parametrize("kind", RUNS)
def test_run_length_codes(cpu_client, kind):
    bits, codes, expected = RUNS[kind]
    file = run_length_bmp_of(codes, np.shape(expected), bits, noise((48,)).tobytes())
    result = cpu_client.apply([file], steps.decode_mask(strict=True))
    assert_array_equal(result[0, ..., 0], expected)


def upright(file):
    return np.asarray(ImageOps.exif_transpose(opened(file)).convert("RGB"))


@pytest.mark.parametrize("format", ["WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(cpu_client, orientation, format):
    exif = Image.Exif()
    exif[0x112] = orientation
    file = encoded(format=format, exif=exif, speed=10)
    assert_array_equal(decode(cpu_client, file), opened(file))
    assert_array_equal(decode(cpu_client, file, upright=True), upright(file))
    part = cpu_client.apply([file], steps.decode_image(upright=True), steps.crop([1, 5, 20, 9]))
    assert_array_equal(part[0], upright(file)[1:21, 5:14])


def exif_of(order, kind, value, tags_before=0):
    """With an orientation of the TIFF type `kind`. A rational 6 follows the directory."""
    entries = [struct.pack(order + "HHII", 0x9000 + i, 4, 1, 0) for i in range(tags_before)]
    if kind == 5:
        value = struct.pack(order + "I", 26 + 12 * tags_before)
    else:
        value = struct.pack(order + {3: "H", 4: "I", 8: "h", 9: "i"}[kind], value)
    entries.append(struct.pack(order + "HHI4s", 0x112, kind, 1, value))
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, len(entries))
    return start + b"".join(entries) + struct.pack(order + "III", 0, 12, 2)


EXIF = exif_of(">", 3, 6)
XMP = b'<rdf:Description tiff:Orientation="6"/>'
RAW_EXIF = b"\nexif\n  40\n" + (b"Exif\0\0" + EXIF).hex("\n", -36).encode() + b"\n"
TURNED = {
    **{
        f"type {kind} {order}": encoded(exif=b"Exif\0\0" + exif_of(order, kind, 6))
        for kind in (4, 5, 8, 9)
        for order in "<>"
    },
    "after many tags": encoded(exif=b"Exif\0\0" + exif_of("<", 3, 6, 300)),
    "jpeg xmp": encoded(xmp=XMP),
    "exif over xmp": encoded(exif=b"Exif\0\0" + EXIF, xmp=XMP.replace(b"6", b"3")),
    "webp xmp": encoded(format="WEBP", xmp=b"<tiff:Orientation>6</tiff:Orientation>"),
    "png after the pixels": with_chunks(PNG, chunk(b"eXIf", EXIF), b"IEND"),
    "png xmp": with_chunks(PNG, chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + XMP)),
    "png text": with_chunks(PNG, chunk(b"tEXt", b"Raw profile type exif\0" + RAW_EXIF)),
    "png compressed text": with_chunks(
        PNG, chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(RAW_EXIF))
    ),
}


@pytest.mark.parametrize("kind", TURNED)
def test_an_orientation_is_found_wherever_pillow_finds_it(guarded, kind):
    result = decode(guarded, TURNED[kind], upright=True, strict=True)
    assert result.shape[:2] == PHOTO.size
    assert_array_equal(result, upright(TURNED[kind]))


BMP = bmp_of(noise((4, 4)), 24)
REFUSED = {
    "BMP: compression method 1 is not supported for 24 bits": BMP[:30] + b"\1" + BMP[31:],
    "BMP: its bit fields": bmp_of(noise((4, 4)), 32, masks=(1023 << 20, 1023 << 10, 1023)),
    "TIFF: floating-point .* grey": tiff_of(noise((4, 4, 3), "float32"), 2),
    "TIFF: floating-point .* 32-bit": tiff_of(noise((4, 4, 1), "float64"), 1),
    "TIFF: complex": tiff_of(noise((4, 4, 1), "int32"), 1, tags={339: [5]}),
    "TIFF: alpha is not supported with signed": tiff_of(
        noise((4, 4, 2), "int16"), 1, tags={338: [2]}
    ),
    "TIFF: 16 bits per sample are not supported": tiff_of(noise((4, 4, 3), "uint16"), 8),
    "TIFF: photometric interpretation 9": tiff_of(noise((4, 4, 3)), 9),
    "TIFF: compression method 34712": tiff_of(noise((4, 4, 1)), 1, tags={259: [34712]}),
    "TIFF: its tiles are far larger": tiff_of(noise((4, 4, 1)), 1, tile=16, tags={322: [1 << 20]}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_unsupported_kind_is_named(cpu_client, message):
    with pytest.raises(opwell.InvalidArgumentError, match=message):
        decode(cpu_client, REFUSED[message])


@pytest.mark.parametrize(
    "kind",
    ["webp lossy", "webp lossless", "gif", "bmp RGB", "bmp rle4", "bmp rle8", "tiff RGB raw"],
)
def test_a_truncated_file_is_an_error(cpu_client, kind):
    file = FILES[kind][0]
    for length in (19, len(file) // 2, len(file) - 20):
        with pytest.raises(opwell.InvalidArgumentError, match="truncated"):
            decode(cpu_client, file[:length])


def test_damaged_files_never_crash(cpu_client):
    random, files = rng("formats"), []
    for file, _ in [*FILES.values()] * 20:
        damaged = np.frombuffer(file, np.uint8).copy()
        places = random.randint(*[(0, 100), (-200, 0), (0, len(file))][random.randint(3)], 2)
        damaged[places % len(file)] = random.randint(0, 256, 2)
        files.append(damaged)
    chain = [steps.decode_image(3, max_pixels=10**6, strict=True), steps.resize(4)]
    result = cpu_client.run(files, chain, partial_results=True)
    assert 0 < len(result.errors) < len(files)
    assert all(isinstance(error, opwell.InvalidArgumentError) for error in result.errors.values())
