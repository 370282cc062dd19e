"""What is coming: channels that move steadily towards a limit, and the wear of the hearth.

It works on six-hour means, and looks at them as each ends. No model takes part, and it goes on
through stops.
"""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from furnacewatch.connectors.durations import DAY_MS, from_millis
from furnacewatch.daemon.alarms import hearth
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Standing, Stretch, rearrange
from furnacewatch.daemon.alarms.hearth import Lining, rounded, start_of, with_interval
from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.alarms.modes import holding_in
from furnacewatch.daemon.alarms.trail import Trail, plain
from furnacewatch.models.arrays import Array, Flags, Floats, Ints, dense
from furnacewatch.models.detect.spells import Debounce, Timing
from furnacewatch.models.hearth import trends
from furnacewatch.models.hearth.trends import KEPT, STEP_MS, STEPS_A_DAY
from furnacewatch.models.stamps import NEVER

# The tracks of spells. A pair's are in the column of its inner channel.
KINDS = ("limit_ahead", "limit_ahead", "lining_wear", "thin_lining", "pair_in_doubt")
_LOW, _HIGH, _WEAR, _THIN, _DOUBT = range(len(KINDS))
_OUTER, _INNER = 5, 6  # series that only feed the pairs
_SIGNS = np.array([-1.0, 1.0, -1.0, 0.0, 0.0, 0.0, 0.0])
# Standard errors. A channel may wander back, but a lining cannot, so less proof will do.
_STEADY, _STEADY_WEAR = 5.0, 3.0
_HOVERING = 0.9  # the score of a limit that is near by some span, but not steadily
_THIN_SCALE = 0.1  # metres under the limit that add 1 to the score
_SETTLED_STEPS = 2 * STEPS_A_DAY  # after a stop, before a pair's sensors are compared again
_YEAR = 365
_DEBOUNCE = Debounce(2, 1.0, 3.0 * STEPS_A_DAY, 0.5)
_NO_ROWS = Trail.blank(0)


@dataclass(slots=True)
class OutlookState:
    standing: Standing
    clock: Array
    series: Array
    means: Array  # series x steps, the latest last
    campaign: int = NEVER
    calm_steps: int = _SETTLED_STEPS  # since the last stop
    pairs: dict[str, Array] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # of the channels, if they are derived

    @classmethod
    def blank(cls, channels: int) -> Self:
        series, means = np.zeros(0, trends.SERIES), np.zeros((0, KEPT), np.float32)
        return cls(Standing.blank(len(KINDS), channels), trends.new_clock(), series, means)

    def rearrange(self, journal: Journal, sources: Ints, rows: int) -> None:
        rearrange(self.standing, journal, sources, rows)
        places = {source: column for column, source in enumerate(sources.tolist())}
        self.series["column"] = [places.get(it, -1) for it in self.series["column"].tolist()]


def of_watched(state: OutlookState | None, channels: Channels) -> OutlookState | None:
    """None while nothing asks for one. Once made it stays, so that the campaign is not lost."""
    if state is None and (_has_limits(channels) or channels.settings.hearth):
        return OutlookState.blank(len(channels))
    return state


def of_derived(
    state: OutlookState | None, channels: Channels | None, journal: Journal, rows: int
) -> OutlookState | None:
    """For the derived channels that are no model's input. It follows them by name."""
    names = channels.names if channels and _has_limits(channels) else []
    if state and state.names != names:
        sources = [state.names.index(it) if it in state.names else -1 for it in names]
        state.rearrange(journal, np.array(sources, np.int64), rows)
    return replace(state or OutlookState.blank(len(names)), names=names) if names else None


def _has_limits(channels: Channels) -> bool:
    return any(it.low is not None or it.high is not None for it in channels.details)


class Outlook(Episodes):
    source, debounce = "outlook", _DEBOUNCE

    def __init__(self, state: OutlookState, channels: Channels, journal: Journal) -> None:
        super().__init__(state.standing, channels, journal)
        self._own, settings = state, channels.settings
        self._horizon = settings.outlook.horizon / timedelta(days=1)
        if (campaign := start_of(settings.outlook.campaign)) > state.campaign:
            state.series, state.means = state.series[:0], state.means[:0]
        state.campaign = campaign
        limits = [channels.each("low"), channels.each("high")]
        wanted = [
            (int(column), track, limits[track][column])
            for column, track in np.argwhere(np.isfinite(limits).T).tolist()
        ]
        self._limited, self._lining = len(wanted), None
        columns = {name: column for column, name in enumerate(channels.names)}
        pairs = list(settings.hearth.pairs.values()) if settings.hearth else []
        # These may be the derived channels, or those of an old snapshot.
        if settings.hearth and all({it.outer, it.inner} <= columns.keys() for it in pairs):
            self._lining = Lining(settings.hearth, state.pairs, campaign)
            least = zip(pairs, self._lining.limits, strict=True)
            wanted += [(columns[it.inner], _WEAR, limit) for it, limit in least]
            for it in pairs:
                wanted += [(columns[it.outer], _OUTER, 0.0), (columns[it.inner], _INNER, 0.0)]
        self._worn = slice(self._limited, self._limited + len(pairs) * bool(self._lining))
        self._keep([it[:2] for it in wanted])
        self._limits = np.array([it[2] for it in wanted], float)
        self._signs = _SIGNS[state.series["track"]]
        self._steadiness = np.where(state.series["track"] == _WEAR, _STEADY_WEAR, _STEADY)

    def check(
        self,
        values: Floats,
        faults: Array | None,
        running: Flags,
        modes: Ints | None,
        timing: Timing,
    ) -> None:
        """`values` are the sound readings, and `faults` are those of `Health`."""
        own, row, values = self._own, 0, dense(values)
        faults = np.zeros(values.shape, np.uint8) if faults is None else faults
        modes = np.zeros(len(values), np.int64) if modes is None else modes
        while True:
            row, ended = trends.add_rows(
                values, faults, timing.times, timing.timely, running, modes,
                timing.continuous, own.campaign, row, own.clock, own.series,
            )  # fmt: skip
            if not ended:
                return
            stopped, own.clock["stopped"] = own.clock["stopped"].item(), False
            trends.end_step(own.series, self._signs, stopped, ended, own.means)
            self._judge(timing, row, ended, stopped)

    def describe(self, episode: Episode) -> Finding:
        """The summary with the figures is part of the evidence."""
        (part,), names = episode.parts, self.channels.names
        kind, blamed = KINDS[part.track], [names[part.column]]
        evidence = {"summary": f"{blamed[0]}: {kind.replace('_', ' ')}."}
        if part.track == _DOUBT:
            return Finding(kind, part.peak, blamed, "instrument", "medium", evidence)
        urgent = part.track >= _WEAR or self.channels.details[part.column].priority == "high"
        return Finding(kind, part.peak, blamed, "process", "high" if urgent else "medium", evidence)

    def gather(self, episode: Episode, stretch: Stretch, row: int) -> dict[str, Any]:
        (part,), series, found = episode.parts, self._own.series, self._trends()
        ours = (series["column"] == part.column) & (series["track"] == min(part.track, _WEAR))
        if not ours.any():
            return {}
        at = int(ours.argmax())
        trend, pair = found[at], at - self._limited
        if self._lining is None or pair < 0:
            name, quote = self.channels.names[part.column], self.channels.quote
            rate = abs(trend["rate"])
            summary = (
                f"{name} has {'risen' if part.track == _HIGH else 'fallen'} by "
                f"{quote(part.column, rate, rate / 2)} a day for {trend['span']:.0f} days, to "
                f"{quote(part.column, trend['level'], rate)}. At that rate it reaches its limit of "
                f"{quote(part.column, self._limits[at])} {self._when(trend['days'])}."
            )
            return {"summary": summary, "trend": self._history(at, name, 1)}
        if part.track == _DOUBT:
            return {"summary": self._lining.doubt(pair)}
        about = self._lining.rows(found[self._worn])[pair]
        summary = f"The lining at {about['pair']} is {with_interval(about, 'lining', ' mm')}"
        if part.track == _THIN:
            summary += f", so it may be under its limit of {about['limit']:,} mm."
        else:
            summary += (
                f" and has lost {about['wear_per_day']} mm a day for {trend['span']:.0f} days. "
                f"It may reach its limit of {about['limit']:,} mm {self._when(trend['days'])}."
            )
        if about["sensors"] == "disagree":
            summary += (
                " Its two sensors disagree, and the low end is by the one that shows more wear."
            )
        history = self._history(at, f"{about['pair']}, low end, mm", 1000)
        return {"summary": summary, "trend": history, "hearth": hearth.table([about])}

    def view(self, limits: Standing, latest: Floats) -> dict[str, Any]:
        """`limits` are the same channels' limit alarms, and `latest` their last readings."""
        found, series, channels = self._trends(), self._own.series, self.channels
        # A trend spans days, so it knows nothing yet of a channel that has jumped past its limit.
        for at, (column, track) in enumerate(series[: self._limited][["column", "track"]].tolist()):
            past = _SIGNS[track] * (latest[column] - self._limits[at]) > 0
            if past and limits.spells["open"][track, column]:
                found["level"][at] = latest[column]
        limited = [
            {
                "channel": channels.names[it["column"]],
                "side": "high" if it["track"] == _HIGH else "low",
                "limit": float(limit),
                "level": _short(trend["level"], 5),
                "rate per day": _short(trend["rate"], 2),
                "days to limit": _days_left(trend, limit, _SIGNS[it["track"]]),
                "steady": "yes" if np.isfinite(trend["days"]) else "no",
                "campaign maximum": _short(it["greatest"], 7),
                "reached on": self._day(it["greatest_at"]) if it["greatest_at"] else None,
            }
            for it, trend, limit in zip(series[: self._limited], found, self._limits, strict=False)
        ]
        limited.sort(key=lambda it: (it["days to limit"] is None, it["days to limit"]))
        tables = {"Limits ahead": limited} if limited else {}
        if self._lining is None:
            return {"tables": tables}
        rows = self._lining.rows(found[self._worn])
        alarmed = self.state.spells["open"][_WEAR:_DOUBT, series["column"][self._worn]].T
        pairs = [row | {"alarm": bool(it.any())} for row, it in zip(rows, alarmed, strict=True)]
        return {"hearth": pairs, "tables": {"Hearth": hearth.table(rows)} | tables}

    def _keep(self, wanted: list[tuple[int, int]]) -> None:
        """Make the series those of the config, each with what is known of it."""
        own = self._own
        known = {it: at for at, it in enumerate(own.series[["column", "track"]].tolist())}
        series = np.zeros(len(wanted), trends.SERIES)
        means = np.full((len(wanted), KEPT), np.nan, np.float32)
        for at, (column, track) in enumerate(wanted):
            series[at] = (column, track, False, -1, 0.0, 0, np.nan, 0)
            if (old := known.get((column, track))) is not None:
                series[at], means[at] = own.series[old], own.means[old]
            if track <= _HIGH:
                details = self.channels.details[column]
                holding = holding_in(self.channels.settings, [details.modes])[:, 0]
                series["only_running"][at] = details.only_running
                series["modes"][at] = sum(1 << mode for mode in np.flatnonzero(holding).tolist())
        own.series, own.means = series, means

    def _trends(self) -> Array:
        return trends.find_trends(self._own.means, self._signs, self._limits, self._steadiness)

    def _judge(self, timing: Timing, row: int, ended: int, stopped: bool) -> None:
        own, lining = self._own, self._lining
        own.calm_steps = 0 if stopped else own.calm_steps + 1
        if lining:
            day = own.means[self._worn.stop :, -STEPS_A_DAY:].T.reshape(STEPS_A_DAY, -1, 2)
            lining.follow(day.astype(float), own.calm_steps >= _SETTLED_STEPS, self._now)
            # The forecast is of the interval's low end, or a warning could come too late.
            own.means[self._worn, -1] = lining.estimates()[1].lining
        found = self._trends()
        if lining and self._now % DAY_MS < ended * STEP_MS:  # once a day
            for it in lining.rows(found[self._worn]):
                if it["lining"] is not None:
                    self.journal.record("lining", f"{it['pair']}:{self._now}", self._now, it)
        if not (lining or self.state.active or found["days"].min(initial=np.inf) < self._horizon):
            return
        scores, one = self._scores(found, stopped)[None], slice(row, row + 1)
        at = Timing(
            timing.times[one], timing.elapsed[one], np.array([STEP_MS]), np.ones(1, bool), False,
            timing.first_row + row,
        )  # fmt: skip
        self.follow(scores, scores, np.zeros(scores.shape), Stretch(at, _NO_ROWS, _NO_ROWS, NEVER))

    def _scores(self, found: Array, stopped: bool) -> Floats:
        """Tracks x channels. A forecast scores the horizon over the days left."""
        series, judged = self._own.series, slice(self._worn.stop)
        ahead = self._horizon / np.maximum(found["days"], 1 / STEPS_A_DAY)
        ahead = np.maximum(ahead, _HOVERING * (found["soonest"] < 2 * self._horizon))
        # Past the limit another item takes over. A gap or a stop shows nothing to be over.
        latest = self._own.means[:, -1]
        past = self._signs * (latest - self._limits) >= 0
        ahead[past] = 0
        ahead[(ahead <= 1) & (stopped | np.isnan(latest))] = np.nan
        scores = np.zeros(self.state.spells.shape)
        scores[series["track"][judged], series["column"][judged]] = ahead[judged]
        if self._lining:
            columns, wear = series["column"][self._worn], self._lining.wear
            under = (self._limits - latest)[self._worn] / _THIN_SCALE
            scores[_THIN, columns] = (1 + under).clip(0)
            scores[_DOUBT, columns] = np.where(wear["doubt"], 2.0, 0)
        return scores

    @property
    def _now(self) -> int:
        return int(self._own.clock["step"][0]) * STEP_MS

    def _day(self, time: float) -> str:
        zone = ZoneInfo(self.channels.settings.timezone)
        return f"{from_millis(int(time)).astimezone(zone):%Y-%m-%d}"

    def _when(self, days: float) -> str:
        if not np.isfinite(days):
            return "before long"
        left = "within two days" if days < 2 else f"in about {days:.0f} days"
        return f"{left}, around {self._day(self._now + days * DAY_MS)}"

    def _history(self, at: int, name: str, scale: float) -> dict[str, Any]:
        means = self._own.means[at]
        known = np.flatnonzero(np.isfinite(means))
        return {
            "times": (self._now - (KEPT - 1 - known) * STEP_MS).tolist(),
            "actual": {name: plain(scale * means[known])},
            "expected": {name: [scale * float(self._limits[at])] * len(known)},
        }


def _days_left(trend: Any, limit: float, sign: float) -> float | None:
    """At the rate that is shown, steady or not. None if it leads away, or takes over a year."""
    gap, rate = sign * (limit - trend["level"]), sign * trend["rate"]
    if gap <= 0:
        return 0
    return rounded(gap / rate) if gap < _YEAR * rate else None


def _short(value: float, digits: int) -> float | None:
    return float(f"{value:.{digits}g}") if np.isfinite(value) else None
