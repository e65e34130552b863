"""Kinds of BMP, GIF and TIFF file that Pillow reads, but does not write."""

import struct
import zlib

import numpy as np

from tests.support.pictures import packed_rows


def bmp_of(values, bits, palette=b"", masks=(), header_bytes=40, top_down=False, gap=0):
    """`values` has one number for each pixel, and `palette` 3 bytes for each colour."""
    height, width = values.shape
    if bits <= 8:
        rows = packed_rows(values, bits)
    else:
        rows = [x.astype("<u4").view("u1").reshape(-1, 4)[:, : bits // 8].tobytes() for x in values]
    pixels = b"".join(row + bytes(-len(row) % 4) for row in (rows if top_down else rows[::-1]))
    colours = [palette[i : i + 3] for i in range(0, len(palette), 3)]
    if header_bytes == 12:
        header = struct.pack("<IHHHH", 12, width, height, 1, bits) + palette
    else:
        size = (width, -height if top_down else height)
        fields = (header_bytes, *size, 1, bits, 3 * bool(masks), len(pixels), 0, 0, len(colours), 0)
        header = struct.pack(f"<IiiHH6I{len(masks)}I", *fields, *masks).ljust(header_bytes, b"\0")
        header += b"".join(colour + b"\0" for colour in colours)
    offset = 14 + len(header) + gap
    return (
        b"BM" + struct.pack("<III", offset + len(pixels), 0, offset) + header + bytes(gap) + pixels
    )


def run_length_codes(indices, bits):
    """Repeats, literal runs of odd and even lengths, and a move over each pair of zeros."""
    codes = []
    for row in indices[::-1].astype(np.uint8):
        x = 0
        while x < len(row):
            rest = row[x : x + 255]
            count = int(np.argmax([*(rest != rest[0]), True]))
            if count == 2 and rest[0] == 0:
                codes += [0, 2, 2, 0]
            elif count > 1 or len(rest) < 3:
                codes += [count, rest[0] * (17 if bits == 4 else 1)]
            else:
                count = min(3 + x % 4, len(rest))
                (literal,) = packed_rows(rest[None, :count], bits)
                codes += [0, count, *literal, *bytes(len(literal) % 2)]
            x += count
        codes += [0, 0]
    return bytes([*codes, 0, 1])


def run_length_bmp_of(codes, shape, bits, palette, top_down=False):
    plain = bmp_of(np.zeros(shape, np.uint8), bits, palette, top_down=top_down)
    (offset,) = struct.unpack_from("<I", plain, 10)
    compression = struct.pack("<II", {8: 1, 4: 2}[bits], len(codes))
    return plain[:30] + compression + plain[38:offset] + bytes(codes)


def with_frame_at(gif, left, top, screen):
    """Moves the first frame of a file that Pillow wrote, on a screen of (width, height)."""
    frame = gif.index(b",\0\0\0\0" + gif[6:10])
    moved = gif[: frame + 1] + struct.pack("<HH", left, top) + gif[frame + 5 :]
    return moved[:6] + struct.pack("<HH", *screen) + moved[10:]


def tiff_of(samples, photometric, *, bits=None, order="<", tile=None, planar=False, tags=None):
    """Deflated, in strips of 7 rows or in square tiles. `tags` has further tags' values."""
    height, width, count = samples.shape
    rows, columns = (tile, tile) if tile else (7, width)
    if tile:
        samples = np.pad(samples, [(0, -height % tile), (0, -width % tile), (0, 0)])
    blocks = [
        plane[y : y + rows, x : x + columns]
        for plane in (np.split(samples, count, axis=2) if planar else [samples])
        for y in range(0, height, rows)
        for x in range(0, width, columns)
    ]
    stored = samples.dtype.newbyteorder(order)
    streams = [
        zlib.compress(b"".join(packed_rows(x, bits)) if bits else x.astype(stored).tobytes())
        for x in blocks
    ]
    sizes = [len(stream) for stream in streams]
    offsets = 8 + np.cumsum([0, *sizes[:-1]])
    fields = {256: [width], 257: [height], 258: [bits or 8 * stored.itemsize] * count, 259: [8]}
    fields |= {262: [photometric], 277: [count], 284: [1 + planar]}
    fields |= {339: [{"u": 1, "i": 2, "f": 3}[stored.kind]] * count}
    if tile:
        fields |= {322: [tile], 323: [tile], 324: offsets, 325: sizes}
    else:
        fields |= {273: offsets, 278: [rows], 279: sizes}
    body, entries = b"".join(streams), []
    for tag, values in sorted((fields | (tags or {})).items()):
        is_long = max(values) > 65535
        data = struct.pack(f"{order}{len(values)}{'I' if is_long else 'H'}", *values)
        if len(data) > 4:
            data, body = struct.pack(order + "I", 8 + len(body)), body + data
        entries.append(struct.pack(order + "HHI4s", tag, 3 + is_long, len(values), data))
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return start + body + struct.pack(order + "H", len(entries)) + b"".join(entries) + bytes(4)
