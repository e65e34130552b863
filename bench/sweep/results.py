"""A row of the sweep: its times, and whether they meet its target."""

from dataclasses import dataclass

from bench.sweep.case import CV_CUDA

# A kernel this near a copy of its bytes is at the limit, whatever its peers take.
_NEAR_A_COPY = 1.15
HEADER = (
    "| Workload | Opwell, µs | A copy | Fastest peer | Its time | Ratio | Target | Other peers |\n"
    "|---|---:|---:|---|---:|---:|---|---|"
)


@dataclass(frozen=True)
class Result:
    """The times are in microseconds. With no target, it need only keep up with CV-CUDA."""

    op: str
    batch: str
    pixels: int
    curve: tuple[str, int] | None
    ours: float
    copy: float
    peers: dict[str, float]
    target: float | None

    @property
    def behind_cv_cuda(self) -> bool:
        return any(name.startswith(CV_CUDA) and t < self.ours for name, t in self.peers.items())

    @property
    def near_a_copy(self) -> bool:
        return self.ours <= _NEAR_A_COPY * self.copy

    @property
    def met(self) -> bool:
        if self.target is None or not self.peers:
            return not self.behind_cv_cuda
        fastest = min(self.peers.values())
        return fastest >= self.target * self.ours or self.near_a_copy

    def markdown(self) -> str:
        def time(microseconds: float) -> str:
            return f"{microseconds:,.{0 if microseconds >= 100 else 1}f}"

        cells = [f"{self.op}, {self.batch}", time(self.ours), time(self.copy), "", "", "", "", ""]
        if self.peers:
            (name, fastest), *others = sorted(self.peers.items(), key=lambda peer: peer[1])
            cells[3:] = [
                *(name, time(fastest), f"{fastest / self.ours:.2f}"),
                f"{self.target or 1}{'' if self.met else ', missed'}",
                ", ".join(f"{name} {time(each)}" for name, each in others),
            ]
        return f"| {' | '.join(cells)} |"
