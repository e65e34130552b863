"""Removes an ELF file's demands for symbol versions of libraries that are shipped with it.

auditwheel takes every such demand as one on the host, even when the wheel holds the library, so it
would refuse a wheel for the version of its own libstdc++. A symbol that has no version still binds
to that library. patchelf can clear a symbol's version, but leaves the demand.
"""

import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

_DYNAMIC, _VERDEF, _VERNEED, _VERSYM = 6, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF
_DT_VERSYM, _DT_VERNEED, _DT_VERNEEDNUM = 0x6FFFFFF0, 0x6FFFFFFE, 0x6FFFFFFF
_UNVERSIONED = 1
_SECTION = struct.Struct("<IIQQQQIIQQ")
# Elf64_Verneed is (version, count, file, first Vernaux, next), and Elf64_Vernaux is
# (hash, flags, index, name, next). The links are offsets from the record that holds them.
_NEED, _AUX = struct.Struct("<HHIII"), struct.Struct("<IHHII")


class _Section(NamedTuple):
    header: int
    type: int
    start: int
    size: int
    link: int


def _sections(elf: bytearray) -> Iterator[_Section]:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    (count,) = struct.unpack_from("<H", elf, 0x3C)
    for header in range(table, table + count * _SECTION.size, _SECTION.size):
        _, kind, _, _, start, size, link, *_ = _SECTION.unpack_from(elf, header)
        yield _Section(header, kind, start, size, link)


def _chain(elf: bytearray, record: struct.Struct, at: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    while True:
        fields = record.unpack_from(elf, at)
        yield at, fields
        if fields[-1] == 0:
            return
        at += fields[-1]


def drop_version_needs(path: Path, libraries: Collection[str]) -> None:
    """Edits a little-endian, 64-bit file in place. `libraries` are sonames."""
    elf = bytearray(path.read_bytes())
    if not elf.startswith(b"\x7fELF\2\1"):
        raise ValueError(f"{path} is not a little-endian, 64-bit ELF file")
    sections = list(_sections(elf))
    by_type = {section.type: section for section in sections}
    if _VERNEED not in by_type:
        return
    needs, symbols, dynamic = by_type[_VERNEED], by_type[_VERSYM], by_type[_DYNAMIC]

    kept: list[tuple[int, list[tuple[int, ...]]]] = []
    dropped: set[int] = set()
    for at, (_, _, file, first, _) in _chain(elf, _NEED, needs.start):
        name = sections[needs.link].start + file
        versions = [fields for _, fields in _chain(elf, _AUX, at + first)]
        if elf[name : elf.index(0, name)].decode() in libraries:
            dropped.update(version[2] for version in versions)
        else:
            kept.append((file, versions))

    table = b""
    for i, (file, versions) in enumerate(kept, 1):
        size = _NEED.size + len(versions) * _AUX.size
        table += _NEED.pack(1, len(versions), file, _NEED.size, size if i < len(kept) else 0)
        for j, version in enumerate(versions, 1):
            table += _AUX.pack(*version[:-1], _AUX.size if j < len(versions) else 0)
    elf[needs.start : needs.start + needs.size] = table.ljust(needs.size, b"\0")
    # The section's sh_info, and the dynamic section, both count the records.
    struct.pack_into("<I", elf, needs.header + 44, len(kept))
    # The loader cannot take an empty table, nor versions of symbols with no table at all.
    gone = [] if kept else [_DT_VERNEED, _DT_VERNEEDNUM]
    if not kept and _VERDEF not in by_type:
        gone.append(_DT_VERSYM)
    entries = slice(dynamic.start, dynamic.start + dynamic.size)
    elf[entries] = b"".join(
        struct.pack("<QQ", tag, len(kept) if tag == _DT_VERNEEDNUM else value)
        for tag, value in struct.iter_unpack("<QQ", elf[entries])
        if tag not in gone
    ).ljust(dynamic.size, b"\0")
    for at in range(symbols.start, symbols.start + symbols.size, 2):
        if struct.unpack_from("<H", elf, at)[0] & 0x7FFF in dropped:
            struct.pack_into("<H", elf, at, _UNVERSIONED)
    path.write_bytes(elf)
