"""What each profile means: its shape in words, its name, its stays, and its rank by KPIs."""

import bisect
import cmath
import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.connectors.durations import HOUR_MS
from furnacewatch.daemon.config.settings import Channel
from furnacewatch.models.arrays import Floats
from furnacewatch.models.columns import zeroed
from furnacewatch.models.core_indicators import core_scores

_MORE_IS_BETTER = re.compile(  # but not its cost or loss
    r"^(?!.*(cost|loss|emission|成本)).*(utili|productiv|output|yield|coal|pci|利用[系率]|煤比|产量)",
    re.I,
)
NO_PROFILE, OLDER = 0, -1  # rows that fit none; the retired profiles that are counted together
UNNAMED = {
    NO_PROFILE: ("No known profile", "The rows fitted none of the profiles"),
    OLDER: ("Older profiles", "The briefest of the retired profiles, counted together"),
}
_KEPT_RETIRED = 100
LEAST_HOURS = 3  # of KPIs, for a profile to be ranked
_KEPT_CHANGES = 2000  # to find the profile that a late KPI belongs to
_KEPT_HOURS = 1500
_NOTABLE = 1.5  # noise deviations


@dataclass(slots=True)
class Stays:
    visits: int = 0
    millis: int = 0  # without the stay under way
    followers: dict[int, int] = field(default_factory=dict)  # how often each profile came next


@dataclass(slots=True)
class KpiHour:
    """The KPI samples of one clock hour that fell in one profile."""

    hour: int
    profile: int
    sums: dict[str, tuple[float, int]] = field(default_factory=dict)  # with the count


@dataclass(slots=True)
class StayLog:
    """One asset's profiles over time, in bounded memory."""

    names: dict[int, str] = field(default_factory=dict)
    stays: dict[int, Stays] = field(default_factory=dict)
    changed_at: list[int] = field(default_factory=list)
    changed_to: list[int | None] = field(default_factory=list)
    kpi_hours: list[KpiHour] = field(default_factory=list)  # by hour, then profile
    retired: dict[int, str] = field(default_factory=dict)  # each one's shape in words, at its end

    @property
    def current(self) -> int | None:
        return self.changed_to[-1] if self.changed_to else None

    def name(self, profile: int) -> str:
        if profile in UNNAMED:
            return UNNAMED[profile][0]
        return self.names.get(profile) or f"Profile {profile}"

    def rename(self, profile: int, name: str) -> None:
        """An empty name restores the default."""
        self.names[profile] = name.strip()

    def enter(self, profile: int | None, time: int) -> None:
        """Note a change of profile. None stands for a stop, or a lack of data."""
        before = self.current
        if profile == before:
            return
        time = max([time, *self.changed_at[-1:]])
        if before in self.stays:
            left = self.stays[before]
            left.millis += time - self.changed_at[-1]
            if profile is not None:
                left.followers[profile] = left.followers.get(profile, 0) + 1
        if profile is not None:
            self.stays.setdefault(profile, Stays()).visits += 1
        self.changed_at.append(time)
        self.changed_to.append(profile)
        del self.changed_at[:-_KEPT_CHANGES], self.changed_to[:-_KEPT_CHANGES]

    def credit(self, time: int, kpis: Mapping[str, float]) -> None:
        """Count KPIs towards the profile that held at `time`, if one did."""
        change = bisect.bisect_right(self.changed_at, time) - 1
        profile = self.changed_to[change] if change >= 0 else None
        known = {name: value for name, value in kpis.items() if math.isfinite(value)}
        if not profile or profile not in self.stays or not known:
            return
        key, hours = (time // HOUR_MS, profile), self.kpi_hours
        place = bisect.bisect_left(hours, key, key=lambda held: (held.hour, held.profile))
        if place == len(hours) or (hours[place].hour, hours[place].profile) != key:
            hours.insert(place, KpiHour(*key))
        for name, value in known.items():
            total, count = hours[place].sums.get(name, (0.0, 0))
            hours[place].sums[name] = (total + value, count + 1)
        del hours[:-_KEPT_HOURS]

    def retire(self, descriptions: Mapping[int, str], live: Collection[int]) -> None:
        """Note the shapes of the profiles that a new model lacks. All else of them stays."""
        self.retired = {
            profile: words
            for profile, words in {**self.retired, **descriptions}.items()
            if profile not in live and profile in self.stays
        }
        briefest = sorted(self.retired, key=lambda profile: self.stays[profile].millis)
        for profile in briefest[:-_KEPT_RETIRED]:
            if profile != self.current:
                self._pool(profile)

    def _pool(self, profile: int) -> None:
        """Count a profile among the older ones, so that the hours still add up."""
        gone, older = self.stays.pop(profile), self.stays.setdefault(OLDER, Stays())
        del self.retired[profile]
        older.visits, older.millis = older.visits + gone.visits, older.millis + gone.millis
        for stays in self.stays.values():
            if count := stays.followers.pop(profile, 0):
                stays.followers[OLDER] = stays.followers.get(OLDER, 0) + count


def portray(
    history: StayLog,
    ids: Iterable[int],
    centres: Floats,
    shares: Floats,
    noise: Floats,
    channels: Mapping[str, Channel],
    now: int,
    higher_is_better: Collection[str] = (),
) -> dict[str, Any]:
    """The `profiles`, `past_profiles` and `transitions` of a view. Centres are in plant units."""
    profiles = [int(profile) for profile in ids]
    words = descriptions(centres, shares, noise, channels)
    ranks = rank(history.kpi_hours, profiles, higher_is_better)
    portraits = [
        {
            "id": profile,
            "name": history.name(profile),
            "description": description,
            "centre": [value if math.isfinite(value) else None for value in centre.tolist()],
            "share": float(share),
            **_dwell(history, profile, now),
            **ranks[profile],
        }
        for profile, centre, share, description in zip(
            profiles, centres, shares, words, strict=True
        )
    ]
    shapes = history.retired | {profile: shape for profile, (_, shape) in UNNAMED.items()}
    past = [
        {
            "id": profile,
            "name": history.name(profile),
            "description": shapes.get(profile, ""),
            **_dwell(history, profile, now),
        }
        for profile in sorted(history.stays.keys() - profiles, key=lambda it: (it <= 0, it))
    ]
    transitions = [
        {"from": profile, "to": follower, "count": count}
        for profile, stays in sorted(history.stays.items())
        for follower, count in sorted(stays.followers.items())
    ]
    return {"profiles": portraits, "past_profiles": past, "transitions": transitions}


def descriptions(
    centres: Floats, shares: Floats, noise: Floats, channels: Mapping[str, Channel]
) -> list[str]:
    usual = np.average(centres, axis=0, weights=shares if np.sum(shares) > 0 else None)
    return describe(centres - usual, noise, channels)


def rank(
    hours: Sequence[KpiHour], profiles: Sequence[int], higher_is_better: Collection[str] = ()
) -> dict[int, dict[str, Any]]:
    """Each profile's mean core score, its rank from 1 for the best, and the hours behind them.

    Unless `higher_is_better` names some, a KPI's direction is read from its name: more coal
    injection and utilisation are better, and less of anything else.
    """
    names = list(dict.fromkeys(name for hour in hours for name in hour.sums))
    sums = np.array([[hour.sums.get(name, (np.nan, 1)) for name in names] for hour in hours])
    kpis = sums[..., 0] / sums[..., 1] if hours else np.empty((0, 0))
    rising = higher_is_better or [name for name in names if _MORE_IS_BETTER.search(name)]
    scores = core_scores(kpis, np.array([name in rising for name in names], bool))
    owners = np.array([hour.profile for hour in hours])
    standings: dict[int, dict[str, Any]] = {}
    for profile in profiles:
        own = owners == profile
        standings[profile] = {
            "rank": None,
            "core_score": float(scores[own].mean()) if own.sum() >= LEAST_HOURS else None,
            "kpi_hours": int(own.sum()),
            "kpis": {
                name: float(np.nanmean(values))
                for name, values in zip(names, kpis[own].T, strict=True)
                if np.isfinite(values).any()
            },
        }
    scored = [standing for standing in standings.values() if standing["core_score"] is not None]
    for standing in scored:
        standing["rank"] = 1 + sum(other["core_score"] > standing["core_score"] for other in scored)
    return standings


def describe(offsets: Floats, noise: Floats, channels: Mapping[str, Channel]) -> list[str]:
    """Each profile in words, from how far each channel is from its usual value."""
    offsets = zeroed(offsets)
    deviations = np.divide(offsets, noise, out=np.zeros(offsets.shape), where=noise > 0)
    levels, angles = np.array([(at.level, at.angle) for at in channels.values()], float).T
    heights = np.unique(levels[np.isfinite(levels)])
    rings = levels[:, None] == heights
    sizes, leans = rings.sum(axis=0), _leans(deviations, levels, angles)
    means, sums = deviations @ rings / sizes, offsets @ rings
    sentences = []
    for at, lean in enumerate(leans):
        found = map(_Ring, heights.tolist(), sizes.tolist(), means[at].tolist(), sums[at].tolist())
        phrases = _rings(list(found)) + _side(lean)
        phrases = phrases or _standouts(offsets[at], deviations[at], list(channels))
        sentence = "; ".join(phrases) or "close to the usual values"
        sentences.append(sentence[0].upper() + sentence[1:])
    return sentences


def _dwell(history: StayLog, profile: int, now: int) -> dict[str, Any]:
    stays = history.stays.get(profile, Stays())
    under_way = max(now - history.changed_at[-1], 0) if profile == history.current else 0
    hours = (stays.millis + under_way) / HOUR_MS
    mean_stay = hours / stays.visits if stays.visits else None
    return {"hours": hours, "visits": stays.visits, "mean_stay_hours": mean_stay}


class _Ring(NamedTuple):
    height: float
    sensors: int
    deviation: float  # their mean
    offset: float  # and their sum, in plant units


def _rings(rings: list[_Ring]) -> list[str]:
    notable = max([_NOTABLE, *(0.4 * abs(ring.deviation) for ring in rings)])
    phrases = []
    for word, sign in (("hot", 1), ("cold", -1)):
        chosen = [ring for ring in rings if sign * ring.deviation >= notable]
        if not chosen:
            continue
        groups = itertools.groupby(rings, key=chosen.__contains__)
        runs = [[f"{ring.height:g}" for ring in run] for picked, run in groups if picked]
        spans = ", ".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)
        amount = sum(ring.offset for ring in chosen) / sum(ring.sensors for ring in chosen)
        phrases.append(f"{word} at level{'s' * (len(chosen) > 1)} {spans} ({amount:+.3g})")
    return phrases


def _leans(deviations: Floats, levels: Floats, angles: Floats) -> list[complex]:
    """The direction in which each profile leans hot, once each ring's own mean is taken out."""
    placed = np.isfinite(angles)
    if len(set((angles[placed] % 360).tolist())) < 2:
        return [0j] * len(deviations)
    rings = np.unique(levels[placed], return_inverse=True)[1]
    directions = np.exp(1j * np.radians(angles[placed]))
    totals = np.bincount(rings, directions.real) + 1j * np.bincount(rings, directions.imag)
    directions -= (totals / np.bincount(rings))[rings]
    return list(2 * deviations[:, placed] @ directions / len(directions))


def _side(lean: complex) -> list[str]:
    if abs(lean) < _NOTABLE:
        return []
    return [f"hotter on the {round(math.degrees(cmath.phase(lean)) / 5) * 5 % 360}° side"]


def _standouts(offsets: Floats, deviations: Floats, names: list[str]) -> list[str]:
    phrases = []
    for word, signed in (("high", deviations), ("low", -deviations)):
        chosen = [i for i in np.argsort(-signed, kind="stable")[:3] if signed[i] >= _NOTABLE]
        if chosen:
            amounts = (f"{names[i]} ({float(f'{offsets[i]:.3g}'):+g})" for i in chosen)
            phrases.append(f"{word} {', '.join(amounts)}")
    return phrases
