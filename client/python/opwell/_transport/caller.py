"""What a pipeline calls in place of a client, while it prepares one batch of many."""

import collections
import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

from opwell._device import Card
from opwell._errors import Error
from opwell._request import Items, OutputRef, Result, Step
from opwell._transport.background import Cancellation
from opwell._transport.client import Client
from opwell._transport.files import Files, read_files
from opwell._transport.operation import Operation

# More add no speed, and each one's files take shared memory.
_MOST_BATCHES_AT_ONCE = 6


class Caller:
    """Its calls can be cancelled, leave their results on `card` if they can, and are timed."""

    def __init__(self, client: Client, card: Card | None, cancellation: Cancellation) -> None:
        self._client, self.card, self._cancellation = client, card, cancellation
        self._connection = client._connected()
        self.seconds: dict[str, float] = collections.defaultdict(float)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """For a caller that does not itself limit how many batches it prepares at once."""
        deadline, weight = self._client._deadline(None), 1 / _MOST_BATCHES_AT_ONCE
        turn = self._connection.batches.take(weight, deadline, self._cancellation)
        try:
            yield
        finally:
            turn.end()

    @contextlib.contextmanager
    def timing(self, what: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - start

    def run(
        self,
        inputs: Items,
        steps: Sequence[Step],
        *,
        outputs: Sequence[OutputRef] = (),
        partial_results: bool = False,
    ) -> Result:
        self._cancellation.check()
        deadline = self._client._deadline(None)
        operation = Operation(
            self._connection,
            inputs,
            steps,
            outputs,
            partial_results,
            deadline,
            self._cancellation,
            self.card,
        )
        with self.timing("queue"):
            result = operation.run()
        self.seconds["queue"] -= result.run_seconds
        self.seconds["kernels"] += result.run_seconds
        return result

    @contextlib.contextmanager
    def _read_files(self, files: Sequence[Any], unread: dict[int, Error] | None) -> Iterator[Files]:
        pools, sharing = self._connection.pools, self._connection.sharing
        with contextlib.ExitStack() as stack:
            with self.timing("files"):
                runs = []
                if pools and sharing:
                    deadline, most = self._client._deadline(None), pools.calls.allowance() / 2
                    runs = pools.readers.read(files, self._cancellation, deadline, most)
                    sharing.watch()
                contents = stack.enter_context(
                    read_files(files, self._client._spare_memory, unread, runs)
                )
                runs.clear()
                if pools:
                    pools.readers.learn_sizes(sum(contents.sizes()), len(files))
            yield contents
