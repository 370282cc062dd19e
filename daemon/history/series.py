"""An asset's readings over a period, as arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.engine.trends import gaps_after
from furnacewatch.models.arrays import Array, Floats, Ints, kernel
from furnacewatch.models.detect.sensors import is_broken_wire

PLANES = ("actual", "expected", "least", "greatest", "spread")
_ROUND_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440)


@dataclass(frozen=True, slots=True)
class Series:
    times: Ints
    channels: Sequence[str]
    planes: dict[str, Floats]  # some of PLANES, each channels x times
    verdicts: dict[str, Floats]  # `score`, the kind's columns, and `state` and `mode` as numbers
    step: int | None = None  # the milliseconds that each time stands for, if it was thinned
    coarse_until: int | None = None  # before it there are only ten-minute means
    texts: dict[str, Array] = field(default_factory=dict)  # of slabs and coils, unless thinned

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: Array | slice) -> Self:
        taken = self._each(self.times[rows], lambda _, values: values[..., rows])
        return replace(taken, texts={name: it[rows] for name, it in self.texts.items()})

    def possible(self, channels: Channels) -> Self:
        """Without the readings that a sensor cannot give, such as a broken wire's code."""
        known = dict(zip(channels.names, channels.bounds[["low", "high"]].tolist(), strict=True))
        bounds = np.array([known.get(name, (-np.inf, np.inf)) for name in self.channels])
        actual = self.planes["actual"]
        wrong = (actual < bounds[:, :1]) | (actual > bounds[:, 1:]) | is_broken_wire(actual)
        if not wrong.any():
            return self
        read = self.planes.keys() & {"actual", "least", "greatest"}
        masked = {name: np.where(wrong, np.nan, self.planes[name]) for name in read}
        return replace(self, planes=self.planes | masked)

    def at_most(self, points: int) -> Self:
        """Thinned, if need be, by the shortest round step that leaves at most so many times."""
        if len(self) <= points:
            return self
        minutes = int(self.times[-1] - self.times[0]) // (60_000 * (points - 1)) + 1
        days = -(-minutes // 1440) * 1440
        return self.thinned(60_000 * next((it for it in _ROUND_MINUTES if it >= minutes), days))

    def thinned(self, step: int, origin: int = 0) -> Self:
        """One time for each step that has rows: means, extremes, and its last row's verdict."""
        buckets = (self.times - origin) // step
        starts = np.flatnonzero(np.diff(buckets, prepend=buckets[:1] - 1))
        stops = np.append(starts[1:], len(self))[: len(starts)]

        def reduce(name: str, values: Floats) -> Array:
            if name in ("least", "greatest", "score"):
                extreme = np.fmin if name == "least" else np.fmax
                return np.asarray(extreme.reduceat(values, starts, axis=-1))
            if values.ndim == 1:
                return np.asarray(values[stops - 1])
            means = np.empty((len(values), len(starts)))
            _average(np.ascontiguousarray(values), starts, stops, means)
            return means

        return replace(self._each(origin + buckets[starts] * step, reduce), step=step, texts={})

    def with_gaps(self) -> Self:
        """With an empty row wherever rows are missing."""
        gaps = gaps_after(self.times)
        before = np.flatnonzero(gaps)
        if not len(before):
            return self
        times = np.insert(self.times, before + 1, (self.times + gaps)[before])
        parted = self._each(times, lambda _, values: np.insert(values, before + 1, np.nan, axis=-1))
        texts = {name: np.insert(it, before + 1, np.array(None)) for name, it in self.texts.items()}
        return replace(parted, texts=texts)

    def _each(self, times: Ints, change: Callable[[str, Floats], Array]) -> Self:
        planes = {name: change(name, values) for name, values in self.planes.items()}
        verdicts = {name: change(name, values) for name, values in self.verdicts.items()}
        return replace(self, times=times, planes=planes, verdicts=verdicts)


@kernel
def _average(values: Floats, starts: Ints, stops: Ints, means: Floats) -> None:
    for j in range(len(values)):
        for step in range(len(starts)):
            total, count = 0.0, 0.0
            for value in values[j, starts[step] : stops[step]]:
                total += value if value == value else 0.0
                count += value == value
            means[j, step] = total / count
