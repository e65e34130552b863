"""Batches that are prepared ahead in the background, and taken in order."""

import atexit
import collections
import itertools
import numbers
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from opwell._device import Card
from opwell._errors import InvalidArgumentError
from opwell._pipeline.waits import Waits
from opwell._transport.background import Cancellation
from opwell._transport.caller import Caller
from opwell._transport.client import Client
from opwell._transport.sharing import Sharing

# Enough for reading, planning and the GPU's work to overlap.
DEFAULT_PREFETCH = 4

Prepare = Callable[[Any, int, Caller], Any]
"""Takes a batch and its index, on a background thread."""

_Ahead = collections.deque[Future[tuple[Any, dict[str, float]]]]
_Self = TypeVar("_Self", bound="Stream")


def checked_prefetch(prefetch: int) -> int:
    if not isinstance(prefetch, numbers.Integral) or prefetch < 0:
        raise InvalidArgumentError(f"prefetch is {prefetch!r}; it must be an integer, 0 or more")
    return int(prefetch)


class Stream:
    """An iterator over prepared batches. Closing it, or dropping it, cancels those that are ahead.

    A batch's error is raised in its turn, and the stream can go on after it. The source is read
    only on the caller's thread, so its own random draws happen in a fixed order.
    """

    def __init__(
        self,
        source: Iterable[Any],
        prepare: Prepare,
        client: Client,
        card: Card | None,
        prefetch: int,
    ) -> None:
        self._started = time.perf_counter()
        self._prefetch = checked_prefetch(prefetch)
        self._source, self._indices = iter(source), itertools.count()
        self._prepare, self._client, self._card = prepare, client, card
        self._waits = Waits()
        self._source_seconds = 0.0
        self._ahead: _Ahead = collections.deque()
        self._cancel = weakref.finalize(self, _cancel, self._ahead, client._connected().sharing)
        _streams.add(self)
        self._fill(self._prefetch)

    @property
    def waits(self) -> Waits:
        """How long the loop has waited for its batches so far, and for what."""
        return self._waits

    def close(self) -> None:
        """Ends the stream. The batches that it has given stay valid."""
        self._source = iter(())
        self._cancel()

    def __iter__(self: _Self) -> _Self:
        return self

    def __next__(self) -> Any:
        self._fill(self._prefetch + 1)
        if not self._ahead:
            raise StopIteration
        start = time.perf_counter()
        # It stays in the queue while this waits, so Ctrl-C loses no batch.
        self._ahead[0].exception()
        batch, seconds = self._ahead.popleft().result()
        end = time.perf_counter()
        # The wait is shared among the causes as the batch's own time was.
        scale = (end - start) / max(sum(seconds.values()), 1e-9)
        causes = {name: x * scale for name, x in seconds.items()}
        causes["dataset"], self._source_seconds = self._source_seconds, 0.0
        self._waits = self._waits._after_batch(end - self._started, causes)
        return batch

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fill(self, count: int) -> None:
        while len(self._ahead) < count:
            start = time.perf_counter()
            try:
                batch = next(self._source)
            except StopIteration:
                self._source = iter(())
                return
            except Exception as error:
                next(self._indices)
                self._ahead.append(Future())
                self._ahead[-1].set_exception(error)
                return
            finally:
                self._source_seconds += time.perf_counter() - start
            work = _work(self._prepare, batch, next(self._indices), self._client, self._card)
            self._ahead.append(self._client._connected().background.submit(work))


def _work(
    prepare: Prepare, batch: Any, index: int, client: Client, card: Card | None
) -> Callable[[Cancellation], tuple[Any, dict[str, float]]]:
    def run(cancellation: Cancellation) -> tuple[Any, dict[str, float]]:
        start, caller = time.perf_counter(), Caller(client, card, cancellation)
        prepared = prepare(batch, index, caller)
        rest = time.perf_counter() - start - sum(caller.seconds.values())
        return prepared, {**caller.seconds, "client": rest}

    return run


def _cancel(ahead: _Ahead, sharing: Sharing | None) -> None:
    if ahead and sharing:
        sharing.give_back_soon()
    while ahead:
        ahead.pop().cancel()


def _cancel_at_exit() -> None:
    for stream in list(_streams):
        for future in stream._ahead.copy():
            future.cancel()


_streams: weakref.WeakSet[Stream] = weakref.WeakSet()
# The interpreter waits for the background threads before it runs the hooks of `atexit`.
getattr(threading, "_register_atexit", atexit.register)(_cancel_at_exit)
