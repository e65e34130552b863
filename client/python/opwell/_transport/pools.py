"""All that a connection has from its daemon's side socket."""

import threading

from opwell._device import Card, DevicePool
from opwell._transport.direct import Direct
from opwell._transport.pool import Pool
from opwell._transport.readers import Readers


class Pools:
    def __init__(self, side_socket_path: str) -> None:
        self.calls = Pool(side_socket_path)
        """For outputs, and for copies of inputs."""
        self.arrays = Pool(side_socket_path, wants_spare_room=False)
        """For `Client.empty`. The daemon never writes here, so no timeout retires the regions."""
        self.readers = Readers(side_socket_path)
        self.direct = Direct(side_socket_path)
        self.on_host = (self.calls, self.readers.pool, self.arrays)
        self._on_cards: dict[Card, DevicePool] = {}
        self._lock = threading.Lock()

    def on_card(self, card: Card) -> DevicePool:
        with self._lock:
            if card not in self._on_cards:
                self._on_cards = self._on_cards | {
                    card: DevicePool(self.calls.side_socket_path, card)
                }
            return self._on_cards[card]

    @property
    def on_cards(self) -> list[DevicePool]:
        return list(self._on_cards.values())

    @property
    def all(self) -> list[Pool | DevicePool]:
        return [*self.on_host, *self.on_cards]
