"""The client that module functions use."""

from opwell._address import choose_address
from opwell._client import Client

_clients: dict[str, Client] = {}


def default_client() -> Client:
    """The process's client for OPWELL_ADDRESS as it is now, or for the default socket."""
    address = choose_address(None)
    return _clients.get(address) or _clients.setdefault(address, Client(address))


def forget_default_client(address: str) -> None:
    if client := _clients.pop(address, None):
        client.close()
