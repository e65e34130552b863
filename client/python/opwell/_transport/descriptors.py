"""Reading a file or writing a socket through its descriptor, with few releases of the GIL.

Python releases the GIL around every system call, and while other threads want it, each release
costs about as much as a small read. So the calls that do not wait for storage keep it.
"""

import ctypes
import io
import os
import socket
import sys

__all__ = ["close", "is_at_end", "open_for_reading", "read_into", "send_at_once"]


def open_for_reading(path: str | os.PathLike[str]) -> int:
    return os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))


if sys.platform == "linux":
    _libc = ctypes.PyDLL(None)
    _libc.lseek.argtypes = [ctypes.c_int, ctypes.c_long, ctypes.c_int]
    _libc.lseek.restype = ctypes.c_long

    def read_into(descriptor: int, buffer: memoryview) -> int:
        return os.readv(descriptor, [buffer])

    def is_at_end(descriptor: int, position: int) -> bool:
        """False if only another read can tell, as of a pipe."""
        if _libc.lseek(descriptor, 0, os.SEEK_END) == position:
            return True
        _libc.lseek(descriptor, position, os.SEEK_SET)
        return False

    def close(descriptor: int) -> None:
        _libc.close(descriptor)

    _libc.send.argtypes = [ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int]
    _libc.send.restype = ctypes.c_ssize_t
    _AT_ONCE = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)

    def send_at_once(descriptor: int, packet: bytes) -> bool:
        """False if the socket is closed or full."""
        return bool(_libc.send(descriptor, packet, len(packet), _AT_ONCE) == len(packet))

else:

    def read_into(descriptor: int, buffer: memoryview) -> int:
        return io.FileIO(descriptor, closefd=False).readinto(buffer) or 0

    def is_at_end(descriptor: int, position: int) -> bool:
        return False

    def close(descriptor: int) -> None:
        os.close(descriptor)

    def send_at_once(descriptor: int, packet: bytes) -> bool:
        return False
