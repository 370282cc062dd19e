"""A blast furnace's stave thermocouples, one row a minute, with the truth about every row.

The temperatures are plausible defaults, not any plant's limits.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.durations import MINUTE_MS
from furnacewatch.connectors.simulator.wall_events import (
    KINDS,
    Extent,
    Floats,
    Scene,
    WallEvent,
    off_blast_rows,
)

KPIS = ("coke_rate", "coal_rate", "fuel_rate", "utilisation", "silicon")
_KPI_MEANS = np.array([350.0, 155.0, 474.0, 2.4, 0.45])
_KPI_GAINS = np.array([-8.0, 5.0, -4.0, 0.07, -0.04])  # for one unit of a profile's merit
FULL_BLAST = 4500.0  # m3/min
LOWEST_LEVEL = 6
_BLOCK = 512  # rows drawn at a time, so that the stream does not depend on how it is taken
_CARD = 8  # channels
_IRON_SLOWNESS = 5  # how much longer a skull takes to regrow on iron


@dataclass(slots=True)
class Chunk:
    first_row: int
    times: NDArray[np.int64]  # epoch milliseconds
    values: Floats  # rows x sensors, in degC to one decimal; NaN for a silent sensor
    blast: Floats
    kpis: Floats  # rows x KPIS: what a sample taken at that row would show
    profiles: NDArray[np.int64]  # on a ramp, the nearer end
    ramping: NDArray[np.bool_]
    events: list[WallEvent]  # those that touch these rows

    def touched(self, queue: str | None = None) -> NDArray[np.bool_]:
        """Rows x sensors: where an event, or one of this queue, is under way."""
        mask = np.zeros(self.values.shape, bool)
        for event in self.events:
            if queue in (None, event.queue):
                rows = slice(max(event.start - self.first_row, 0), event.stop - self.first_row)
                mask[rows, list(event.sensors)] = True
        return mask


class _Steady(NamedTuple):
    """Rows before any event is laid over them."""

    noise: Floats  # for each sensor, then the blast, then each KPI; of unit deviation
    mix: Floats  # rows x profiles, summing to one


class Wall:
    """An endless, seeded stream. Nothing goes wrong unless `rates` or `place` says so.

    `rates` gives events per 10,000 rows by kind, from row `quiet` on. With `tour`, the stream
    opens with a short visit to each profile, so that a warm-up of 1,000 rows sees them all.
    Real thermocouples follow the wall with a `lag` of some rows, and may read to a `resolution` of
    whole degrees.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        levels: int = 8,
        per_level: int = 4,
        profiles: int | None = None,
        start_ms: int = 1_772_352_000_000,
        step_ms: int = MINUTE_MS,
        rates: Mapping[str, float] | None = None,
        quiet: int = 0,
        tour: bool = True,
        stove_changes: bool = True,
        lag: float = 0.0,
        resolution: float = 0.0,
    ) -> None:
        build, self._noise, self._moves, self._luck = np.random.default_rng(seed).spawn(4)
        self.start_ms, self.step_ms, self.per_level = start_ms, step_ms, per_level
        self.levels = np.repeat(np.arange(levels), per_level)  # of each sensor, from 0
        self.angles = np.tile(np.arange(per_level) * 360 / per_level, levels)
        self.channels = [
            f"L{level + LOWEST_LEVEL:02}_{_letters(sensor % per_level)}"
            for sensor, level in enumerate(self.levels)
        ]
        self.iron = self.levels >= levels / 2
        self.deviations = np.where(self.iron, 2.5, 1.0)
        self.shapes = self._draw_shapes(build, profiles or int(build.integers(3, 7)))
        count = len(self.shapes)
        self.merits = build.permutation(np.linspace(-1.5, 1.5, count))  # higher has better KPIs
        self._odds = build.dirichlet(np.full(count, 3.0)) + 0.05
        self._persistence = np.r_[build.uniform(0.6, 0.9, levels)[self.levels], [0.9] * 6]
        self._stove_period = int(build.integers(30, 61)) if stove_changes else 0
        self._tour = list(build.permutation(count)) if tour else []
        self._profile = int(self._tour[-1]) if tour else 0
        self._last_noise = self._shocks(1)[0]
        self._ahead = _Steady(np.empty((0, len(self._persistence))), np.empty((0, count)))
        self._rates = {kind: rate for kind, rate in (rates or {}).items() if rate > 0}
        self._due = {kind: quiet + self._wait(kind) for kind in self._rates}
        self._events: list[WallEvent] = []
        self._lag, self._resolution = lag, resolution
        self._felt: Floats | None = None  # by each sensor, in the last row
        self.row = 0  # the next to be taken

    def geometry(self) -> dict[str, dict[str, float]]:
        """The `channels` setting of a monitor for this wall."""
        places = zip(self.channels, self.levels.tolist(), self.angles.tolist(), strict=True)
        return {name: {"level": up + LOWEST_LEVEL, "angle": angle} for name, up, angle in places}

    def place(
        self,
        kind: str,
        start: int,
        *,
        rows: int | None = None,
        size: float | None = None,
        sensor: int | None = None,
    ) -> WallEvent:
        """Schedule one of `wall_events.KINDS` around a sensor. What is not given is drawn."""
        nature, luck = KINDS[kind], self._luck
        if sensor is None:
            sensor = int(luck.integers(len(self.channels)))
        if rows is None:
            rows = int(luck.integers(*nature.rows, endpoint=True))
            rows *= _IRON_SLOWNESS if kind == "peel_off" and self.iron[sensor] else 1
        if size is None:
            low, high = sorted(nature.size)
            size = low * (high / low) ** luck.random() if low else 0.0
            size *= float(luck.choice([-1, 1])) if nature.size[0] > nature.size[1] else 1
        event = WallEvent(kind, start, start + rows, self._around(sensor, nature.extent), size)
        self._events.append(event)
        return event

    def take(self, rows: int) -> Chunk:
        """The next rows."""
        numbers = np.arange(self.row, self.row + rows)
        steady, sensors = self._steady(rows), len(self.channels)
        noise = steady.noise[:, :sensors] * self.deviations
        values = noise.copy()
        merit = np.zeros(rows)
        for share, shape, worth in zip(steady.mix.T, self.shapes, self.merits, strict=True):
            values += share[:, None] * shape
            merit += share * worth
        blast = FULL_BLAST * (1 + 0.008 * steady.noise[:, sensors])
        if self._stove_period:
            changing = numbers % self._stove_period < 3
            blast[changing] *= 0.93
            values[changing] -= 0.7 * self.deviations * ~self.iron
        kpis = _KPI_MEANS + _KPI_GAINS * (merit[:, None] + steady.noise[:, sensors + 1 :])
        self._schedule(self.row + rows)
        events = [event for event in self._events if event.start < self.row + rows]
        by_start = sorted(events, key=lambda event: event.start)
        for event in (it for it in by_start if it.queue != "instrument"):
            self._apply(event, values, noise, blast)
        self._sense(values)
        for event in (it for it in by_start if it.queue == "instrument"):
            self._apply(event, values, noise, blast)
        times = self.start_ms + self.step_ms * numbers
        truth = steady.mix.argmax(axis=1), steady.mix.max(axis=1) < 1
        chunk = Chunk(self.row, times, values.round(1), blast.round(), kpis, *truth, events)
        self.row += rows
        self._events = [event for event in self._events if event.stop > self.row]
        return chunk

    def _sense(self, values: Floats) -> None:
        """Turn the wall's temperatures into what slow and coarse sensors read."""
        for row in values if self._lag else ():
            felt = row if self._felt is None else self._felt
            row[:] = self._felt = felt + (row - felt) / (1 + self._lag)
        if self._resolution:
            values[:] = (values / self._resolution).round() * self._resolution

    def _draw_shapes(self, build: np.random.Generator, count: int) -> Floats:
        """Profiles in degC: whole rings run hot or cold, and one side a little more so."""
        levels = self.levels[-1] + 1
        usual = np.where(self.iron, 140, 62) + self.deviations * build.normal(0, 3, len(self.iron))
        usual += self.deviations * build.uniform(-8, 8, levels)[self.levels]
        best, evenness = np.zeros((count, len(usual))), 0.0
        for _ in range(20 if count > 1 else 0):
            sides = np.cos(np.radians(self.angles - build.uniform(0, 360, (count, 1))))
            offsets = build.normal(size=(count, levels))[:, self.levels] + 0.25 * sides
            apart = np.sqrt(((offsets[:, None] - offsets) ** 2).mean(axis=2))
            apart = apart[np.triu_indices(count, 1)]
            if apart.min() / apart.mean() > evenness:
                best, evenness = offsets * 5 / apart.mean(), apart.min() / apart.mean()
        return np.asarray(usual + best * self.deviations)

    def _steady(self, rows: int) -> _Steady:
        noise, mix = [self._ahead.noise], [self._ahead.mix]
        for _ in range(-((len(noise[0]) - rows) // _BLOCK)):
            noise.append(self._noise_block())
        planned = len(mix[0])
        while planned < rows:
            mix.append(self._visit())
            planned += len(mix[-1])
        drawn = [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in (noise, mix)]
        self._ahead = _Steady(drawn[0][rows:], drawn[1][rows:])
        return _Steady(drawn[0][:rows], drawn[1][:rows])

    def _shocks(self, rows: int) -> Floats:
        """Of unit variance, half of which the sensors of a level share."""
        shocks = self._noise.standard_normal((rows, len(self._persistence)))
        shared = self._noise.standard_normal((rows, self.levels[-1] + 1))[:, self.levels]
        shocks[:, : len(self.levels)] += shared
        shocks[:, : len(self.levels)] *= 0.5**0.5
        return shocks

    def _noise_block(self) -> Floats:
        noise: Floats = self._shocks(_BLOCK) * np.sqrt(1 - self._persistence**2)
        noise[0] += self._persistence * self._last_noise
        for lag in (1, 2, 4, 8, 16, 32, 64):  # the autoregression, summed by doubling
            noise[lag:] += self._persistence**lag * noise[:-lag]
        self._last_noise = noise[-1]
        return noise

    def _visit(self) -> Floats:
        """The mix of profiles over one stay. A third of the stays begin with a ramp."""
        moves, before, count = self._moves, self._profile, len(self.shapes)
        if self._tour:
            self._profile, rows = int(self._tour.pop()), moves.integers(120, 161)
        else:
            odds = self._odds * (np.arange(count) != before) if count > 1 else self._odds
            self._profile = int(moves.choice(count, p=odds / odds.sum()))
            rows = moves.integers(60, 421)
        ramp = moves.integers(10, 41) if moves.random() < 1 / 3 else 1
        arrived = np.minimum(np.arange(1, rows + 1) / ramp, 1.0)[:, None]
        origin, goal = np.eye(count)[[before, self._profile]]
        return np.asarray(origin + arrived * (goal - origin))

    def _wait(self, kind: str) -> int:
        return 1 + int(self._luck.exponential(10_000 / self._rates[kind]))

    def _schedule(self, until: int) -> None:
        while self._due and min(self._due.values()) < until:
            kind = min(self._due, key=self._due.__getitem__)
            self.place(kind, self._due[kind])
            self._due[kind] += self._wait(kind)

    def _around(self, sensor: int, extent: Extent) -> tuple[int, ...]:
        """The sensors that an event covers, nearest first."""
        everyone = np.arange(len(self.channels))
        up = np.abs(self.levels - self.levels[sensor])
        along = np.abs(everyone % self.per_level - sensor % self.per_level)
        along = np.minimum(along, self.per_level - along)
        order = np.argsort(up + along, kind="stable")
        if extent == "few":
            return tuple(order[: self._luck.integers(1, 5)].tolist())
        covered = {
            "sensor": everyone == sensor,
            "pair": (everyone - sensor) % len(everyone) % max(len(everyone) // 2, 1) == 0,
            "patch": up + along <= 1,
            "streak": (along == 0) & (up <= 2),
            "ring": up == 0,
            "card": everyone // _CARD == sensor // _CARD,
            "wall": everyone >= 0,
        }[extent]
        return tuple(order[covered[order]].tolist())

    def _apply(self, event: WallEvent, values: Floats, noise: Floats, blast: Floats) -> None:
        first, last = max(event.start - self.row, 0), min(event.stop - self.row, len(values))
        if first >= last:
            return
        rows, sensors = slice(first, last), list(event.sensors)
        ages = np.arange(first, last, dtype=float) + self.row - event.start
        heights = self.levels[sensors] / max(self.levels[-1], 1)
        seen = values[rows, sensors], noise[rows, sensors], self.deviations[sensors], heights
        values[rows, sensors] = KINDS[event.kind].effect(Scene(event, ages[:, None], *seen))
        if event.kind == "stop":
            blast[rows] *= np.where(ages < off_blast_rows(event), 0.01, 1.0)
        elif event.kind == "blow_down":
            blast[rows] *= 1 - 0.8 * ages / (event.stop - event.start)


def _letters(number: int) -> str:
    """A to Z, then AA."""
    return (_letters(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)
