"""Reading files into shared memory in other processes.

Each system call releases the GIL, and must then wait for it. Threads therefore read only about
30,000 files a second together, and they slow a training loop as they do. A few small processes,
which start once, read a chunk of files for each message instead.
"""

import contextlib
import itertools
import math
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opwell._transport import reader_process
from opwell._transport.background import Cancellation
from opwell._transport.files import Packed
from opwell._transport.fork import at_fork, closed_in_children
from opwell._transport.mapping import Mapping
from opwell._transport.pool import Pool
from opwell._transport.reader_process import REQUEST, SIZE_BYTES, UNREAD
from opwell._transport.regions import Block, Region
from opwell.v1 import opwell_pb2 as pb

# More than memory bandwidth needs, for storage that is slow to answer.
_PROCESSES = 8
# Readers that keep ending cannot work here.
_MOST_STARTS = 4
_MOST_CHUNK_FILES = 128
# Chunks come in few sizes, so that they take each other's places.
_SMALLEST_CHUNK, _LARGEST_CHUNK = 256 << 10, 16 << 20
_SPARE_FACTOR = 1.25
_FIRST_MEAN_FILE_BYTES = 128 << 10
# Of one batch. Its other files are read into ordinary memory.
_MOST_BATCH_BYTES = 128 << 20
_UNREAD_BYTES = UNREAD.to_bytes(SIZE_BYTES, sys.byteorder, signed=True)


class FileRegion(Region):
    """A region that keeps its descriptor, for the readers to map."""

    def _map(self, file: int, response: pb.RegionResponse) -> Mapping:
        self.file = closed_in_children(open(os.dup(file), "rb", 0))  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        return super()._map(file, response)


class _Processes:
    """They take requests from one socket, and end when it closes."""

    def __init__(self) -> None:
        if not (sys.executable and os.path.isfile(reader_process.__file__)) or hasattr(
            sys, "frozen"
        ):
            raise FileNotFoundError("there is no Python interpreter or no program to run")
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.requests = closed_in_children(ours)
        ours.settimeout(None)
        weakref.finalize(self, ours.close)
        theirs.settimeout(None)
        with theirs:
            # Their own session keeps Ctrl-C from ending them.
            self.first = subprocess.Popen(
                [sys.executable, "-I", "-S", reader_process.__file__, str(_PROCESSES)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )


class _Starter:
    """The same readers serve all of a process's clients."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._processes: _Processes | None = None
        self._starts = 0

    def running(self) -> _Processes:
        with self._lock:
            if self._processes is None or self._processes.first.poll() is not None:
                self._starts += 1
                if self._starts > _MOST_STARTS:
                    raise ChildProcessError("the readers keep ending")
                self._processes = _Processes()
            return self._processes


_starter = _Starter()
at_fork(after_in_child=_starter.forget)


class _Chunk(NamedTuple):
    block: Block
    files: int

    def contents(self) -> Iterator[Packed | None]:
        memory, start = self.block.bytes(), self.files * SIZE_BYTES
        sizes = memory[:start].view(np.int64).tolist()
        if UNREAD not in sizes:
            yield Packed(memory[start : start + sum(sizes)], sizes)
            return
        for is_unread, group in itertools.groupby(sizes, UNREAD.__eq__):
            run = list(group)
            if is_unread:
                yield from [None] * len(run)
            else:
                yield Packed(memory[start : start + sum(run)], run)
                start += sum(run)


class _Replies:
    """A socket on which each chunk's reader sends a byte when it has finished."""

    def __init__(self) -> None:
        self.ours, self.theirs = map(closed_in_children, socket.socketpair())
        if self.ours.gettimeout() is not None:
            self.ours.settimeout(None)
        self.expected = 0

    def result(self) -> bytes:
        self.theirs.close()
        received = b""
        while len(received) < self.expected:
            if not (more := self.ours.recv(self.expected - len(received), socket.MSG_WAITALL)):
                break
            received += more
        return received

    def cancel(self) -> None:
        with contextlib.suppress(OSError):
            self.ours.shutdown(socket.SHUT_RDWR)


class Readers:
    """Reads into the regions of one pool. Thread-safe."""

    def __init__(self, side_socket_path: str) -> None:
        self.pool = Pool(side_socket_path, wants_spare_room=False, region_type=FileRegion)
        self._mean_file_bytes: float = _FIRST_MEAN_FILE_BYTES

    def read(
        self,
        paths: Sequence[Any],
        cancellation: Cancellation,
        deadline: float,
        most_pool_bytes: float,
    ) -> list[Packed | None]:
        """Runs of files, and None for each file that the caller must read or report itself.

        The list may cover only the first files, or none.
        """
        if not isinstance(paths[0], str | os.PathLike):
            return []
        chunks: list[_Chunk] = []
        finished = False
        try:
            replies = _Replies()
            with replies.ours, replies.theirs:
                with contextlib.suppress(OSError):
                    self._request(
                        paths,
                        chunks,
                        replies,
                        lambda x: self._allocate(x, deadline, most_pool_bytes),
                    )
                finished = len(cancellation.wait_for(replies)) == replies.expected
        except OSError:
            pass
        finally:
            if not finished:
                # A reader may still be writing there.
                self.pool.retire({chunk.block.region.handle for chunk in chunks})
        cancellation.check()
        return [run for chunk in chunks for run in chunk.contents()] if finished else []

    def learn_sizes(self, total_bytes: int, files: int) -> None:
        mean = total_bytes / max(files, 1)
        is_guess = self._mean_file_bytes == _FIRST_MEAN_FILE_BYTES
        self._mean_file_bytes = mean if is_guess else (3 * self._mean_file_bytes + mean) / 4

    def _allocate(self, size: int, deadline: float, most_pool_bytes: float) -> Block | None:
        if self.pool.capacity() >= most_pool_bytes:
            return self.pool.cut(size)
        return self.pool.allocate(size, deadline)

    def _request(
        self,
        paths: Sequence[Any],
        chunks: list[_Chunk],
        replies: _Replies,
        allocate: Callable[[int], Block | None],
    ) -> None:
        requests, folder = _starter.running().requests, os.getcwd()
        file_bytes = _SPARE_FACTOR * self._mean_file_bytes + SIZE_BYTES
        most_files = min(max(int(_LARGEST_CHUNK / file_bytes), 1), _MOST_CHUNK_FILES)
        files = math.ceil(len(paths) / math.ceil(len(paths) / most_files))
        length = max(1 << int(files * file_bytes).bit_length(), _SMALLEST_CHUNK)
        for first in range(0, len(paths), files)[: _MOST_BATCH_BYTES // length]:
            own = paths[first : first + files]
            names, start = _joined(folder, own), len(own) * SIZE_BYTES
            if not names or start + len(names) > length or (block := allocate(length)) is None:
                return
            block.take_link()
            memory = block.bytes()
            memory.data[: start + len(names)] = _UNREAD_BYTES * len(own) + names
            chunks.append(_Chunk(block, len(own)))
            region: Any = block.region
            request = REQUEST.pack(region.handle, block.offset, length, len(own), len(names))
            socket.send_fds(requests, [request], [region.file.fileno(), replies.theirs.fileno()])
            replies.expected += 1


def _joined(folder: str, paths: Sequence[Any]) -> bytes:
    """With zero bytes between them. Empty unless they are all valid paths."""
    try:
        names = os.fsencode("\0".join([folder, *map(os.fspath, paths)]))
    except (TypeError, ValueError):
        return b""
    return names if names.count(0) == len(paths) else b""
