"""Finding the GPU that a caller names."""

import re
import sys
import threading
from dataclasses import dataclass, field

from opwell._device.driver import Driver
from opwell._device.memory import Context
from opwell._errors import FailedPreconditionError, InvalidArgumentError

_lock = threading.Lock()
_driver: Driver | None = None
_cards: dict[int, "Card"] = {}


@dataclass(frozen=True, eq=False)
class Card:
    """A GPU. Its ordinal holds only in this process, and its UUID in the daemon too."""

    ordinal: int
    uuid: bytes
    context: Context = field(repr=False)

    def __str__(self) -> str:
        return f"cuda:{self.ordinal}"


def find_card(device: object) -> Card:
    """The GPU that "cuda", "cuda:1", an ordinal, a torch.device or a JAX device stands for.

    As in PyTorch, "cuda" is the calling thread's current GPU, and the name also serves for AMD's.
    """
    global _driver  # noqa: PLW0603
    if isinstance(device, Card):
        return device
    ordinal = _ordinal_of(device)
    if _driver is not None:
        _driver.check_process()
    with _lock:
        _driver = driver = _driver or Driver()
        if ordinal is None:
            torch = sys.modules.get("torch")
            uses_torch = torch is not None and torch.cuda.is_initialized()
            ordinal = torch.cuda.current_device() if torch and uses_torch else driver.current()
        if ordinal not in _cards:
            if ordinal >= (count := driver.count()):
                raise FailedPreconditionError(
                    f"there is no cuda:{ordinal}; this process's GPU count is {count}"
                )
            _cards[ordinal] = Card(ordinal, driver.uuid(ordinal), Context(driver, ordinal))
        return _cards[ordinal]


def _ordinal_of(device: object) -> int | None:
    if type(device) is int and device >= 0:
        return device
    if getattr(device, "platform", None) in ("gpu", "cuda", "rocm"):
        return int(getattr(device, "local_hardware_id"))  # noqa: B009
    if named := re.fullmatch(r"cuda(?::([0-9]+))?", str(device)):
        return int(named[1]) if named[1] else None
    raise InvalidArgumentError(
        f"device is {device!r}; a GPU is 'cuda', 'cuda:N', a torch.device or a JAX device"
    )
