"""The client that module functions use."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator

from opwell._errors import UnavailableError, is_interruption
from opwell._transport.client import Client
from opwell._transport.on_demand import VISIBLE_DEVICES, choose_on_demand

# The variables that decide where a client with no address goes.
_DECIDING = ("XDG_RUNTIME_DIR", *VISIBLE_DEVICES)
# By OPWELL_ADDRESS, or else by the values of those.
_clients: dict[object, Client] = {}
_CLOSING_SECONDS = 1


def default_client() -> Client:
    """The process's client for OPWELL_ADDRESS as it is now, or for the default socket."""
    key = os.environ.get("OPWELL_ADDRESS") or tuple(map(os.environ.get, _DECIDING))
    return _clients.get(key) or _clients.setdefault(key, Client())


def stop_on_demand() -> None:
    """Stops the daemon that the default client would start, if nobody else is connected."""
    daemon = None if os.environ.get("OPWELL_ADDRESS") else choose_on_demand()
    if daemon is None or not daemon.process():
        return
    default_client().close()
    deadline = time.monotonic() + _CLOSING_SECONDS
    with contextlib.suppress(UnavailableError), Client(daemon.address) as asking:
        while asking.info().connections > 1:
            if time.monotonic() > deadline:
                logging.getLogger("opwell").warning("the daemon has other clients, so it stays")
                return
            time.sleep(0.02)
    daemon.stop()


@contextlib.contextmanager
def default_address(address: str) -> Iterator[None]:
    """Makes `address` the default, here and in the processes that are started meanwhile."""
    previous = os.environ.get("OPWELL_ADDRESS")
    _set_default_address(address)
    try:
        yield
    finally:
        _set_default_address(previous)
        if client := _clients.pop(address, None):
            client.close(cancel=is_interruption(sys.exc_info()[1]))


def _set_default_address(address: str | None) -> "_AddressCarrier":
    import multiprocessing  # noqa: PLC0415 - few programs get here

    if address is None:
        os.environ.pop("OPWELL_ADDRESS", None)
    else:
        os.environ["OPWELL_ADDRESS"] = address
    # multiprocessing pickles these settings for every process that it starts.
    settings = getattr(multiprocessing.current_process(), "_config", {})
    settings["opwell"] = carrier = _AddressCarrier()
    return carrier


class _AddressCarrier:
    """Unpickling it sets OPWELL_ADDRESS to what it was where it was pickled.

    A `forkserver` worker has the environment of the server, which may be from long before.
    """

    def __reduce__(self) -> tuple[object, ...]:
        return _set_default_address, (os.environ.get("OPWELL_ADDRESS"),)
