"""How serialized messages reach a daemon. Deadlines are monotonic times."""

import os
from collections.abc import Callable
from typing import Protocol

MAX_MESSAGE_BYTES = 1 << 30
TOO_LARGE = "larger than max"
"""In gRPC's refusal of a message."""
_SALT = os.urandom(8).hex()

Reader = Callable[[bytes], bytes]
"""Takes a reply on the thread that received it, and returns what is to be kept in its place."""


def process_id() -> str:
    """What this process calls itself to the daemon, which is fair between processes."""
    return f"{_SALT}-{os.getpid()}"


class CallError(Exception):
    """A call ended with a gRPC status other than OK."""

    def __init__(self, code: int, details: str) -> None:
        super().__init__(code, details)
        self.code = code
        self.details = details


class Call(Protocol):
    def result(self) -> bytes:
        """Waits for the reply, or raises CallError."""

    def cancel(self) -> None:
        """From any thread. It ends the wait in `result`."""


class Channel(Protocol):
    """Thread-safe. It disconnects when it and its calls are gone."""

    def start(
        self, method: str, request: bytes, deadline: float, read: Reader | None = None
    ) -> Call:
        """A channel that has no thread of its own for replies does not use `read`."""

    def call(self, method: str, request: bytes, deadline: float) -> bytes:
        """Like `start(...).result()`, and cheaper."""
