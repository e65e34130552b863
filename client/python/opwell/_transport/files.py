"""Reading a batch of files straight into shared memory, with little Python for each."""

import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opwell._arrays import Array
from opwell._errors import Error, InvalidArgumentError
from opwell._transport.descriptors import close, is_at_end, open_for_reading, read_into

SpareMemory = Callable[[int], Array | None]
"""Gives that many bytes of shared memory, if they are to be had at no cost."""

# The daemon uploads a chunk in one copy.
_CHUNK_BYTES = 8 << 20
_FIRST_CHUNK_BYTES_PER_FILE = 128 << 10
# Of one call. Later chunks are ordinary memory, so that the outputs still find room.
_MOST_SHARED_BYTES = 128 << 20
_NO_BYTES = np.empty(0, np.uint8)


@dataclass(frozen=True, eq=False)
class Packed:
    """Items of bytes, one after another."""

    data: Array
    sizes: Sequence[int]

    def files(self) -> list["PackedFile"]:
        ends = itertools.accumulate(self.sizes)
        return [PackedFile(self, end - x, end) for x, end in zip(self.sizes, ends, strict=True)]


@dataclass(slots=True)
class PackedFile:
    """A file's contents. A list of all of a run's files is sent with one copy."""

    run: Packed
    start: int
    end: int

    @property
    def contents(self) -> Array:
        return self.run.data[self.start : self.end]


File = bytes | Array | PackedFile | str | os.PathLike[str]


class Files:
    """The contents of a list of files, as a call's inputs.

    Files are appended to a chunk. One that outgrows the chunk moves to the start of the next.
    """

    def __init__(self, spare_memory: SpareMemory, first_chunk_bytes: int) -> None:
        self._spare_memory = spare_memory
        self.sources: Sequence[File] = ()
        self._allocated = 0
        self._full_chunks: list[Packed] = []
        self._use_chunk(self._allocate(first_chunk_bytes))

    def __len__(self) -> int:
        return sum(len(chunk.sizes) for chunk in self._chunks())

    def sizes(self) -> Iterable[int]:
        return itertools.chain.from_iterable(chunk.sizes for chunk in self._chunks())

    def slice(self, items: range) -> list[Packed]:
        parts, first = [], 0
        for chunk in self._chunks():
            start, stop = max(items.start - first, 0), max(items.stop - first, 0)
            first += len(chunk.sizes)
            if sizes := chunk.sizes[start:stop]:
                offset = sum(chunk.sizes[:start])
                parts.append(Packed(chunk.data[offset : offset + sum(sizes)], sizes))
        return parts

    def add_packed(self, run: Packed) -> None:
        """Files that lie elsewhere, and stay there."""
        if self._sizes:
            self._full_chunks = self._chunks()
            self._use_chunk(self._chunk[self._used :])
        self._full_chunks.append(run)

    def add_contents(self, contents: bytes | Array) -> None:
        if self._used + len(contents) > len(self._chunk):
            self._next_chunk(len(contents), carried=0)
        # Unlike a memoryview, NumPy lets other threads run while it copies.
        data = np.frombuffer(contents, np.uint8) if isinstance(contents, bytes) else contents
        self._chunk[self._used : self._used + len(data)] = data
        self._add(len(contents))

    def add_path(self, path: str | os.PathLike[str]) -> None:
        descriptor, size = open_for_reading(path), 0
        try:
            while True:
                if self._used + size == len(self._view):
                    self._next_chunk(max(os.fstat(descriptor).st_size + 1, 2 * size), carried=size)
                count = read_into(descriptor, self._view[self._used + size :])
                size += count
                if count == 0 or is_at_end(descriptor, size):
                    break
        finally:
            close(descriptor)
        self._add(size)

    def release(self) -> None:
        self._full_chunks.clear()
        self._use_chunk(_NO_BYTES)

    def _chunks(self) -> list[Packed]:
        return [*self._full_chunks, Packed(self._chunk[: self._used], self._sizes)]

    def _add(self, size: int) -> None:
        self._sizes.append(size)
        self._used += size

    def _allocate(self, size: int) -> Array:
        self._allocated += size
        shared = (
            self._spare_memory(size) if size and self._allocated <= _MOST_SHARED_BYTES else None
        )
        return np.empty(size, np.uint8) if shared is None else shared

    def _use_chunk(self, chunk: Array) -> None:
        self._chunk, self._view, self._used = chunk, chunk.data, 0
        self._sizes: list[int] = []

    def _next_chunk(self, least_bytes: int, carried: int) -> None:
        chunk = self._allocate(max(least_bytes, min(2 * self._allocated, _CHUNK_BYTES)))
        chunk[:carried] = self._chunk[self._used : self._used + carried]
        if self._sizes:
            self._full_chunks = self._chunks()
        self._use_chunk(chunk)


@contextlib.contextmanager
def read_files(
    files: Sequence[File],
    spare_memory: SpareMemory,
    unread: dict[int, Error] | None,
    already_read: Sequence[Packed | None] = (),
) -> Iterator[Files]:
    """A path that cannot be read goes as an empty file, if `unread` takes its error.

    `already_read` has runs of the first files, and None for each that is still to be read.
    The memory is released when the block ends, even if the caller keeps an error's traceback.
    """
    already_read = already_read or _as_one_run(files)
    left = len(files) - sum(len(run.sizes) for run in already_read if run)
    contents = Files(spare_memory, min(left * _FIRST_CHUNK_BYTES_PER_FILE, _CHUNK_BYTES))
    contents.sources = files
    try:
        _add_files(contents, already_read, unread)
        yield contents
    finally:
        contents.release()


def _as_one_run(files: Sequence[File]) -> list[Packed]:
    first = files[0] if files else None
    return [first.run] if isinstance(first, PackedFile) and files == first.run.files() else []


def _add_files(
    contents: Files, already_read: Sequence[Packed | None], unread: dict[int, Error] | None
) -> None:
    runs, index = iter(already_read), 0
    while index < len(contents.sources):
        if run := next(runs, None):
            contents.add_packed(run)
            index += len(run.sizes)
            continue
        if isinstance(file := contents.sources[index], bytes | np.ndarray):
            contents.add_contents(file)
        elif isinstance(file, PackedFile):
            contents.add_contents(file.contents)
        else:
            try:
                contents.add_path(file)
            except OSError as error:
                report_unread(index, file, error.with_traceback(None), unread)
                contents.add_contents(b"")
        index += 1


def naming_path(message: str, file: object) -> str:
    return f"{message} (in {_printable(file)})" if isinstance(file, str | os.PathLike) else message


def report_unread(item: int, path: object, error: OSError, unread: dict[int, Error] | None) -> None:
    message = f"item {item}: cannot read {_printable(path)}: {error.strerror or error}"
    if unread is None:
        raise InvalidArgumentError(message) from None
    unread[item] = InvalidArgumentError(message)


def _printable(path: object) -> str:
    text = str(path)
    return text if text.isprintable() and text else repr(text)
