"""What can happen to a simulated wall or its thermocouples, and how each shows in the readings."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Extent: TypeAlias = Literal["sensor", "pair", "few", "patch", "streak", "ring", "card", "wall"]

FOR_EVER = 10**12  # rows
DAY = 1440  # rows
WATER = 30.0  # degC, to which a cold wall falls
_OVERFLOW, _UNDERFLOW = 3276.7, -3276.8  # what a Siemens input gives for a broken wire


@dataclass(slots=True)
class WallEvent:
    kind: str
    start: int  # row
    stop: int  # the first row after it
    sensors: tuple[int, ...]  # the most affected first
    size: float  # in noise deviations; for creep and drift, deviations a day
    held: Floats | None = None  # what frozen sensors last read

    @property
    def queue(self) -> str:
        """Where it belongs: `process`, `instrument`, or `none` for planned operation."""
        return KINDS[self.kind].queue


class Scene(NamedTuple):
    """The rows and sensors that one event covers."""

    event: WallEvent
    ages: Floats  # a column of rows since it began
    values: Floats
    noise: Floats  # the part of `values` that is noise
    deviations: Floats  # each sensor's noise
    heights: Floats  # each sensor's, from 0 at the bottom to 1 at the top

    @property
    def length(self) -> int:
        return self.event.stop - self.event.start

    @property
    def peak(self) -> Floats:
        """The event's size in degC, less on each sensor after the first."""
        fading = np.where(np.arange(len(self.deviations)) == 0, 1.0, 0.6)
        return self.event.size * self.deviations * fading

    def rise(self, rows: float) -> Floats:
        return np.minimum((self.ages + 1) / rows, 1.0)

    def swell(self, rows: float) -> Floats:
        """Up over so many rows, and down again before the end."""
        return np.minimum(self.rise(rows), (self.length - self.ages) / rows)

    def chaos(self) -> Floats:
        """Uniform from -1 to 1, fixed by row and sensor however the stream is cut."""
        seeds = (self.ages + self.event.start % DAY) * 12.9898 + np.array(self.event.sensors)
        return np.asarray(np.sin(seeds) * 43758.5453 % 1.0 * 2 - 1)


def _hot_spot(scene: Scene) -> Floats:
    return scene.values + scene.peak * scene.rise(2)


def _peel_off(scene: Scene) -> Floats:
    rise = min(max(scene.length / 12, 2), 10)
    regrowth = np.exp(-4 * np.maximum(scene.ages + 1 - rise, 0) / scene.length)
    return np.asarray(scene.values + scene.peak * scene.rise(rise) * regrowth)


def _scaffold(scene: Scene) -> Floats:
    grown = scene.rise(min(scene.length / 4, 240))
    return scene.values - grown * (scene.event.size * scene.deviations + 0.85 * scene.noise)


def _channeling(scene: Scene) -> Floats:
    heat = scene.event.size * scene.deviations * (1 + 0.25 * scene.chaos())
    return scene.values + heat * scene.swell(5)


def _swell(rows: int, sign: int = 1) -> Callable[[Scene], Floats]:
    def effect(scene: Scene) -> Floats:
        return scene.values + sign * scene.event.size * scene.deviations * scene.swell(rows)

    return effect


def _creep(scene: Scene) -> Floats:
    return scene.values + scene.event.size * scene.deviations * scene.ages / DAY


def off_blast_rows(event: WallEvent) -> int:
    """A stop's last fifth is the restart, in which the wall is still cold."""
    return (event.stop - event.start) * 4 // 5


def _stop(scene: Scene) -> Floats:
    off = off_blast_rows(scene.event)
    cooled = 1 - np.exp(-np.minimum(scene.ages + 1, off) / 180)
    cooled *= np.exp(-6 * np.maximum(scene.ages - off, 0) / (scene.length - off))
    return np.asarray(scene.values + 0.8 * cooled * (WATER - scene.values))


def _blow_down(scene: Scene) -> Floats:
    uncovered = np.clip(4 * (scene.ages / scene.length - 0.75 * (1 - scene.heights)), 0, 1)
    return scene.values + scene.event.size * scene.deviations * uncovered


def _reads(value: float) -> Callable[[Scene], Floats]:
    return lambda scene: np.full_like(scene.values, value)


def _frozen(scene: Scene) -> Floats:
    if scene.event.held is None:
        scene.event.held = scene.values[0].copy()
    return np.broadcast_to(scene.event.held, scene.values.shape)


def _erratic(scene: Scene) -> Floats:
    return scene.values + scene.peak * scene.chaos()


def _spikes(scene: Scene) -> Floats:
    return scene.values + scene.peak * (scene.chaos() > 0.8)


class Kind(NamedTuple):
    queue: str
    extent: Extent
    rows: tuple[int, int]  # the range of its length
    size: tuple[float, float]  # the range of its size; a falling range is drawn with either sign
    effect: Callable[[Scene], Floats]


_HOURS, _LASTING, _NO_SIZE = (120, 720), (FOR_EVER, FOR_EVER), (0.0, 0.0)
KINDS = {
    "hot_spot": Kind("process", "sensor", (15, 90), (5, 30), _hot_spot),
    "peel_off": Kind("process", "few", (20, 70), (8, 80), _peel_off),
    "routine_peel_off": Kind("none", "sensor", (120, 480), (2, 6), _peel_off),
    "scaffold": Kind("process", "patch", (DAY, 5 * DAY), (5, 12), _scaffold),
    "channeling": Kind("process", "streak", (20, 180), (5, 20), _channeling),
    "ring_shift": Kind("process", "ring", (60, 480), (12, 5), _swell(10)),
    "leak": Kind("process", "few", (60, DAY), (5, 12), _swell(30, -1)),
    "cooling_loss": Kind("process", "card", (10, 40), (15, 60), _swell(4)),
    "creep": Kind("process", "sensor", _LASTING, (0.5, 0.5), _creep),
    "shift": Kind("process", "wall", _LASTING, (5, 10), _swell(1)),
    "stop": Kind("none", "wall", (600, 2700), _NO_SIZE, _stop),
    "blow_down": Kind("none", "wall", (720, DAY), (40, 80), _blow_down),
    "open_circuit": Kind("instrument", "sensor", _HOURS, _NO_SIZE, _reads(_OVERFLOW)),
    "downscale": Kind("instrument", "sensor", _HOURS, _NO_SIZE, _reads(_UNDERFLOW)),
    "silent": Kind("instrument", "sensor", _HOURS, _NO_SIZE, _reads(np.nan)),
    "card": Kind("instrument", "card", _HOURS, _NO_SIZE, _reads(_OVERFLOW)),
    "frozen": Kind("instrument", "sensor", _HOURS, _NO_SIZE, _frozen),
    "erratic": Kind("instrument", "sensor", _HOURS, (15, 60), _erratic),
    "spikes": Kind("instrument", "sensor", _HOURS, (15, 60), _spikes),
    "short": Kind("instrument", "sensor", _HOURS, _NO_SIZE, lambda s: 22 + 0.1 * s.chaos()),
    "reversed": Kind("instrument", "sensor", _HOURS, _NO_SIZE, lambda s: 2 * 22 - s.values),
    "drift": Kind("instrument", "sensor", _LASTING, (2, 0.5), _creep),
    "replaced": Kind("instrument", "sensor", _LASTING, (8, 5), _swell(1)),
    "swapped": Kind("instrument", "pair", _HOURS, _NO_SIZE, lambda s: s.values[:, ::-1]),
}
SENSOR_FAILURES = ("open_circuit", "downscale", "silent", "card", "frozen", "erratic", "spikes")
