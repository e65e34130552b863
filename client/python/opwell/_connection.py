"""What a client's calls share."""

import logging
import os
import secrets
import sys
import threading
from dataclasses import dataclass
from typing import Any

import grpc

from opwell._address import grpc_target, socket_path
from opwell._errors import Error, UnavailableError, error_for
from opwell._piece import MAX_MESSAGE_BYTES
from opwell._pool import Pool
from opwell.v1 import opwell_pb2 as pb

_log = logging.getLogger("opwell")
_PROCESS_SALT = secrets.token_hex(8)
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A new channel must not inherit another's wait before reconnecting.
    ("grpc.use_local_subchannel_pool", 1),
    # A proxy that is set for downloads is no way to a sidecar.
    ("grpc.enable_http_proxy", 0),
]


@dataclass(frozen=True)
class TransportCounts:
    """How the messages of a client's calls carried their tensors."""

    shared: int = 0
    inline: int = 0
    fallbacks: int = 0
    """Of the inline ones, those that wanted shared memory and could not get it."""


class Stub:
    """A channel, and the daemon's methods on it."""

    def __init__(self, address: str) -> None:
        self.channel = grpc.insecure_channel(grpc_target(address), _OPTIONS)
        self.methods: dict[str, Any] = {
            name: self.channel.unary_unary(
                f"/opwell.v1.Opwell/{name}",
                request_serializer=getattr(pb, f"{name}Request").SerializeToString,
                response_deserializer=getattr(pb, f"{name}Response").FromString,
            )
            for name in ("Run", "ListOps", "GetInfo", "Ping")
        }


class Connection:
    """Of one process. Thread-safe."""

    def __init__(self, address: str, shared_memory: bool) -> None:
        self.address = address
        self.pid = os.getpid()
        self.metadata = (("opwell-client", f"{_PROCESS_SALT}-{self.pid}"),)
        path = socket_path(address) if shared_memory and sys.platform == "linux" else None
        self.pool = Pool(f"{path}.shm") if path else None
        self.counts = TransportCounts()
        self._lock = threading.Lock()
        self._stub: Stub | None = None

    def stub(self) -> Stub:
        with self._lock:
            self._stub = self._stub or Stub(self.address)
            return self._stub

    def call_options(self, seconds: float) -> dict[str, Any]:
        # gRPC takes a very long timeout for one that has passed.
        return {"timeout": None if seconds > 1e8 else seconds, "metadata": self.metadata}

    def explain(self, error: grpc.RpcError, stub: Stub) -> Error:
        """The exception to raise for a call on `stub` that failed."""
        if error.code() != grpc.StatusCode.UNAVAILABLE:
            return error_for(error.code().value[0], error.details() or error.code().name)
        # gRPC would fail every call until its back-off ends, even with the daemon back.
        with self._lock:
            if self._stub is stub:
                self._stub = None
        listen = "HOST:PORT" if self.address.startswith("dns:") else self.address
        return UnavailableError(
            f"no daemon is serving at {self.address}. Start one with `opwelld --listen {listen}` "
            f"or `with opwell.serve():`, or set OPWELL_ADDRESS to another. ({error.details()})"
        )

    def count_message(self, shared: bool, why_not_shared: str) -> None:
        with self._lock:
            old = self.counts
            self.counts = TransportCounts(
                shared=old.shared + shared,
                inline=old.inline + (not shared),
                fallbacks=old.fallbacks + bool(why_not_shared),
            )
        if why_not_shared and not old.fallbacks:
            _log.warning(
                "sending tensors inline, which is much slower than shared memory: %s",
                why_not_shared,
            )

    def close(self) -> None:
        with self._lock:
            stub, self._stub = self._stub, None
        if stub is not None:
            stub.channel.close()
        if self.pool is not None:
            self.pool.retire()
