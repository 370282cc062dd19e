"""When did it look like this? The earlier periods that are nearest to a chosen one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from furnacewatch.connectors.durations import MINUTE_MS
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.engine.trends import gaps_after
from furnacewatch.daemon.history.archive import Archive
from furnacewatch.daemon.history.series import Series
from furnacewatch.models.arrays import Floats
from furnacewatch.models.subsequences import By, Usual, distances, nearest_apart

_MOST_STEPS, _LEAST_STEPS = 120, 4  # of the example; a longer one is compared in longer steps
_LEADING = 4


class Match(NamedTuple):
    distance: float
    asset: str
    since: int
    until: int


@dataclass(frozen=True, slots=True)
class Search:
    channels: list[str]  # those that were compared: the example has all their readings
    leading: list[str]  # the most unusual of those
    ordinary: float | None  # the median distance of the asset's own earlier periods
    step: int
    since: int  # the example's first row, and the last that fills a whole step
    until: int
    matches: list[Match]


def search(
    archive: Archive,
    channels: Sequence[str],
    span: tuple[int, int],
    *,
    assets: Sequence[str],
    reach: int,
    by: By,
    count: int,
) -> Search:
    """Look in `assets` for periods that end before `span` and begin at most `reach` before it."""
    bounds = Channels.of(archive.settings)

    def read(asset: str, names: Sequence[str], since: int, until: int) -> Series:
        return replace(archive, asset=asset).read(names, since, until, ["actual"]).possible(bounds)

    rows = read(archive.asset, channels, *span)
    if len(rows) < _LEAST_STEPS:
        raise InputError(f"the period has {len(rows)} rows, and a search needs {_LEAST_STEPS}")
    scan = MINUTE_MS * max(round(float(np.median(np.diff(rows.times))) / MINUTE_MS), 1)
    since = int(rows.times[0])
    scans = round((int(rows.times[-1]) - since) / scan) + 1
    step = scan * -(-scans // _MOST_STEPS)
    length, origin = scans * scan // step, since - scan // 2  # so that jitter moves no row
    example = _on_grid(rows, origin, step, length)
    whole = np.isfinite(example).all(axis=1)
    if not whole.any():
        raise InputError("every channel has a gap in the period: choose one without an outage")
    names, example = [channels[at] for at in np.flatnonzero(whole).tolist()], example[whole]
    before, lasts = reach // step, length * step - scan
    matches, usual, ordinary = [], None, None
    for asset in dict.fromkeys([archive.asset, *assets]):
        earlier = read(asset, names, origin - before * step, origin - 1)
        record = _on_grid(earlier, origin - before * step, step, before)
        usual = usual or Usual.of(record, example)  # the asset's own, also for its sisters
        apart = distances(record, example, usual, by)
        if asset == archive.asset and len(known := apart[np.isfinite(apart)]):
            ordinary = float(np.median(known))
        for at in nearest_apart(apart, length, count):
            start = since - (before - at) * step
            matches.append(Match(float(apart[at]), asset, start, start + lasts))
    assert usual
    heaviest = np.argsort(-np.add(*usual.weights(example)), kind="stable")[:_LEADING]
    leading = [names[at] for at in sorted(heaviest)]
    return Search(names, leading, ordinary, step, since, since + lasts, sorted(matches)[:count])


def _on_grid(series: Series, origin: int, step: int, length: int) -> Floats:
    """Channels x steps. A step without a reading takes the one before, unless it lies in a gap."""
    if not len(series):
        return np.full((len(series.channels), length), np.nan)
    thin, grid = (
        replace(series, verdicts={}).thinned(step, origin),
        origin + step * np.arange(length),
    )
    rows = thin.times.searchsorted(grid, "right") - 1
    ends = (gaps_after(thin.times) > 0) | (thin.times == thin.times[-1])
    values = thin.planes["actual"].take(rows, axis=1)
    values[:, (rows < 0) | (ends[rows] & (grid > thin.times[rows]))] = np.nan
    if (missing := np.isnan(values)).any():
        channels, steps = (missing[:, 1:-1] & ~missing[:, 2:]).nonzero()
        values[channels, steps + 1] = values[channels, steps]
    return values
