"""What a forked child must not keep of its parent's."""

import os
import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar


class _Closable(Protocol):
    def close(self) -> None: ...


_File = TypeVar("_File", bound=_Closable)
_files: weakref.WeakSet[_Closable] = weakref.WeakSet()


def at_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def closed_in_children(file: _File) -> _File:
    """For spare memory, or a socket or pipe whose other end must learn when this process ends."""
    _files.add(file)
    return file


def _close_files() -> None:
    for file in list(_files):
        file.close()


at_fork(after_in_child=_close_files)
