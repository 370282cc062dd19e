"""A fitted profile model, and the running state that it judges rows with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles, kernel
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.stream import EASE, ID, TRAIL_ROWS, UPKEEP_LEAST_ROWS

_YOUNG_PROFILE_ROWS = 20  # a centre from so few autocorrelated rows errs by as much as the noise


@dataclass(slots=True)
class WallModel:
    """Centres and samples are in noise deviations from the stream's origin."""

    lanes: Singles
    factors: Singles
    centres: Singles
    known: Floats  # for each profile: its id, and how far its limits are eased
    support: Floats  # the rows that each centre rests on
    fitted: Singles  # the centres before any learning
    samples: Singles  # profiles x rows x channels, for the indices of a window that lacks one
    guessed: Flags  # profiles x channels: where a centre rests on few sound readings
    near: float  # see `lanes.NEAR`
    far: float  # a row beyond this mean squared deviation is novel
    distance_reach: float
    spike_reach: float
    wander: Singles  # as it stood at the fit
    shift: Floats  # the sum of all uniform shifts so far, in plant units
    last_shift: Floats
    shifted_at: int = 0  # when the last began
    restless: bool = False  # the plant has no fixed normal levels

    @classmethod
    def blank(cls, channels: int) -> Self:
        """No profiles, and no opinion about any sensor."""
        lanes = np.zeros((L.MODEL_LANES, channels), np.float32)
        lanes[[L.NOISE, L.GAIN, L.MODELLED]] = 1
        lanes[[L.STEP_LIMIT, L.REPEAT_LIMIT, L.CEILING, L.CREEP_LIMIT]] = np.inf
        lanes[L.FLOOR] = -np.inf
        none, zeros = np.zeros((0, channels), np.float32), np.zeros(channels)
        profiles = (none, np.zeros((0, 2)), np.zeros(0), none, none[:, None], none > 0)
        return cls(lanes, none, *profiles, 0, 0, 0, 0, zeros.astype(np.float32), zeros, zeros)

    @property
    def ids(self) -> Ints:
        return self.known[:, ID].astype(np.int64)

    @property
    def noise(self) -> Floats:
        return np.asarray(self.lanes[L.NOISE], np.float64)

    @property
    def constant(self) -> Flags:
        """The channels that have never been seen to move."""
        return np.asarray(np.isinf(self.lanes[L.STEP_LIMIT]))

    def ease_young_profiles(self) -> None:
        self.known[:, EASE] = (1 + _YOUNG_PROFILE_ROWS / self.support) ** -0.5


@dataclass(slots=True)
class Stream:
    """What the kernel carries from row to row. Readings count from `origin`, which keeps a large
    offset from costing precision, and moves when a change of level is accepted.
    """

    origin: Floats  # NaN until a channel has been read
    state: Singles
    tallies: Floats
    ring: Singles  # recent readings; NaN for a sensor that was unsound or in alarm
    ring_times: Ints
    marks: Array
    trail: Singles  # the last few readings, and their distance from what was expected

    @classmethod
    def blank(cls, channels: int, ring_rows: int) -> Self:
        stream = cls(
            np.full(channels, np.nan),
            np.zeros((L.STATE_LANES, channels), np.float32),
            np.zeros(L.TALLIES),
            np.zeros((ring_rows, channels), np.float32),
            np.zeros(ring_rows, np.int64),
            np.zeros(ring_rows, np.uint8),
            np.zeros((2, TRAIL_ROWS, channels), np.float32),
        )
        stream.state[[L.READING, L.EARLIER]] = np.nan
        stream.tallies[[L.UPKEEP_TIME, L.HOLD_ENDS]] = np.inf
        stream.tallies[L.UPKEEP_ROW], stream.tallies[L.PROFILE] = UPKEEP_LEAST_ROWS, -1
        return stream

    @property
    def rows(self) -> int:
        return int(self.tallies[L.ROWS])

    @property
    def now(self) -> int:
        return int(self.tallies[L.TIME])

    def slots(self, count: int | None = None, stride: int = 1) -> Ints:
        """Where the ring keeps its last `count` rows, oldest first."""
        kept = min(self.rows, len(self.ring))
        first = self.rows - (kept if count is None else min(count, kept))
        return np.arange(first, self.rows, stride) % len(self.ring)

    def remark(self, start: int, end: int, old: int, new: int) -> int:
        """Change one mark to another within a period. Returns how many rows that changed."""
        chosen = (self.ring_times >= start) & (self.ring_times <= end) & (self.marks == old)
        self.marks[chosen] = new
        return int(chosen.sum())

    def move_origin(self, step: Floats, since: int) -> None:
        """Accept a change of level that began at `since`. All that is older moves with it."""
        self.ring[self.ring_times >= since] -= step
        self.recount(step)

    def recount(self, step: Floats) -> None:
        """Move the origin by `step`, and keep the latest readings as they were read."""
        _recount(self.origin, self.state, self.trail, step)


@kernel
def _recount(origin: Floats, state: Singles, trail: Singles, step: Floats) -> None:
    for j in range(len(step)):
        origin[j] += step[j]
        state[L.READING, j] -= step[j]
        state[L.EARLIER, j] -= step[j]
    for row in range(TRAIL_ROWS):
        for j in range(len(step)):
            trail[0, row, j] -= step[j]
