"""How long a loop has waited for its batches, and for what."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_CAUSES = {
    "dataset": "the dataset or its sampler",
    "files": "reading files",
    "queue": "the daemon's queue and its decoding on the host",
    "kernels": "the daemon's kernels",
    "upload": "copying results to the GPU",
    "client": "the client's Python code",
}
# A smaller share of the loop's time, or of the wait, is not worth a mention.
_NOTABLE = 0.05


@dataclass(frozen=True)
class Waits:
    """The time that a loop has spent waiting for batches. `str` gives a sentence."""

    batches: int = 0
    seconds: float = 0.0
    """From the start until the last batch was taken."""
    causes: Mapping[str, float] = field(default_factory=dict)
    """Seconds of waiting, by "dataset", "files", "queue", "kernels", "upload" and "client"."""

    @property
    def fraction(self) -> float:
        """The share of the loop's time in which it was waiting."""
        return min(sum(self.causes.values()) / self.seconds, 1.0) if self.seconds else 0.0

    def _after_batch(self, seconds: float, causes: Mapping[str, float]) -> "Waits":
        totals = {name: self.causes.get(name, 0.0) + causes.get(name, 0.0) for name in _CAUSES}
        return Waits(self.batches + 1, seconds, totals)

    def __str__(self) -> str:
        text = (
            f"the loop waited for data for {self.fraction:.0%} of {self.seconds:.1f} s "
            f"({self.batches} batches)"
        )
        if self.fraction < _NOTABLE:
            return text
        total = sum(self.causes.values())
        shares = sorted(((x / total, name) for name, x in self.causes.items()), reverse=True)
        parts = [f"{share:.0%} for {_CAUSES[name]}" for share, name in shares if share >= _NOTABLE]
        return f"{text}: {', '.join(parts)}"
