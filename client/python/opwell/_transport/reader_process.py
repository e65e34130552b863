"""The program that reads files into shared memory. `readers.py` starts it, and says why.

It runs as a script and imports only the standard library, so it starts in milliseconds.

A request names a chunk of a region. The chunk starts with an int64 for each file, which gets the
file's size, or UNREAD. The files go after those, one after another, over the list of their names.
"""

import contextlib
import mmap
import os
import socket
import stat
import struct
import sys
import time

REQUEST = struct.Struct("=Qqqqq")
"""The region's handle; the chunk's offset and length; the number of files; the names' length."""
SIZE_BYTES = 8
UNREAD = -1
# A mapping keeps a region's memory after the client has given it back.
_MAPPING_SECONDS = 2
# These mean something else in each process.
_OWN_FILES = (b"/proc/", b"/dev/fd/", b"/dev/std")


def _read(name: bytes, space: memoryview) -> int:
    if name.startswith(_OWN_FILES):
        return UNREAD
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
    try:
        status = os.fstat(descriptor)
        size = status.st_size
        fits = stat.S_ISREG(status.st_mode) and 0 < size < len(space)
        return size if fits and os.readv(descriptor, [space]) == size else UNREAD
    finally:
        os.close(descriptor)


def _fill(chunk: memoryview, count: int, names_length: int) -> None:
    used = count * SIZE_BYTES
    sizes = chunk[:used].cast("q")
    folder, *names = bytes(chunk[used : used + names_length]).split(b"\0")
    os.chdir(folder)
    for index, name in enumerate(names):
        try:
            sizes[index] = size = _read(name, chunk[used:])
        except OSError:
            continue
        used += max(size, 0)


def _serve(requests: socket.socket) -> None:
    # By handle, with the time of last use.
    regions: dict[int, tuple[memoryview, float]] = {}
    while True:
        with contextlib.suppress(BlockingIOError):
            packet, files, _, _ = socket.recv_fds(requests, REQUEST.size, 2)
            if not packet:
                return
            handle, offset, length, count, names_length = REQUEST.unpack(packet)
            with open(files[0], "rb", 0) as region, socket.socket(fileno=files[1]) as reply:
                with contextlib.suppress(OSError):
                    regions[handle] = (
                        regions[handle][0] if handle in regions else _mapped(region.fileno()),
                        time.monotonic(),
                    )
                    _fill(regions[handle][0][offset : offset + length], count, names_length)
                with contextlib.suppress(OSError):
                    reply.send(b".")
        oldest = time.monotonic() - _MAPPING_SECONDS
        regions = {handle: kept for handle, kept in regions.items() if kept[1] > oldest}


def _mapped(file: int) -> memoryview:
    return memoryview(mmap.mmap(file, 0, mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)))


def main(processes: int) -> None:
    requests = socket.socket(fileno=0)
    # With this timeout a request wakes one process. With Python's own it would wake them all.
    requests.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 1, 0))
    children = []
    for _ in range(processes - 1):
        with contextlib.suppress(OSError):
            if (child := os.fork()) == 0:
                _serve(requests)
                return
            children.append(child)
    _serve(requests)
    for child in children:
        os.waitpid(child, 0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
