"""The process that makes a forked child's gRPC calls. `relay.py` starts it, and says why."""

import contextlib
import math
import os
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from opwell._transport.channel import Call, CallError
from opwell._transport.grpc_channel import GrpcChannel
from opwell._transport.relay import Line

# By the caller's id for each. The threads of its lines keep it alive.
_channels: weakref.WeakValueDictionary[int, GrpcChannel] = weakref.WeakValueDictionary()
_lock = threading.Lock()


def main() -> None:
    lines = socket.socket(fileno=0)
    with contextlib.suppress(OSError):
        while files := socket.recv_fds(lines, 1, 1)[1]:
            threading.Thread(target=_serve, args=[Line(socket.socket(fileno=files[0]))]).start()
    # Nobody is left to want the calls that are in flight.
    os._exit(0)


def _serve(line: Line) -> None:
    # Another thread answers, so that this one sees the child hang up.
    with ThreadPoolExecutor(1) as answerer:
        call = None
        try:
            with contextlib.suppress(OSError):
                key, target = line.receive(math.inf)
                with _lock:
                    channel = _channels[key] = _channels.get(key) or GrpcChannel(target)
                while True:
                    call = channel.start(*line.receive(math.inf))
                    answerer.submit(_answer, line, call)
        finally:
            line.hang_up()
            if call is not None:
                call.cancel()


def _answer(line: Line, call: Call) -> None:
    try:
        try:
            line.send(call.result(), math.inf)
        except CallError as error:
            line.send((error.code, error.details), math.inf)
    except Exception:
        # The child must not be left waiting.
        line.hang_up()
