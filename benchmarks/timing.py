"""What every part of the speed suite reports, and the table that is printed from it."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

HEADER = "| Interface | Job | furnacewatch | Peer | The peer's | Ratio |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Timing:
    """Seconds per round. The contenders took turns, so each round gives one ratio."""

    interface: str  # Kafka, CLI, Python or HTTP
    job: str
    ours: Sequence[float]
    peer: str = ""
    theirs: Sequence[float] = ()
    count: int = 0  # of `unit` in a round; without one, the seconds themselves are shown
    unit: str = "records"
    megabytes: float = 0  # our peak resident memory

    def __str__(self):
        ours = self._speed(self.ours) + f", {self.megabytes:,.0f} MB" * bool(self.megabytes)
        rest = [self.peer, self._speed(self.theirs), self._ratio()] if self.peer else [""] * 3
        return f"| {' | '.join([self.interface, self.job, ours, *rest])} |"

    def _speed(self, seconds):
        median = statistics.median(seconds)
        if self.count:
            return f"{float(f'{self.count / median:.3g}'):,.0f} {self.unit}/s"
        return f"{median:.3g} s" if median >= 1 else f"{1000 * median:.3g} ms"

    def _ratio(self):
        ratios = sorted(theirs / ours for ours, theirs in zip(self.ours, self.theirs, strict=True))
        return f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"


def in_turns(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Call each contender once a round. It returns the seconds that it took."""
    seconds = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            seconds[name].append(run())
    return seconds


def show(timings):
    print(HEADER)
    for timing in timings:
        print(timing, flush=True)
