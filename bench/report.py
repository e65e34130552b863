"""The rows of the report, as a table and as a chart."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """A figure beside its peer's. With no target, it is only reported."""

    what: str
    ours: float
    peer_name: str
    peer: float
    unit: str
    ratio: float
    target: float | None = None
    lower_is_better: bool = False
    # Whether it is as fast as the hardware allows, which meets any target.
    at_limit: bool = False

    @property
    def met(self) -> bool:
        if self.target is None or self.at_limit:
            return True
        return self.ratio <= self.target if self.lower_is_better else self.ratio >= self.target

    def markdown(self) -> str:
        def amount(value: float) -> str:
            return f"{value:,.{0 if value >= 100 else 1}f} {self.unit}"

        target = (
            "" if self.target is None else f"{'≤' if self.lower_is_better else '≥'} {self.target}"
        )
        cells = [
            self.what,
            amount(self.ours),
            self.peer_name,
            amount(self.peer),
            f"{self.ratio:.2f}",
        ]
        return f"| {' | '.join(cells)} | {target}{'' if self.met else ', missed'} |"


HEADER = (
    "| Workload | Opwell | Peer | Peer's figure | Ratio | Target |\n|---|---:|---|---:|---:|---|"
)


def chart(rows: Sequence[Row]) -> str:
    """An SVG with a bar for each speed-up, on a scale of logarithms, and a tick at its target."""
    shown = [row for row in rows if not row.lower_is_better]
    parity, line = 740, 20

    def at(ratio: float) -> float:
        return parity + 40 * math.log2(min(max(ratio, 1 / 4), 64))

    parts = []
    for i, row in enumerate(shown):
        y, (left, right) = line * i + 4, sorted((parity, at(row.ratio)))
        label = html.escape(f"{row.what}; {row.peer_name}")
        width, fill = right - left + 1, "#2a9d8f" if row.met else "#e76f51"
        parts += [
            f'<text x="650" y="{y + 12}" text-anchor="end">{label}</text>',
            f'<rect x="{left:.0f}" y="{y}" width="{width:.0f}" height="14" fill="{fill}"/>',
            f'<text x="995" y="{y + 12}">{row.ratio:.2f}x</text>',
        ]
        if row.target is not None:
            parts.append(f'<path d="M{at(row.target):.0f} {y - 2}v18" stroke="black"/>')
    size = f'width="1050" height="{line * len(shown) + 8}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
