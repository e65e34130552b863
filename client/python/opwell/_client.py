import contextlib
import math
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import Any, TypeVar

import grpc
import numpy as np
from numpy.typing import DTypeLike

from opwell._address import choose_address
from opwell._arrays import Array, wire_dtype
from opwell._connection import Connection, TransportCounts
from opwell._operation import Operation
from opwell._piece import view_of
from opwell._request import Items, OutputRef, Result, Step
from opwell.v1 import opwell_pb2 as pb

_QUERY_SECONDS = 10.0
# Calls of `submit` that are in flight at once; the others wait their turn.
_BACKGROUND_CALLS = 16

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


@dataclass(frozen=True)
class DaemonInfo:
    """A daemon's devices, and the memory that it has in use."""

    version: str
    devices: list[DeviceSummary]
    queue_bytes: int
    queue_limit_bytes: int
    shared_memory_bytes: int
    shared_memory_limit_bytes: int


class Client:
    """A connection to a daemon, made by the first call. Thread-safe.

    Args:
        address: unix:PATH, HOST:PORT or dns:///NAME:PORT. By default OPWELL_ADDRESS, else the
            daemon's default socket.
        shared_memory: use it over a Unix socket. Without it tensors travel in the messages,
            which is far slower.
        timeout: seconds for each call. By default `run` waits as long as it takes.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        shared_memory: bool = True,
        timeout: float | None = None,
    ) -> None:
        self._address = choose_address(address)
        self._shared_memory = shared_memory
        self._timeout = timeout
        self._reset()

    @property
    def address(self) -> str:
        return self._address

    @property
    def transport_counts(self) -> TransportCounts:
        return self._connected().counts

    def apply(self, batch: Array, *steps: Step) -> Array:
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
        timeout = self._timeout if timeout is None else timeout
        return Operation(self._connected(), inputs, steps, outputs, partial_results, timeout).run()

    def submit(self, inputs: Items, steps: Sequence[Step], **options: Any) -> Future[Result]:
        """`run` in the background. The arrays must not change until it is done."""
        self._connected()
        return self._background.submit(self.run, inputs, steps, **options)

    async def run_async(self, inputs: Items, steps: Sequence[Step], **options: Any) -> Result:
        """`run` for asyncio."""
        import asyncio  # noqa: PLC0415 - slow to import, and whoever awaits has it already

        return await asyncio.wrap_future(self.submit(inputs, steps, **options))

    def empty(self, shape: Sequence[int], dtype: DTypeLike = np.uint8) -> Array:
        """Like `np.empty`, in shared memory if that can be had: the daemon reads it in place."""
        element = np.dtype(dtype)
        wire_dtype(element)
        if (pool := self._connected().pool) is not None:
            with contextlib.suppress(OSError):
                block = pool.allocate(math.prod(shape) * element.itemsize, math.inf)
                return view_of(block.bytes(), 0, element, shape)
        return np.empty(shape, element)

    def list_ops(self) -> dict[str, pb.OpSchema]:
        """Each op's schema, as proto/opwell/v1/opwell.proto defines it."""
        return {op.name: op for op in self._query("ListOps", pb.ListOpsRequest()).ops}

    def info(self) -> DaemonInfo:
        def values(message: object, record: Any) -> dict[str, Any]:
            return {field.name: getattr(message, field.name) for field in fields(record)}

        reply = self._query("GetInfo", pb.GetInfoRequest())
        info = values(reply, DaemonInfo)
        info["devices"] = [DeviceSummary(**values(each, DeviceSummary)) for each in reply.devices]
        return DaemonInfo(**info)

    def ping(self) -> None:
        """An empty call. Raises UnavailableError if no daemon answers."""
        self._query("Ping", pb.PingRequest())

    def close(self) -> None:
        """Waits for background calls, and lets go of the daemon. A later call connects again."""
        connection = self._connected()
        self._background.shutdown()
        connection.close()
        self._reset()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"opwell.Client({self._address!r})"

    def _reset(self) -> None:
        self._background = ThreadPoolExecutor(_BACKGROUND_CALLS, "opwell")
        self._connection = Connection(self._address, self._shared_memory)

    def _connected(self) -> Connection:
        # After a fork, the regions and the threads are the parent's.
        if self._connection.pid != os.getpid():
            self._reset()
        return self._connection

    def _query(self, method: str, request: object) -> Any:
        connection = self._connected()
        stub = connection.stub()
        timeout = _QUERY_SECONDS if self._timeout is None else self._timeout
        try:
            return stub.methods[method](request, **connection.call_options(timeout))
        except grpc.RpcError as error:
            raise connection.explain(error, stub) from None
