import contextlib
import functools
import logging
import math
import operator
import os
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from opwell._arrays import Array, wire_dtype
from opwell._errors import ArgumentTypeError, Code, Error, InvalidArgumentError, is_interruption
from opwell._request import Items, OutputRef, Result, Step
from opwell._transport.address import check_owns_default_socket, choose_address
from opwell._transport.channel import CallError
from opwell._transport.connection import Connection, TransportCounts
from opwell._transport.credentials import Credentials, target_for
from opwell._transport.files import File, Files, read_files
from opwell._transport.mapping import keep_across_forks
from opwell._transport.on_demand import OnDemand, choose_on_demand
from opwell._transport.operation import Operation
from opwell._transport.piece import view_of
from opwell._transport.retry import answered, choose_wait, starters
from opwell._transport.small import run_small
from opwell.v1 import opwell_pb2 as pb

_QUERY_SECONDS = 10.0

_Self = TypeVar("_Self", bound="Client")


@dataclass(frozen=True)
class DeviceSummary:
    """One of a daemon's devices, and the work that it has done."""

    name: str
    model: str
    lanes: int
    memory_bytes: int
    batches: int
    items: int
    used_memory_bytes: int


@dataclass(frozen=True)
class DaemonInfo:
    """A daemon's devices, the memory that it has in use, and its totals since it started."""

    version: str
    devices: list[DeviceSummary]
    queue_bytes: int
    queue_limit_bytes: int
    shared_memory_bytes: int
    shared_memory_limit_bytes: int
    connections: int
    requests: int
    errors: int
    queue_nanoseconds: int
    shared_bytes: int
    inline_bytes: int
    warnings: list[str]


class Client:
    """A connection to a daemon, made by the first call.

    It is thread-safe, and works in a forked child. It pickles as its arguments, so a copy makes a
    connection of its own.

    Args:
        address: unix:PATH, HOST:PORT or dns:///NAME:PORT. By default OPWELL_ADDRESS, else the
            daemon's default socket. If no daemon is there and the wheel opwell-daemon is
            installed, the first call starts one. Windows and macOS have no default, and no
            unix:PATH.
        shared_memory: use it over a Unix socket. Without it tensors travel in the messages,
            which is far slower.
        timeout: seconds for each call. By default `run` waits as long as it takes.
        wait: seconds for which `run` keeps trying while the daemon is away or full; else
            OPWELL_WAIT. By default that is until its timeout, or two minutes without one, but a
            daemon that has never answered is not waited for.
        credentials: for TLS. By default they come from the environment.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        shared_memory: bool = True,
        timeout: float | None = None,
        wait: float | None = None,
        credentials: Credentials | None = None,
    ) -> None:
        is_named = address or os.environ.get("OPWELL_ADDRESS")
        self._on_demand = None if is_named else choose_on_demand()
        self._address = self._on_demand.address if self._on_demand else choose_address(address)
        self._shared_memory = shared_memory
        self._timeout = _checked_timeout(timeout)
        self._wait = choose_wait(wait)
        self._credentials = credentials or Credentials()
        self._connections: dict[int, Connection] = {}

    @property
    def address(self) -> str:
        """Where the daemon is looked for."""
        return self._address

    @property
    def transport_counts(self) -> TransportCounts:
        """Of this process's calls, since the client was made or last closed."""
        return self._connected().counts

    def apply(self, batch: Items, *steps: Step) -> Array:
        """Runs a chain of steps on a dense batch, and returns a dense batch."""
        return self.run(batch, steps).outputs[0].dense()

    def run(
        self,
        inputs: Items,
        steps: Sequence[Step],
        *,
        outputs: Sequence[OutputRef] = (),
        partial_results: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """Runs a chain of steps, each on the first output of the one before.

        Args:
            inputs: an array whose axis 0 counts items, or a list of items of any shapes.
            steps: from `opwell.steps`.
            outputs: names of the last step's outputs, or (step index, name) pairs. By default the
                last step's first output.
            partial_results: put an item's error in the result, and do not raise it.
            timeout: seconds, in place of the client's.
        """
        deadline = self._deadline(timeout)
        chain, connection = _checked_chain(steps), self._connected()
        if not (outputs or partial_results) and connection.has_run and time.monotonic() < deadline:
            outcome = run_small(connection, inputs, chain, deadline)
            if isinstance(outcome, Result):
                return outcome
            if outcome is not None:
                try:
                    raise outcome
                finally:
                    # The error refers to this frame, which must not refer back.
                    del outcome
        return Operation(connection, inputs, chain, outputs, partial_results, deadline).run()

    def submit(
        self,
        inputs: Items,
        steps: Sequence[Step],
        *,
        outputs: Sequence[OutputRef] = (),
        partial_results: bool = False,
        timeout: float | None = None,
    ) -> Future[Result]:
        """`run` in the background. The arrays must not change until it is done.

        The future can be cancelled until then, which ends the call in the daemon too. The timeout
        includes any wait behind this client's other background calls.
        """
        deadline = self._deadline(timeout)
        chain = _checked_chain(steps)
        connection = self._connected()
        return connection.background.submit(
            lambda cancellation: Operation(
                connection, inputs, chain, outputs, partial_results, deadline, cancellation
            ).run()
        )

    async def run_async(
        self,
        inputs: Items,
        steps: Sequence[Step],
        *,
        outputs: Sequence[OutputRef] = (),
        partial_results: bool = False,
        timeout: float | None = None,
    ) -> Result:
        """`run` for asyncio, on any event loop. Cancelling the task cancels the call."""
        import asyncio  # noqa: PLC0415 - slow to import, and whoever awaits has it already

        return await asyncio.wrap_future(
            self.submit(
                inputs, steps, outputs=outputs, partial_results=partial_results, timeout=timeout
            )
        )

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = np.uint8) -> Array:
        """Like `np.empty`, in shared memory if that can be had: the daemon reads it in place."""
        sizes = _checked_shape(shape)
        element = np.dtype(dtype)
        wire_dtype(element)
        connection = self._connected()
        if connection.pools and connection.sharing:
            with contextlib.suppress(OSError):
                size = math.prod(sizes) * element.itemsize
                block = connection.pools.arrays.allocate(size, self._deadline(None))
                block.take_link()
                connection.sharing.watch()
                keep_across_forks(block)
                return view_of(block.bytes(), 0, element, sizes)
        return np.empty(sizes, element)

    def list_ops(self) -> dict[str, pb.OpSchema]:
        """Each op's schema, as proto/opwell/v1/opwell.proto defines it."""
        return {op.name: op for op in pb.ListOpsResponse.FromString(self._query("ListOps")).ops}

    def info(self) -> DaemonInfo:
        """The daemon's devices, and the memory that it has in use."""

        def values(message: object, record: Any) -> dict[str, Any]:
            return {field.name: getattr(message, field.name) for field in fields(record)}

        reply = pb.GetInfoResponse.FromString(self._query("GetInfo"))
        info = values(reply, DaemonInfo)
        info["devices"] = [DeviceSummary(**values(each, DeviceSummary)) for each in reply.devices]
        info["warnings"] = list(reply.warnings)
        return DaemonInfo(**info)

    def ping(self) -> None:
        """An empty call. Raises UnavailableError if no daemon answers."""
        self._query("Ping")

    def close(self, *, cancel: bool = False) -> None:
        """Waits for background calls, or cancels them, and disconnects. A later call reconnects."""
        if connection := self._connections.pop(os.getpid(), None):
            connection.close(cancel)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(cancel=is_interruption(error))

    def __repr__(self) -> str:
        return f"opwell.Client({self._address!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_connections": {}}

    def _connected(self) -> Connection:
        pid = os.getpid()
        if connection := self._connections.get(pid):
            return connection
        # Any other came through a fork: its regions, locks and threads are the parent's.
        for parent in self._connections.copy().keys() - {pid}:
            self._connections.pop(parent, None)
        check_owns_default_socket(self._address)
        if self._on_demand:
            starters[self._address] = functools.partial(_start_daemon, self._on_demand)
            starters[self._address]()
        target = target_for(self._address, self._credentials)
        return self._connections.setdefault(
            pid, Connection(target, self._shared_memory, self._wait)
        )

    def _read_files(
        self, files: Sequence[File], unread: dict[int, Error] | None
    ) -> contextlib.AbstractContextManager[Files]:
        return read_files(files, self._spare_memory, unread)

    def _spare_memory(self, size: int) -> Array | None:
        pools = self._connected().pools
        block = pools.calls.allocate_spare(size) if pools else None
        return block.bytes() if block is not None else None

    def _deadline(self, timeout: float | None, default: float = math.inf) -> float:
        seconds = self._timeout if timeout is None else _checked_timeout(timeout)
        return time.monotonic() + (default if seconds is None else seconds)

    def _query(self, method: str, may_start: bool = True) -> bytes:
        """Calls a method whose request has no fields."""
        connection = self._connected()
        try:
            reply = connection.channel().call(method, b"", self._deadline(None, _QUERY_SECONDS))
        except CallError as error:
            is_away = error.code == Code.UNAVAILABLE
            if may_start and is_away and self._on_demand:
                _start_daemon(self._on_demand)
                return self._query(method, may_start=False)
            raise connection.explain(error) from None
        answered.add(self._address)
        return reply


def _start_daemon(daemon: OnDemand) -> None:
    """Unless it is running."""
    if not daemon.start():
        return
    with Client(daemon.address) as client:
        info = client.info()
    devices = ", ".join(device.name for device in info.devices)
    print(
        f"opwell: started a daemon on {devices}, at {daemon.address}. It exits when it has long "
        "had no clients; OPWELL_AUTOSTART=0 turns this off.",
        file=sys.stderr,
    )
    for warning in info.warnings:
        logging.getLogger("opwell").warning("%s", warning)


def _checked_timeout(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, int | float | np.integer | np.floating) or math.isnan(timeout):
        raise ArgumentTypeError(f"timeout is {timeout!r}; it must be a number of seconds or None")
    return float(timeout)


def _checked_chain(steps: Sequence[Step]) -> list[Step]:
    if not isinstance(steps, list) and not isinstance(steps, Iterable):
        raise ArgumentTypeError(f"steps is a {type(steps).__name__}; it must be a list of steps")
    return list(steps)


def _checked_shape(shape: int | Sequence[int]) -> list[int]:
    try:
        sizes = [operator.index(x) for x in (shape if isinstance(shape, Iterable) else [shape])]
    except TypeError:
        raise ArgumentTypeError(f"shape is {shape!r}; it must be integers") from None
    if min(sizes, default=0) < 0:
        raise InvalidArgumentError(f"shape is {sizes}; a size cannot be negative")
    return sizes
