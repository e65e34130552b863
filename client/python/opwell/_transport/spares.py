"""Memory for large results that arrive in messages."""

import collections
import contextlib
import threading
import weakref

import numpy as np

from opwell._arrays import Array
from opwell._transport.fork import closed_in_children

# malloc reuses a smaller block itself: see `wire.keep_freed_memory`.
_SMALLEST_BYTES = 31 << 20
_MOST_BYTES = 512 << 20
_SECONDS = 10.0


class _Shelf:
    def __init__(self) -> None:
        self.blocks: collections.deque[Array] = collections.deque()

    def close(self) -> None:
        self.blocks.clear()


def _put_back(shelf: "weakref.ref[_Shelf]", block: Array) -> None:
    """A collection can call this on any thread at any time, so it takes no lock."""
    if (kept := shelf()) and sum(x.nbytes for x in (*kept.blocks.copy(), block)) <= _MOST_BYTES:
        kept.blocks.append(block)


class Spares:
    """Keeps dropped results' memory for a while. New pages cost more than the copy into them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shelf: _Shelf | None = None
        self._expiry: threading.Timer | None = None

    def take(self, size: int) -> Array:
        """Uninitialized bytes, which come back when no array refers to them."""
        if not _SMALLEST_BYTES <= size <= _MOST_BYTES:
            return np.empty(size, np.uint8)
        with self._lock:
            shelf = self._shelf or self._open()
            # One that does not fit is freed, so that no size keeps the others out.
            block = shelf.blocks.popleft() if shelf.blocks else None
        if block is None or not size <= block.nbytes <= size + size // 8:
            block = np.empty(size, np.uint8)
        # A view of a view would refer to the block, and not to the loan.
        loan = np.frombuffer(block.data, np.uint8, size)
        weakref.finalize(loan, _put_back, weakref.ref(shelf), block).atexit = False
        return loan

    def release(self) -> None:
        """Frees what it keeps, and what is now on loan when that is dropped."""
        with self._lock:
            if self._expiry is not None:
                self._expiry.cancel()
            self._shelf = self._expiry = None

    def _open(self) -> _Shelf:
        # A forked child has no timer to release it.
        shelf, expiry = closed_in_children(_Shelf()), threading.Timer(_SECONDS, self.release)
        expiry.daemon = True
        # No thread starts while the interpreter is shutting down.
        with contextlib.suppress(RuntimeError):
            expiry.start()
            self._shelf, self._expiry = shelf, expiry
        return shelf
