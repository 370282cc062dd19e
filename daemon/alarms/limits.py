"""The configured limits. They know the config and the readings, and nothing can silence them."""

from typing import Any

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Standing, Stretch
from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.alarms.modes import holding_in
from furnacewatch.models.arrays import Array, Flags, Floats, Ints
from furnacewatch.models.detect.rise import Rise
from furnacewatch.models.detect.sensors import is_broken_wire
from furnacewatch.models.detect.spells import Debounce

KINDS = ("low_limit", "high_limit", "rate_of_rise")  # the tracks
BREACH_SCORE = 1.01  # a broken limit makes the row an outlier, whatever the model says
_LOW, _HIGH, _RISE = range(len(KINDS))
_SIGNS = np.array([-1.0, 1.0, 1.0])[:, None]
_DEADBAND_SHARE = 0.1  # of `incidents.deadband`: by default a reading is calm 2% inside its limit


class Limits(Episodes):
    source = "limit"

    def __init__(self, state: Standing, channels: Channels, journal: Journal) -> None:
        super().__init__(state, channels, journal)
        incidents = channels.settings.incidents
        self.debounce = Debounce(
            1, 1.0, float(incidents.clear), 1 - _DEADBAND_SHARE * incidents.deadband
        )
        self._limits = np.array([channels.each(name) for name in ("low", "high", "rise")])
        self.any = np.isfinite(self._limits).any()
        self.rising = np.isfinite(self._limits[_RISE]).any()
        self._only_running = channels.each("only_running") > 0
        named = [it.modes for it in channels.details[: len(channels)]]
        self._holding = holding_in(channels.settings, named) if any(named) else None
        self._valid = _valid_ranges(channels)

    def check(
        self,
        least: Floats,
        greatest: Floats,
        running: Flags,
        rise: Rise | None,
        stretch: Stretch,
        modes: Ints | None = None,
    ) -> Flags | None:
        """Test each row's least and greatest readings. Returns the rows that break a limit."""
        if not (self.any or self.state.active):
            return None
        limits, timing = self._limits, stretch.timing
        for episode in list(self.state.episodes):
            part = episode.parts[0]
            if part.worst_row >= 0 and part.expected != limits[part.track, part.column]:
                self.end(episode, timing.first_row + 1, "It ended because the limit was changed.")
        least, greatest = (it[:, : limits.shape[1]] for it in (least, greatest))
        if not (
            self.state.active or rise or ((least < limits[_LOW]) | (greatest > limits[_HIGH])).any()
        ):
            return None
        actual = np.stack([least, greatest, greatest], axis=1)
        actual[(actual < self._valid[0]) | (actual > self._valid[1]) | is_broken_wire(actual)] = (
            np.nan
        )
        readings = np.ascontiguousarray(actual[:, _RISE])
        actual[:, _RISE] = rise.rates(readings, timing.times, timing.timely) if rise else np.nan
        excess = (_SIGNS * (actual - limits) / np.where(limits, np.abs(limits), 1)).clip(-1, 1e6)
        scores = np.where(excess > 0, np.maximum(1 + excess, np.nextafter(1, 2)), 1 + excess)
        # A limit that has left the config, or that rests in a stop, lets its incident end.
        scores[:, np.isnan(limits)] = 0
        scores[:] = np.where(~running[:, None, None] & self._only_running, 0, scores)
        if self._holding is not None and modes is not None:
            scores[:] = np.where(self._holding[modes][:, None], scores, 0)
        self.follow(scores, actual, np.tile(limits, (len(scores), 1, 1)), stretch)
        return np.asarray((scores > 1).any(axis=(1, 2)))

    def accepted_score(self, episode: Episode, spell: Array) -> float:
        """The present reading: a spike long ago must not cover for heat that comes later."""
        return abs(float(spell["score"]))

    def describe(self, episode: Episode) -> Finding:
        (part,), quote = episode.parts, self.channels.quote
        name, column = self.channels.names[part.column], part.column
        limit = quote(column, part.expected)
        if part.track == _RISE:
            rate = quote(column, part.actual, part.expected / 100)
            summary = f"{name} rose by {rate} a minute, past its limit of {limit}."
        else:
            side = "above" if part.track == _HIGH else "below"
            summary = f"{name} read {quote(column, part.actual)}, {side} its limit of {limit}."
        reading = {"name": name, "expected": part.expected, "actual": part.actual}
        evidence = {"summary": about(part.id, self.channels) + summary, "channels": [reading]}
        return Finding(KINDS[part.track], part.peak, [name], "process", "high", evidence)

    def gather(self, episode: Episode, stretch: Stretch, row: int) -> dict[str, Any]:
        trail = stretch.trail(row)
        (part,), limit = episode.parts, np.full(trail.actual.shape, np.nan)
        limit[:, part.column] = np.nan if part.track == _RISE else part.expected
        return trail.evidence(self.channels, [part.column], limit)


def about(piece: str | None, channels: Channels) -> str:
    """How a summary begins that is about one slab or coil."""
    return f"{channels.settings.piece} {piece}: " if piece else ""


def _valid_ranges(channels: Channels) -> Floats:
    """Only a range that the user gave exempts a reading."""
    ranges = [it.valid or (-np.inf, np.inf) for it in channels.details[: len(channels)]]
    return np.reshape(ranges, (-1, 2)).T
