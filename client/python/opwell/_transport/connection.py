"""What a client's calls share."""

import contextlib
import logging
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from opwell._device import Card, DeviceBlock, DeviceUnavailableError
from opwell._errors import Code, Error, UnavailableError, error_for
from opwell._transport.address import socket_path
from opwell._transport.background import Background
from opwell._transport.channel import CallError, Channel
from opwell._transport.credentials import Target
from opwell._transport.fork import at_fork
from opwell._transport.launch import INSTALL, installed_daemon
from opwell._transport.merging import Merger
from opwell._transport.pools import Pools
from opwell._transport.regions import RegionRefusedError
from opwell._transport.relay import RelayedChannel, can_relay
from opwell._transport.senders import Senders
from opwell._transport.sharing import Sharing
from opwell._transport.spares import Spares
from opwell._transport.turns import Turns

_log = logging.getLogger("opwell")
_FORK_SETTING = "GRPC_ENABLE_FORK_SUPPORT"


@dataclass(frozen=True)
class TransportCounts:
    """How the messages of a client's calls carried their tensors."""

    shared: int = 0
    inline: int = 0
    fallbacks: int = 0
    """Of the inline ones, those that wanted shared memory and could not get it."""


def _grpc_handles_forks() -> bool:
    # Its handler hangs in the child, before any of ours runs, if a call was in flight.
    setting = os.environ.get(_FORK_SETTING, "")
    return hasattr(os, "fork") and setting.lower() in ("1", "true", "yes")


def _is_too_late_for_the_setting() -> bool:
    """Whether another library may have given gRPC its default fork handlers.

    Before grpcio 1.86, they hang or garble the calls that are in flight when this process forks,
    and importing gRPC can be enough to choose them.
    """
    version = getattr(sys.modules.get("grpc"), "__version__", None)
    if version is None or _FORK_SETTING in os.environ or not hasattr(os, "fork"):
        return False
    return [int(part) for part in version.split(".")[:2]] < [1, 86]


@contextlib.contextmanager
def _fork_handlers_off() -> Iterator[None]:
    """For gRPC's start. By default some are on, and can leave a call of the parent's hanging."""
    if _FORK_SETTING in os.environ:
        yield
        return
    os.environ[_FORK_SETTING] = "0"
    try:
        yield
    finally:
        os.environ.pop(_FORK_SETTING, None)


class _Grpc:
    """Opens channels: directly, unless gRPC and forks would meet."""

    def __init__(self) -> None:
        self._wanted = False
        self._inherited = False
        self._started = False
        self._lock = threading.Lock()

    def open_channel(self, target: Target) -> Channel:
        if self._inherited or _grpc_handles_forks():
            return RelayedChannel(target)
        # In this order, since another thread's first call may be importing gRPC.
        if _is_too_late_for_the_setting() and not self._wanted and can_relay():
            return RelayedChannel(target)
        # First, for a fork in the middle of the import.
        self._wanted = True
        with self._lock, contextlib.nullcontext() if self._started else _fork_handlers_off():
            from opwell._transport.grpc_channel import GrpcChannel  # noqa: PLC0415

            channel = GrpcChannel(target)
            self._started = True
        return channel

    def note_fork(self) -> None:
        # Another library's use of it counts too.
        self._inherited = self._wanted or "grpc" in sys.modules


_grpc = _Grpc()
at_fork(after_in_child=_grpc.note_fork)


class Connection:
    """Of one process. Thread-safe. It lets go of the daemon when it is collected."""

    def __init__(self, target: Target, shared_memory: bool, wait: float | None) -> None:
        self._target = target
        self.address = target.address
        self.wait = wait
        path = socket_path(self.address) if shared_memory else None
        self.pools = Pools(f"{path}.shm") if path else None
        self.sharing = Sharing(self.pools) if self.pools else None
        # Those that the daemon cannot write to, and those of which the user has been told.
        self._unreachable_cards: set[Card] = set()
        self._explained_cards: set[Card] = set()
        self.background = Background()
        self.senders = Senders()
        self.spares = Spares()
        self.merger = Merger()
        self.has_run = False
        """Whether the daemon has run one of its calls."""
        self.takes_large_messages = True
        """Until the daemon, or a proxy, refuses one that is larger than usual."""
        self.pieces = Turns()
        """For the large pieces in flight."""
        self.batches = Turns()
        """For the batches that a framework's threads prepare, from reading their files on."""
        self._shared = self._inline = self._fallbacks = 0
        # By a chain's ops: what an item's outputs came to last time. Offering that much space saves
        # a round trip for chains that give more than they take.
        self.output_sizes: dict[tuple[str, ...], int] = {}
        self._lock = threading.Lock()
        self._channel: Channel | None = None

    def channel(self) -> Channel:
        with self._lock:
            if self._channel is None:
                self._channel = _grpc.open_channel(self._target)
                if self.sharing:
                    self.sharing.channel = self._channel
            return self._channel

    def allocate_on_card(self, card: Card, size: int, deadline: float) -> DeviceBlock | None:
        """None if the results must come through host memory. Raises OSError as a pool does."""
        if card in self._unreachable_cards:
            return None
        reason = "the client does not share memory with the daemon, which takes a Unix socket"
        try:
            if self.pools:
                return self.pools.on_card(card).allocate(size, deadline)
        except RegionRefusedError as error:
            reason = str(error)
        except DeviceUnavailableError as error:
            reason = str(error)
            self._unreachable_cards.add(card)
        with self._lock:
            is_first = card not in self._explained_cards
            self._explained_cards.add(card)
        if is_first:
            _log.warning("results reach %s through host memory, which is slower: %s", card, reason)
        return None

    def explain(self, error: CallError) -> Error:
        """The exception to raise for a call that failed."""
        if error.code != Code.UNAVAILABLE:
            return error_for(error.code, error.details)
        if socket_path(self.address) and "Permission denied" in error.details:
            return UnavailableError(
                f"this user may not reach {self.address} (Permission denied). Call as the daemon's "
                "user, or as a member of its --group"
            )
        if socket_path(self.address) and not (installed_daemon() or shutil.which("opwelld")):
            install = f"To get the daemon, run `{INSTALL}`. "
        else:
            install = ""
        listen = "HOST:PORT" if self.address.startswith("dns:") else self.address
        otherwise = "or `with opwell.serve():`" if sys.platform == "linux" else "on a Linux host"
        tls = "" if socket_path(self.address) else "If one is, check that both ends agree on TLS. "
        return UnavailableError(
            f"no daemon is serving at {self.address}. Start one with `opwelld --listen {listen}` "
            f"{otherwise}, or set OPWELL_ADDRESS to another. {install}{tls}"
            f"({error.details})"
        )

    @property
    def counts(self) -> TransportCounts:
        with self._lock:
            return TransportCounts(self._shared, self._inline, self._fallbacks)

    def count_message(self, shared: bool, why_not_shared: str) -> None:
        with self._lock:
            self.has_run = True
            self._shared += shared
            self._inline += not shared
            self._fallbacks += bool(why_not_shared)
            is_first_fallback = why_not_shared and self._fallbacks == 1
        if is_first_fallback:
            _log.warning(
                "sending tensors inline, which is much slower than shared memory: %s",
                why_not_shared,
            )

    def close(self, cancel: bool) -> None:
        """Calls that other threads are making still finish."""
        self.background.finish(cancel)
        self.spares.release()
        with self._lock:
            self._channel = None
            if self.sharing:
                self.sharing.channel = None
        if self.pools:
            self.pools.direct.close_idle()
            for pool in self.pools.all:
                pool.retire()
