"""Direct connections, on which a call to a daemon on this host is one packet each way."""

import socket
import time

from opwell._errors import Code
from opwell._transport.channel import CallError, process_id
from opwell._transport.descriptors import send_at_once
from opwell._transport.regions import Link
from opwell._transport.wire import field
from opwell.v1 import opwell_pb2 as pb

LONGEST_PACKET = 16 << 10
_OPENING_SECONDS = 1.0
_SECONDS_AFTER_REFUSAL = 10.0
_MOST_IDLE = 64
# A socket takes none that is much longer.
_LONGEST_TIMEOUT_SECONDS = 2e6


class Direct:
    """It has a connection for each call in flight, and reuses them. Thread-safe."""

    def __init__(self, side_socket_path: str) -> None:
        self._path = side_socket_path
        self._idle: list[Link] = []
        self._next_opening = 0.0

    def connect(self, deadline: float) -> Link | None:
        """None if the daemon gives no connection."""
        try:
            return self._idle.pop()
        except IndexError:
            if (now := time.monotonic()) < self._next_opening or now >= deadline:
                return None
        try:
            link = Link()
            link.socket.settimeout(min(deadline - now, _OPENING_SECONDS))
            link.socket.connect(self._path)
            request = pb.RegionRequest(client=process_id(), direct=True)
            link.socket.send(request.SerializeToString(), socket.MSG_NOSIGNAL)
            if pb.RegionResponse.FromString(link.socket.recv(LONGEST_PACKET)).direct:
                return link
        except OSError:
            pass
        self._next_opening = time.monotonic() + _SECONDS_AFTER_REFUSAL
        return None

    def call(self, link: Link, request: bytes, deadline: float) -> pb.RunResponse:
        """Takes a serialized RunRequest. If the wait ends early, the daemon drops the call."""
        packet, seconds = field(pb.DirectRequest.RUN_FIELD_NUMBER, request), None
        if (left := deadline - time.monotonic()) < _LONGEST_TIMEOUT_SECONDS:
            seconds = max(left, 1e-6)
            packet += pb.DirectRequest(timeout_seconds=seconds).SerializeToString()
        connection, answer = link.socket, b""
        try:
            if connection.gettimeout() != seconds:
                connection.settimeout(seconds)
            if send_at_once(connection.fileno(), packet):
                answer = connection.recv(LONGEST_PACKET)
        except TimeoutError:
            raise CallError(Code.DEADLINE_EXCEEDED, "Deadline Exceeded") from None
        except OSError:
            pass
        finally:
            if not answer:
                link.hang_up()
        if not answer:
            self.close_idle()
            raise CallError(Code.UNAVAILABLE, "the daemon hung up")
        if len(self._idle) < _MOST_IDLE:
            self._idle.append(link)
        response = pb.DirectResponse.FromString(answer)
        if response.code:
            raise CallError(response.code, response.message)
        return response.run

    def close_idle(self) -> None:
        self._idle = []
