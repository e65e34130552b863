"""One request, from cutting it into messages to joining their replies."""

import collections
import contextlib
import functools
import itertools
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opwell._arrays import ALIGNMENT, Array
from opwell._device import Card
from opwell._errors import (
    Code,
    DamagedFileWarning,
    DeadlineExceededError,
    Error,
    InvalidArgumentError,
    error_for,
)
from opwell._request import Items, Output, OutputRef, Result, Step
from opwell._schemas import SCHEMAS
from opwell._transport.background import Cancellation
from opwell._transport.channel import TOO_LARGE, Call, CallError
from opwell._transport.connection import Connection
from opwell._transport.files import Files, naming_path
from opwell._transport.inline import CommonFields, DenseOutputs, InlinePiece
from opwell._transport.piece import Piece, describe, padded_bytes
from opwell._transport.pools import Pools
from opwell._transport.regions import RegionRefusedError
from opwell._transport.retry import Backoff, answered
from opwell._transport.splitter import Splitter
from opwell._transport.turns import Turn
from opwell.v1 import opwell_pb2 as pb

# gRPC moves messages of this size fastest, and buffers a whole one before the daemon can refuse.
_INLINE_PIECE_BYTES = 4 << 20
# When several calls keep the GIL busy, fewer messages save more than the smaller ones overlap.
_CROWDED_PIECE_BYTES = 8 << 20
_SHARED_PIECE_BYTES = 256 << 20
# Of outputs on a GPU, where pieces cost a copy to join.
_CARD_PIECE_BYTES = 1 << 30
_CARD_ALIGNMENT = 256
# With the client's limit below, this fills a link of 20 ms at gRPC's top speed.
_INLINE_WINDOW = 16
_SHARED_WINDOW = 2
# Inputs and outputs, of all of a client's threads.
_SHARED_BYTES_IN_FLIGHT, _INLINE_BYTES_IN_FLIGHT = 512 << 20, 256 << 20
# A smaller piece never waits for its turn.
_SMALLEST_QUEUED_BYTES = 4 << 20
# After this many, the items go inline.
_MOST_REGION_FAILURES = 2
_MOST_REMEMBERED_CHAINS = 256
# With these, the daemon has surely stopped writing to the call's output space.
ANSWERS = (Code.INVALID_ARGUMENT, Code.RESOURCE_EXHAUSTED, Code.FAILED_PRECONDITION)


class _Unsent(NamedTuple):
    """Items that have yet to be sent, or must be sent again."""

    items: range
    lost_regions: int = 0
    output_bytes: int = 0


class _NoTurnError(Exception):
    """A piece must wait for others, while its own request has some in flight."""


@dataclass
class _Flight:
    todo: _Unsent
    piece: Piece | InlinePiece
    why_not_shared: str
    # Whether the request had other messages to send or in flight.
    has_other_messages: bool
    # None for a message that goes as a blocking call: gRPC spends a thread on any other.
    call: Call | None = None


class Operation:
    def __init__(
        self,
        connection: Connection,
        inputs: Items,
        steps: Sequence[Step],
        outputs: Sequence[OutputRef],
        partial_results: bool,
        deadline: float,
        cancellation: Cancellation | None = None,
        card: Card | None = None,
    ) -> None:
        """With a card, the outputs stay there if they can."""
        self._connection = connection
        self._steps = steps
        self._common = describe(steps, outputs, partial_results)
        self._inline_fields: CommonFields | None = None
        self._ops = tuple(step.op for step in steps)
        self._card = card if card and not has_labels(self._ops) else None
        self._splitter = Splitter(inputs, steps)
        self._dense = DenseOutputs(
            self._splitter.count, isinstance(inputs, np.ndarray), connection.spares
        )
        self._files = inputs.sources if isinstance(inputs, Files) else None
        self._deadline = deadline
        self._cancellation = cancellation
        self._todo = collections.deque([_Unsent(range(self._splitter.count))])
        self._flights: collections.deque[_Flight] = collections.deque()
        # Learnt from the daemon: that its queue cannot take several pieces, and how many items make
        # outputs of a good size, by whether they are shared.
        self._one_at_a_time = False
        self._most_items: dict[bool, int] = {}
        self._backoff: Backoff | None = None
        self._refusals = 0
        self._is_crowded = connection.pieces.is_busy()
        # By the first item of a piece that is being made, or is in flight.
        self._turns: dict[int, Turn] = {}
        # By first item.
        self._received: dict[int, tuple[list[list[Array]], pb.RunResponse]] = {}

    def run(self) -> Result:
        try:
            while self._todo or self._flights:
                with contextlib.suppress(_NoTurnError):
                    while self._todo and self._has_room():
                        self._send(self._todo.popleft())
                first = self._flights[0].todo
                self._receive_first()
                # By now the piece's memory is free for the next one.
                self._end_turn(first)
        except Error as error:
            # Whoever keeps the error must not keep the pieces, which its frames refer to.
            error.__context__ = None
            raise error.with_traceback(None) from None
        else:
            result = self._join()
            for item, message in result.warnings.items():
                text = f"item {item}: {message}"
                # The stack's depth varies, and the message names what matters.
                warnings.warn(
                    naming_path(text, self._files and self._files[item]), DamagedFileWarning, 1
                )
            return result
        finally:
            self._abandon_calls()

    def _abandon_calls(self) -> None:
        self._received.clear()
        del self._dense
        while self._flights:
            flight = self._flights.pop()
            flight.piece.retire_output_region()
            if flight.call is not None:
                flight.call.cancel()
        for turn in self._turns.values():
            turn.end()

    def _has_room(self) -> bool:
        if not self._flights or self._one_at_a_time:
            return not self._flights
        shared = self._flights[-1].piece.shared
        return len(self._flights) < (_SHARED_WINDOW if shared else _INLINE_WINDOW)

    def _pack(self, todo: _Unsent, shared: bool) -> tuple[range, Piece | InlinePiece]:
        connection, most_bytes = self._connection, self._piece_bytes(shared)
        wanted = todo.items[: self._most_items.get(shared)]
        items = self._splitter.cut(wanted, most_bytes)
        item_output = connection.output_sizes.get(self._ops, 0)
        if not shared and self._is_crowded and connection.takes_large_messages and item_output:
            wanted = wanted[: max(_CROWDED_PIECE_BYTES // item_output, len(items))]
            items = self._splitter.cut(wanted, _CROWDED_PIECE_BYTES)
        lists = self._splitter.lists(items)
        expected = item_output * len(items)

        def space(most: int) -> int:
            fits = todo.output_bytes <= most or len(items) == 1
            size = todo.output_bytes if todo.output_bytes and fits else min(expected, most)
            # Most ops keep their input's size. If this is short, the daemon says by how much.
            return max(size, padded_bytes(lists[0]))

        block = None
        if self._card and (shared or not connection.pools):
            size = space(_CARD_PIECE_BYTES)
            block = connection.allocate_on_card(self._card, size, self._deadline)
        pools, output = connection.pools if shared else None, block or space(most_bytes)
        if isinstance(output, int):
            self._take_turn(todo, output + sum(map(padded_bytes, lists)), pools)
        if pools is None:
            self._inline_fields = self._inline_fields or CommonFields(self._common, self._steps)
            return items, InlinePiece(self._inline_fields, lists, items, self._dense)
        try:
            piece = Piece(self._common, self._steps, lists, items, pools, output, self._deadline)
        except OSError:
            self._end_turn(todo)
            raise
        return items, piece

    def _take_turn(self, todo: _Unsent, size: int, pools: Pools | None) -> None:
        if size < _SMALLEST_QUEUED_BYTES:
            return
        most: float = _INLINE_BYTES_IN_FLIGHT
        if pools:
            most = min(_SHARED_BYTES_IN_FLIGHT, pools.calls.allowance() / 2)
        turns, weight = self._connection.pieces, size / max(most, 1)
        if not self._flights:
            self._turns[todo.items.start] = turns.take(weight, self._deadline, self._cancellation)
        elif turn := turns.take_if_free(weight):
            self._turns[todo.items.start] = turn
        else:
            self._todo.appendleft(todo)
            raise _NoTurnError

    def _end_turn(self, todo: _Unsent) -> None:
        if turn := self._turns.pop(todo.items.start, None):
            turn.end()

    def _send(self, todo: _Unsent) -> None:
        if time.monotonic() >= self._deadline:
            raise DeadlineExceededError("the timeout passed before the call was sent")
        wants_sharing = self._connection.pools is not None
        why_not_shared = ""
        if wants_sharing and todo.lost_regions >= _MOST_REGION_FAILURES:
            why_not_shared = "the daemon keeps losing its regions"
        try:
            items, piece = self._pack(todo, wants_sharing and not why_not_shared)
        except OSError as error:
            # The piece in flight will give its memory back.
            if self._flights and self._flights[-1].piece.shared:
                self._one_at_a_time = True
                self._todo.appendleft(todo)
                return
            if isinstance(error, RegionRefusedError) and self._may_ask_again(error):
                self._todo.appendleft(todo)
                return
            why_not_shared = str(error)
            items, piece = self._pack(todo, shared=False)
        self._refusals = 0
        if piece.shared and self._connection.sharing:
            self._connection.sharing.watch()
        if rest := todo.items[len(items) :]:
            self._todo.appendleft(_Unsent(rest))

        has_other_messages = bool(self._flights or (self._todo and not self._one_at_a_time))
        flight = _Flight(todo._replace(items=items), piece, why_not_shared, has_other_messages)
        self._flights.append(flight)
        if has_other_messages or self._cancellation is not None:
            channel, deadline = self._connection.channel(), self._deadline
            read = piece.unpack_early if isinstance(piece, InlinePiece) else None

            def start() -> Call:
                return channel.start("Run", piece.request(), deadline, read)

            is_worth_a_thread = has_other_messages and not piece.shared
            flight.call = self._connection.senders.start(start) if is_worth_a_thread else start()

    def _may_ask_again(self, refusal: RegionRefusedError) -> bool:
        """Inline is so much slower that a short wait for shared memory is worth it."""
        if not (sharing := self._connection.sharing):
            return False
        self._connection.channel()
        self._refusals += 1
        sleep = (self._cancellation or time).sleep
        return sharing.after_refusal(refusal.size, self._refusals, self._deadline, sleep)

    def _piece_bytes(self, shared: bool) -> int:
        if not shared or self._connection.pools is None:
            return _INLINE_PIECE_BYTES
        # The inputs and outputs of two pieces in flight, and some room for held results.
        return int(min(_SHARED_PIECE_BYTES, max(self._connection.pools.calls.allowance(), 6) / 6))

    def _wait_for(self, flight: _Flight) -> bytes:
        if flight.call is None:
            return self._connection.channel().call("Run", flight.piece.request(), self._deadline)
        if self._cancellation is None:
            return flight.call.result()
        return self._cancellation.wait_for(flight.call)

    def _receive_first(self) -> None:
        flight = self._flights[0]
        todo, piece = flight.todo, flight.piece
        try:
            message = self._wait_for(flight)
        except CallError as error:
            self._recover(flight, error)
            return
        self._flights.popleft()
        reply, outputs = piece.unpack(message)
        self._backoff = None
        answered.add(self._connection.address)
        most_bytes = _CARD_PIECE_BYTES if piece.on_card else self._piece_bytes(piece.shared)
        fitting = reply.fitting_items
        if reply.output_space_needed > most_bytes:
            fitting = max(len(todo.items) * most_bytes // reply.output_space_needed, 1)
        if 0 < fitting < len(todo.items):
            self._most_items[piece.shared] = fitting
            self._todo.appendleft(todo._replace(output_bytes=0))
            return
        if reply.output_space_needed > piece.offered_bytes:
            self._todo.appendleft(todo._replace(output_bytes=reply.output_space_needed))
            return
        self._connection.count_message(piece.shared, flight.why_not_shared)
        if todo.items:
            alignment = _CARD_ALIGNMENT if piece.on_card else ALIGNMENT
            self._learn_output_size(outputs, len(todo.items), alignment)
        self._received[todo.items.start] = (outputs, reply)

    def _learn_output_size(self, outputs: list[list[Array]], items: int, alignment: int) -> None:
        sizes = self._connection.output_sizes
        if len(sizes) > _MOST_REMEMBERED_CHAINS:
            sizes.clear()
        total = sum(batch.nbytes + alignment for batches in outputs for batch in batches)
        sizes[self._ops] = -(-total // items)

    def _recover(self, flight: _Flight, error: CallError) -> None:
        if error.code in (Code.NOT_FOUND, Code.UNAVAILABLE):
            flight.piece.retire_regions()
        elif error.code not in ANSWERS:
            flight.piece.retire_output_region()
        self._flights.popleft()
        items, is_too_large = (
            flight.todo.items,
            TOO_LARGE in error.details and not flight.piece.shared,
        )
        if is_too_large and self._splitter.cut(items, _INLINE_PIECE_BYTES) != items:
            self._connection.takes_large_messages = False
            self._todo.appendleft(flight.todo)
            return
        if error.code == Code.RESOURCE_EXHAUSTED and flight.has_other_messages:
            self._one_at_a_time = True
            self._todo.appendleft(flight.todo)
            return
        # That may only mean that the daemon has restarted since the last call.
        if error.code == Code.NOT_FOUND and flight.piece.shared:
            self._todo.appendleft(flight.todo._replace(lost_regions=flight.todo.lost_regions + 1))
            return
        connection, pause = self._connection, None
        if error.code in (Code.RESOURCE_EXHAUSTED, Code.UNAVAILABLE):
            self._todo.appendleft(flight.todo)
            # The others were sent before the pause, and say nothing of how things stand after it.
            if self._flights:
                self._one_at_a_time = True
                return
            self._backoff = self._backoff or Backoff(
                connection.address, error.code, connection.wait, self._deadline
            )
            pause = self._backoff.next_pause()
        if pause is None:
            raise connection.explain(error) from None
        self._end_turn(flight.todo)
        (self._cancellation or time).sleep(pause)

    def _join(self) -> Result:
        (first, reply), *later = (self._received[at] for at in sorted(self._received))
        if later:
            parts, replies = zip((first, reply), *later, strict=True)
            _continue_labels(parts, replies)
            first = [list(itertools.chain(*output)) for output in zip(*parts, strict=True)]
            reply = pb.RunResponse(
                errors=[error for each in replies for error in each.errors],
                warnings=[warning for each in replies for warning in each.warnings],
                queue_nanoseconds=max(each.queue_nanoseconds for each in replies),
                run_nanoseconds=max(each.run_nanoseconds for each in replies),
                batch_size=max(each.batch_size for each in replies),
            )
        return Result(
            outputs=[Output(self._dense.joined(i, batches)) for i, batches in enumerate(first)],
            errors={error.item: error_for(error.code, error.message) for error in reply.errors},
            queue_seconds=reply.queue_nanoseconds / 1e9,
            run_seconds=reply.run_nanoseconds / 1e9,
            batch_size=reply.batch_size,
            warnings={warning.item: warning.message for warning in reply.warnings},
        )


@functools.lru_cache(_MOST_REMEMBERED_CHAINS)
def has_labels(ops: tuple[str, ...]) -> bool:
    """Labels are made unique across a batch on the host."""
    return any(x.continues_from for op in ops if op in SCHEMAS for x in SCHEMAS[op].outputs)


def _continue_labels(parts: Sequence[list[list[Array]]], replies: Sequence[pb.RunResponse]) -> None:
    for output, counts in enumerate(zip(*(reply.last_labels for reply in replies), strict=True)):
        if sum(counts) >= 2**31:
            raise InvalidArgumentError(f"the batch has {sum(counts)} labels, too many for int32")
        for part, earlier in zip(parts[1:], itertools.accumulate(counts), strict=False):
            for labels in part[output] if earlier else ():
                np.add(labels, (labels != 0) * np.int32(earlier), out=labels)
