"""A small WebP, GIF, BMP, TIFF and AVIF file of each kind, with its number of channels."""

import struct

import numpy as np
from PIL import Image

from tests.support.data import noise
from tests.support.pictures import encoded
from tests.support.raster_writers import (
    bmp_of,
    run_length_bmp_of,
    run_length_codes,
    tiff_of,
    with_frame_at,
)

_CHANNELS = {"1": 1, "L": 1, "LA": 2, "P": 3, "RGB": 3, "RGBA": 4, "CMYK": 3}


def _animated(picture, format, **options):
    return encoded(picture, format, save_all=True, append_images=[picture.rotate(90)], **options)


def _webp_with_a_small_first_frame(rgba):
    """The canvas grows, and the frame moves to (4, 6)."""
    file = bytearray(_animated(rgba, "WEBP"))
    file[24:30] = struct.pack("<HxHx", 79, 59)
    frame = file.index(b"ANMF") + 8
    file[frame : frame + 6] = struct.pack("<HxHx", 2, 3)
    return bytes(file)


def _webp_and_gif(photo, rgba):
    palette = photo.quantize(50)
    gif, keyed = encoded(palette, "GIF"), encoded(palette, "GIF", transparency=3)
    return {
        "webp lossy": (encoded(photo, "WEBP"), 3),
        "webp lossy with alpha": (encoded(rgba, "WEBP"), 4),
        "webp lossless": (encoded(photo, "WEBP", lossless=True), 3),
        "webp lossless with alpha": (encoded(rgba, "WEBP", lossless=True), 4),
        "webp animated": (_animated(photo, "WEBP"), 3),
        "webp animated lossless": (_animated(rgba, "WEBP", lossless=True), 4),
        "webp small first frame": (_webp_with_a_small_first_frame(rgba), 4),
        "gif interlaced": (gif, 3),
        "gif": (encoded(palette, "GIF", interlace=False, comment="x" * 999), 3),
        "gif grey": (encoded(photo.convert("L"), "GIF", optimize=False), 3),
        "gif transparent": (keyed, 4),
        "gif animated": (_animated(photo, "GIF", loop=0), 3),
        "gif small frame": (with_frame_at(gif, 3, 5, (70, 50)), 3),
        "gif small transparent frame": (with_frame_at(keyed, 3, 5, (70, 50)), 4),
        "gif frame beyond the screen": (with_frame_at(gif, 3, 5, (9, 9)), 3),
    }


def _bmp(photo, rgba):
    words, colours = noise((*photo.size[::-1], 4)).view("<u4")[..., 0], noise((768,)).tobytes()
    files = {
        f"bmp {mode}": (encoded(photo.convert(mode), "BMP"), _CHANNELS[mode])
        for mode in ("1", "L", "P", "RGB")
    }
    indices = np.asarray(photo.quantize(16))

    def with_runs(bits, palette, **options):
        codes = run_length_codes(indices, bits)
        return run_length_bmp_of(codes, indices.shape, bits, palette, **options)

    return files | {
        "bmp rle8": (with_runs(8, colours), 3),
        "bmp rle4": (with_runs(4, colours[:48]), 3),
        "bmp rle8 grey top down": (
            with_runs(8, np.arange(256, dtype="u1").repeat(3).tobytes(), top_down=True),
            1,
        ),
        "bmp short grey palette": (bmp_of(words % 256, 8, bytes([0, 0, 0, 1, 1, 1, 2, 2, 2])), 1),
        "bmp 32 bits": (encoded(rgba, "BMP"), 3),
        "bmp 1 bit of colour": (bmp_of(words % 2, 1, colours[:6]), 3),
        "bmp 4 bits": (bmp_of(words % 16, 4, colours[:48]), 3),
        "bmp short palette": (bmp_of(words % 256, 8, colours[:60]), 3),
        "bmp os/2": (bmp_of(words % 256, 8, colours, header_bytes=12), 3),
        "bmp 555": (bmp_of(words, 16), 3),
        "bmp 565": (bmp_of(words, 16, masks=(0xF800, 0x7E0, 0x1F)), 3),
        "bmp top down": (bmp_of(words, 24, top_down=True, gap=2000), 3),
        "bmp alpha": (bmp_of(words, 32, b"", (255 << 24, 255 << 16, 255 << 8, 255), 124), 4),
    }


def _tiff(photo, rgba):
    files = {
        f"tiff {mode} {compression}": (
            encoded(rgba.convert(mode), "TIFF", compression=compression, strip_size=2000),
            channels,
        )
        for mode, channels in _CHANNELS.items()
        for compression in ("raw", "tiff_lzw")
    }
    for compression in ("packbits", "tiff_adobe_deflate", "jpeg", "lzma", "zstd"):
        files[f"tiff {compression}"] = (encoded(photo, "TIFF", compression=compression), 3)
    for compression in ("tiff_ccitt", "group3", "group4"):
        fax = encoded(photo.convert("1"), "TIFF", compression=compression)
        files[f"tiff {compression}"] = (fax, 1)
    five, deep, ycbcr = (
        noise((*photo.size[::-1], 5)),
        noise((*photo.size[::-1], 3), "uint16"),
        photo.convert("YCbCr"),
    )
    one, three, four = five[..., :1], five[..., :3], five[..., :4]
    # Below black, above white, and with fractions.
    wide = one * np.float32(1.7) - 60
    floats = Image.fromarray(wide[..., 0])
    return files | {
        "tiff big": (encoded(photo, "TIFF", big_tiff=True), 3),
        "tiff pages": (_animated(photo, "TIFF"), 3),
        "tiff predictor": (encoded(photo, "TIFF", compression="tiff_lzw", tiffinfo={317: 2}), 3),
        "tiff ycbcr": (encoded(ycbcr, "TIFF", compression="tiff_lzw", strip_size=2000), 3),
        "tiff ycbcr jpeg": (encoded(ycbcr, "TIFF", compression="jpeg"), 3),
        "tiff tiles": (tiff_of(three, 2, tile=16), 3),
        "tiff planes": (tiff_of(three, 2, planar=True), 3),
        "tiff tiled planes": (tiff_of(four, 2, tile=32, planar=True, tags={338: [2]}), 4),
        "tiff 16 bits": (tiff_of(deep, 2, order=">"), 3),
        "tiff white is zero": (tiff_of(one, 0), 1),
        "tiff 2 bits": (tiff_of(one % 4, 0, bits=2), 1),
        "tiff 4-bit palette": (tiff_of(one % 16, 3, bits=4, tags={320: deep.flat[:48]}), 3),
        "tiff palette and alpha": (encoded(rgba.convert("PA"), "TIFF"), 4),
        "tiff premultiplied": (tiff_of(four, 2, tags={338: [1]}), 4),
        "tiff undeclared alpha": (tiff_of(four, 2), 4),
        "tiff extra samples": (tiff_of(five, 2, tags={338: [0, 0]}), 3),
        "tiff four inks": (tiff_of(four, 5), 3),
        "tiff unscaled float": (encoded(floats, "TIFF"), 1),
        "tiff unscaled float predictor": (
            encoded(floats, "TIFF", compression="tiff_lzw", tiffinfo={317: 3}),
            1,
        ),
        "tiff unscaled float tiles": (tiff_of(wide, 0, tile=16), 1),
        "tiff unscaled int16": (tiff_of(wide.astype(np.int16), 1), 1),
        "tiff unscaled int32": (encoded(floats.convert("I"), "TIFF"), 1),
        "tiff unscaled uint32": (tiff_of(wide.astype(np.int32).view(np.uint32), 1), 1),
        "tiff cielab": (encoded(photo.convert("LAB"), "TIFF"), 3),
        "tiff cielab tiles": (tiff_of(three, 8, tile=16), 3),
    }


def _avif(photo, rgba):
    return {
        "avif": (encoded(photo, "AVIF", speed=10), 3),
        "avif 444": (encoded(photo, "AVIF", speed=10, subsampling="4:4:4"), 3),
        "avif grey": (encoded(photo.convert("L"), "AVIF", speed=10), 1),
        "avif alpha": (encoded(rgba, "AVIF", speed=10), 4),
        "avif animated": (_animated(photo, "AVIF", speed=10), 3),
    }


def files_of(photo):
    """By kind. `photo` is RGB, and no larger than 64 by 48."""
    rgba = Image.fromarray(np.dstack([photo, noise(photo.size[::-1])]))
    families = (_webp_and_gif, _bmp, _tiff, _avif)
    return {kind: file for family in families for kind, file in family(photo, rgba).items()}
