"""Results that stay on the GPU. No driver is loaded until `find_card` is called."""

from opwell._device.array import DeviceArray
from opwell._device.card import Card, find_card
from opwell._device.copies import concatenate, to_torch, upload
from opwell._device.pool import DeviceBlock, DevicePool, DeviceRegion, DeviceUnavailableError

__all__ = [
    "Card",
    "DeviceArray",
    "DeviceBlock",
    "DevicePool",
    "DeviceRegion",
    "DeviceUnavailableError",
    "concatenate",
    "find_card",
    "to_torch",
    "upload",
]
