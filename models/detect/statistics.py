"""The seven statistics of a channel, and the averages that they are made of.

The level is a reading's distance from its profile, in the channel's usual deviations. The residual
is the level less what the channel's peers imply. Averages move once for each sample that is kept.
"""

from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Flags, Singles, inlined, kernel

(
    LEVEL_NOW,  # this row's level: large steps
    LEVEL,  # its average: small steps, and all sensors rising together
    RESIDUAL_NOW,  # this row's residual: a broken relation
    RESIDUAL,  # its average: ramps
    CHANGE,  # that average, from where it stood some 80 samples ago: ramps in a slow channel
    UNREST,  # the residual's average size: more noise, or a small offset that lasts
    CREEP,  # the level's average, from where the channel stood when it was best known
    STATISTICS,
) = range(8)
# A channel has two scores: one from the statistics of its level, one from those of its residual.
SHARED, OWN = range(2)

QUICK, _SLOW, _RESTLESS = np.float32(1 / 5), np.float32(1 / 40), np.float32(1 / 32)  # per sample
_CALMING = np.float32(1 / 3)  # the pace of the size, for a sample within twice a Gaussian's
_LARGEST_SIZE = np.float32(6)  # residual deviations, so that one spike adds little unrest
_GAUSSIAN_SIZE = np.float32(0.8)
_LARGEST = np.float32(3)  # deviations that a sample counts for in a sum
_BLOCKS, _STRETCH = 16, 50  # a history has so many blocks, and stretches of so many samples


class Averages(NamedTuple):
    level: Singles
    residual: Singles
    trailing: Singles  # a slow average of the residual,
    earlier: Singles  # and a slow average of that, which lags like a delay
    size: Singles  # of the residual, beyond a Gaussian's
    lasting_size: Singles

    @classmethod
    def blank(cls, channels: int) -> "Averages":
        return cls(*(np.zeros(channels, np.float32) for _ in cls._fields))


class Past(NamedTuple):
    """Samples in time order. The first `known` are the reference, and the rest are too recent."""

    levels: Singles  # NaN for a missing reading
    known: int
    hidden: Flags  # cells of incidents, which say nothing of what is usual
    withheld: Flags  # those of them that do not count as a recurring peak either
    aside: Flags  # cells that must not be used to predict other channels


class Summary(NamedTuple):
    """What each statistic but creep did in the reference: parts of it x statistics x channels."""

    counts: Singles  # of each block
    totals: Singles
    squares: Singles
    lows: Singles  # of each stretch
    highs: Singles


def summarise(past: Past, residuals: Singles) -> tuple[Summary, Averages]:
    """Also returns the averages after the last sample."""
    shape = (CREEP, residuals.shape[1])
    sums = np.zeros((3, min(_BLOCKS, past.known), *shape), np.float32)
    peaks = np.zeros((2, max(past.known // _STRETCH, 1), *shape), np.float32)
    summary, averages = Summary(*sums, *peaks), Averages.blank(shape[1])
    _summarise(past, residuals, averages, np.zeros((2, *shape), np.float32), summary)
    return summary, averages


@kernel
def _summarise(
    past: Past, residuals: Singles, averages: Averages, latest: Singles, summary: Summary
) -> None:
    """In several loops, since one is not vectorised. `latest` has room for two samples."""
    zero, one, channels = np.float32(0), np.float32(1), residuals.shape[1]
    for row in range(len(residuals)):
        level, residual, now = past.levels[row], residuals[row], latest[row % 2]
        average(averages, level, residual, past.hidden[row])
        if row >= past.known:
            continue
        for j in range(channels):
            now[LEVEL_NOW, j] = level[j]
            now[LEVEL, j] = averages.level[j] + zero * level[j]  # NaN stays NaN
        for j in range(channels):
            now[RESIDUAL_NOW, j] = residual[j]
            now[RESIDUAL, j] = averages.residual[j] + zero * residual[j]
        for j in range(channels):
            now[CHANGE, j] = now[RESIDUAL, j] - averages.earlier[j]
        for j in range(channels):
            now[UNREST, j] = averages.lasting_size[j] + zero * residual[j]
        block = row * len(summary.counts) // past.known
        stretch = row * len(summary.lows) // past.known
        hidden, withheld = past.hidden[row], past.withheld[row]
        for statistic in range(CREEP):
            values, before = now[statistic], latest[1 - row % 2, statistic]
            counts, totals = summary.counts[block, statistic], summary.totals[block, statistic]
            squares = summary.squares[block, statistic]
            for j in range(channels):
                usual = (values[j] == values[j]) & (not hidden[j])
                value = min(max(values[j], -_LARGEST), _LARGEST) if usual else zero
                counts[j] += one if usual else zero
                totals[j] += value
                squares[j] += value * value
            # A peak lasts two samples, since one opens no incident.
            lows, highs = summary.lows[stretch, statistic], summary.highs[stretch, statistic]
            for j in range(channels):
                value = zero if withheld[j] else values[j]
                low, high = max(value, before[j]), min(value, before[j])
                lows[j] = low if low < lows[j] else lows[j]
                highs[j] = high if high > highs[j] else highs[j]


@inlined
def average(averages: Averages, levels: Singles, residuals: Singles, straying: Flags) -> None:
    """Take in one sample. While a channel strays, where it stood earlier stays as it is."""
    level, residual, trailing, earlier, size, lasting_size = averages
    for j in range(len(levels)):
        level[j] = _blend(level[j], levels[j], QUICK)
        residual[j] = _blend(residual[j], residuals[j], QUICK)
    for j in range(len(levels)):
        pace = np.float32(0) if straying[j] or residuals[j] != residuals[j] else _SLOW
        trailing[j] = _blend(trailing[j], residuals[j], pace)
        earlier[j] = _blend(earlier[j], trailing[j], pace)
    for j in range(len(levels)):
        own = (
            _LARGEST_SIZE if abs(residuals[j]) > _LARGEST_SIZE else abs(residuals[j])
        ) - _GAUSSIAN_SIZE
        size[j] = _blend(size[j], own, _CALMING if own < _GAUSSIAN_SIZE else QUICK)
        lasting_size[j] = _blend(lasting_size[j], own, _RESTLESS)


@inlined
def _blend(mean: np.float32, value: np.float32, pace: np.float32) -> np.float32:
    return mean + pace * (value - mean) if value == value else mean
