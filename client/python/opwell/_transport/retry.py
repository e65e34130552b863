"""How long a call keeps trying while the daemon is away or full."""

import math
import os
import time
from collections.abc import Callable

from opwell._errors import Code, InvalidArgumentError

_SECONDS_WITHOUT_DEADLINE = 120.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.5

answered: set[str] = set()
"""The addresses at which this process, or the one that it was forked from, has found a daemon."""
never_restarted: set[str] = set()
"""Those of `opwell.serve`."""
starters: dict[str, Callable[[], None]] = {}
"""For the addresses whose daemons start on demand: what starts one, unless it is running."""


def choose_wait(given: float | None) -> float | None:
    """`given`, else OPWELL_WAIT."""
    text = os.environ.get("OPWELL_WAIT") if given is None else str(given)
    try:
        if not text or float(text) >= 0:
            return float(text) if text else None
    except ValueError:
        pass
    raise InvalidArgumentError(f"wait or OPWELL_WAIT is {text!r}; it must be a number of seconds")


class Backoff:
    """From a refusal until the daemon next takes a piece."""

    def __init__(self, address: str, code: int, wait: float | None, deadline: float) -> None:
        away = code == Code.UNAVAILABLE
        if away and (address in never_restarted or (wait is None and address not in answered)):
            wait = 0
        elif wait is None:
            wait = _SECONDS_WITHOUT_DEADLINE if deadline == math.inf else math.inf
        self._give_up = min(time.monotonic() + wait, deadline)
        self._longest = _FIRST_PAUSE
        # The connection may have been to a daemon that has since been replaced.
        self._owed = away
        self._start = starters.get(address) if away else None

    def next_pause(self) -> float | None:
        """Seconds to wait before the next try, or None to give up."""
        if self._start:
            self._start()
        # A random share, so that callers who were refused together do not come back together.
        pause = self._longest * (0.5 + os.urandom(1)[0] / 512)
        self._longest = min(2 * self._longest, _LONGEST_PAUSE)
        owed, self._owed = self._owed, False
        return pause if owed or time.monotonic() + pause < self._give_up else None
