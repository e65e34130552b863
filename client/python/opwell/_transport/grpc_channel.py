"""The only module that uses gRPC. The first call imports it."""

import ctypes
import itertools
import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

import grpc

from opwell._errors import Code
from opwell._transport.address import grpc_target, socket_path
from opwell._transport.channel import (
    MAX_MESSAGE_BYTES,
    TOO_LARGE,
    Call,
    CallError,
    Reader,
    process_id,
)
from opwell._transport.credentials import Target, system_authorities
from opwell._transport.fork import at_fork

_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A new channel must not inherit another's wait before reconnecting.
    ("grpc.use_local_subchannel_pool", 1),
    # A proxy that is set for downloads is no way to a sidecar.
    ("grpc.enable_http_proxy", 0),
]
# A host that has vanished closes no connection. The daemon allows a ping this often.
_TCP_OPTIONS = [("grpc.keepalive_time_ms", 30_000), ("grpc.http2.max_pings_without_data", 0)]
_POOL_OPTIONS = [
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
]
# One thread at a time reads a connection, at each end, so large messages use several.
_CONNECTIONS = 4
_SMALLEST_SPREAD_BYTES = 1 << 20
# The others are closed when idle, and not tried for a while after one has failed: the daemon may
# have no more to give.
_EXTRA_OPTIONS = [("grpc.client_idle_timeout_ms", 10_000)]
_SECONDS_WITHOUT_EXTRAS = 30


def _open(target: Target, address: str, is_extra: bool) -> grpc.Channel:
    options: list[tuple[str, Any]] = [*_OPTIONS, *(_EXTRA_OPTIONS if is_extra else [])]
    options += _TCP_OPTIONS if socket_path(target.address) is None else []
    options += _POOL_OPTIONS if target.address.startswith("dns:") else []
    if not target.uses_tls:
        return grpc.insecure_channel(grpc_target(address), options)
    if target.server_name:
        options.append(("grpc.ssl_target_name_override", target.server_name))
    authority = target.authority or system_authorities()
    tls = grpc.ssl_channel_credentials(authority, target.key, target.certificate)
    return grpc.secure_channel(target.address, tls, options)


class _Stub:
    """The daemon's methods, on a connection that gRPC closes when they are collected."""

    def __init__(self, target: Target, is_extra: bool = False) -> None:
        self.lost = False
        self.why_unusable = ""
        self._channel = _open(target, self._without_comma(target.address), is_extra)
        self.methods = {name: self.method(name) for name in ("Run", "ListOps", "GetInfo", "Ping")}
        _stubs.add(weakref.ref(self, _stubs.discard))

    def method(self, name: str, read: Reader | None = None) -> Any:
        return self._channel.unary_unary(f"/opwell.v1.Opwell/{name}", response_deserializer=read)

    def _without_comma(self, address: str) -> str:
        """gRPC reads a path with a comma as a list, however it is escaped."""
        if "," not in (path := socket_path(address) or ""):
            return address
        try:
            file = os.open(path, os.O_PATH)
        except OSError as error:
            self.lost, self.why_unusable = True, f"{path}: {error.strerror}"
            return address
        weakref.finalize(self, os.close, file)
        return f"unix:/proc/self/fd/{file}"

    def reply(self, wait: Callable[[], bytes]) -> bytes:
        try:
            return wait()
        except grpc.FutureCancelledError:
            code, details = int(Code.CANCELLED), "the call was cancelled"
        except grpc.RpcError as error:
            code, details = error.code().value[0], error.details() or error.code().name
            # gRPC's error and its frames form a cycle, which would keep the request in memory.
            error.__traceback__ = None
            # A server that is stopping cancels the calls that it has not yet looked at.
            if code == Code.CANCELLED:
                code = Code.UNAVAILABLE
        # gRPC's own refusal, which unlike a full queue will never pass.
        if code == Code.RESOURCE_EXHAUSTED and TOO_LARGE in details:
            code, details = Code.INVALID_ARGUMENT, f"{details}; see the daemon's --max-message"
        self.lost |= code == Code.UNAVAILABLE
        raise CallError(code, details)


class _Call:
    def __init__(self, stub: _Stub, future: Any) -> None:
        self._stub = stub
        self._future = future

    def result(self) -> bytes:
        return self._stub.reply(self._future.result)

    def cancel(self) -> None:
        self._future.cancel()


class _UnsentCall:
    def __init__(self, error: CallError) -> None:
        self._status = error.code, error.details

    def result(self) -> bytes:
        raise CallError(*self._status)

    def cancel(self) -> None:
        pass


class GrpcChannel:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._metadata: tuple[tuple[str, str], ...] = (("opwell-client", process_id()),)
        if target.token:
            self._metadata += (("authorization", f"Bearer {target.token}"),)
        self._lock = threading.Lock()
        self._stubs = {0: _Stub(target)}
        self._rotation = itertools.cycle(range(1 if socket_path(target.address) else _CONNECTIONS))
        self._no_extras_until = 0.0

    def start(
        self, method: str, request: bytes, deadline: float, read: Reader | None = None
    ) -> Call:
        try:
            stub = self._live_stub(len(request))
        except CallError as error:
            return _UnsentCall(error)
        function = stub.methods[method] if read is None else stub.method(method, read)
        return _Call(stub, function.future(request, **self._options(deadline)))

    def call(self, method: str, request: bytes, deadline: float) -> bytes:
        stub = self._live_stub(len(request))
        return stub.reply(lambda: stub.methods[method](request, **self._options(deadline)))

    def _options(self, deadline: float) -> dict[str, Any]:
        seconds = deadline - time.monotonic()
        # gRPC takes a very long timeout for one that has passed.
        return {"timeout": None if seconds > 1e8 else seconds, "metadata": self._metadata}

    def _live_stub(self, message_bytes: int) -> _Stub:
        with self._lock:
            # gRPC would fail every call until its back-off ends, even with the daemon back.
            if any(stub.lost for stub in self._stubs.values()):
                first = self._stubs[0]
                self._stubs = {} if first.lost else {0: first}
                self._no_extras_until = time.monotonic() + _SECONDS_WITHOUT_EXTRAS
            spreads = message_bytes >= _SMALLEST_SPREAD_BYTES and 0 in self._stubs
            index = (
                next(self._rotation) if spreads and time.monotonic() > self._no_extras_until else 0
            )
            if index not in self._stubs:
                self._stubs[index] = _Stub(self._target, is_extra=index > 0)
            stub = self._stubs[index]
        if stub.why_unusable:
            raise CallError(Code.UNAVAILABLE, stub.why_unusable)
        return stub


# Not a WeakSet, which cannot be read while another thread adds to it.
_stubs: set[weakref.ref[_Stub]] = set()
_forking = threading.local()


def _hold_stubs() -> None:
    _forking.stubs = [stub() for stub in _stubs.copy()]


def _release_stubs() -> None:
    _forking.stubs = []


def _leak_stubs() -> None:
    # Closing one, even at exit, would wait for threads that are gone or end the parent's calls.
    inherited = [getattr(_forking, "stubs", []), [stub() for stub in _stubs.copy()]]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


at_fork(before=_hold_stubs, after_in_parent=_release_stubs, after_in_child=_leak_stubs)
