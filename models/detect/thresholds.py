"""How far each statistic may stray: wide while little is known, and wider than a nuisance."""

from statistics import median
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Singles
from furnacewatch.models.detect.statistics import LEVEL, LEVEL_NOW, RESIDUAL_NOW, UNREST, Summary

REPEATS = 4  # a channel that has strayed so often within the reference does so by nature


class Threshold(NamedTuple):
    limit: float  # in the statistic's own deviations, for a channel with a long history
    caution: float  # it widens by this over the number of independent samples
    unseen_days: float  # a slow channel's limit is doubled while its history is only so long
    least_width: float  # in deviations of the level or the residual


# In the order of the statistics.
RULES = [
    Threshold(4.8, 10.0, 8.0, 0.9),
    Threshold(4.3, 6.0, 10.0, 0.33),
    Threshold(6.4, 5.0, 2.5, 0.9),
    Threshold(3.9, 5.0, 3.5, 0.33),
    Threshold(4.2, 0.0, 3.5, 0.33),
    Threshold(7.5, 2.0, 15.0, 0.2),
]
# A peak of 5 deviations that keeps recurring raises a limit to 2 x (5 - 0.3).
MARGIN, SLACK = 2.0, 0.3
SLOW = (0.5, 0.8)  # the share of its variance between blocks, from which to which a channel is slow
MOST_DOUBT = 12.0
FEWEST_INDEPENDENT = 4.0  # samples; a trend would otherwise count as one, and hide all that follows
MOST_NUISANCE = 3.0  # times the limit, to which recurring peaks can raise it
USUAL_CHANNELS = 32
KIN_PEAK = 5.0  # deviations, up to which a peer's peak counts: beyond it the upset was its own
_BY_CHANCE = 0.4  # deviations by which the highest peak of a whole wall exceeds a few channels'


def limits_of(
    summary: Summary, least: Floats, kin: Array, days: float, placed: Flags
) -> tuple[Floats, float]:
    """Each statistic's middle and the distances down and up to its limits; and the usual doubt.

    `least` is the narrowest deviation of each statistic and channel. `kin` has a column for each
    channel, of itself and its peers. `placed` marks the sensors of the wall.
    """
    limit, caution, unseen_days, least_width = np.array(RULES).T[:, :, None]
    # More channels have more chances to pass a limit.
    limit = np.sqrt(limit**2 + 2 * np.log(max(least.shape[1] / USUAL_CHANNELS, 1)))
    middle, width, share, slow = _moments(summary.counts, summary.totals, summary.squares)
    width = np.maximum(width, np.maximum(least, least_width))
    # One channel's figures are noisy, so they are taken as no better than the mean of its kin's.
    distinct = (kin != kin[0]) | (np.arange(len(kin)) == 0)[:, None]
    share, slow = (
        np.maximum(it, (it[:, kin] * distinct).sum(axis=1) / distinct.sum(axis=0))
        for it in (share, slow)
    )
    # Averaging brings out a slow level under coarse rounding, but would make any residual slow.
    slow = slow[[LEVEL, LEVEL, *[RESIDUAL_NOW] * 4]]
    slow = np.maximum(slow, np.sort(slow)[:, slow.shape[1] // 2, None])
    share = np.minimum(share, 1 / FEWEST_INDEPENDENT)
    doubt = np.minimum(1 + caution * share + slow * unseen_days / max(days, 1e-3), MOST_DOUBT)
    peaks = (np.array([middle - summary.lows, summary.highs - middle]) / width).astype(np.float32)
    # The slow sensors of the hearth do not share the staves' peel-offs.
    recurring = _recurring(peaks, kin, placed * (1 - slow[RESIDUAL_NOW]))
    nuisance = np.minimum(MARGIN * (recurring - SLACK), MOST_NUISANCE * limit)
    below, above = width * np.maximum(limit * doubt, nuisance)
    below[UNREST] = np.inf
    return np.array([middle, below, above]), median(doubt[LEVEL_NOW].tolist())


def _moments(counts: Singles, totals: Singles, squares: Singles) -> tuple[Floats, ...]:
    """Each series' mean and deviation, one over its independent samples, and its slowness, 0 to 1.

    The last two come from how much the means of blocks vary, and how alike neighbouring blocks are.
    """
    count = np.maximum(counts.sum(axis=0, dtype=np.float64), 1)
    mean = totals.sum(axis=0) / count
    means = (totals - counts * mean) / np.maximum(counts, 1)
    whole = np.maximum(squares.sum(axis=0) / count - mean**2, 0)
    between = (means**2 * counts).sum(axis=0) / count
    alike = ((means[1:] * means[:-1]).mean(axis=0) / (between + 1e-12)).clip(0, 0.95)
    # A channel that has never moved may be as slow as any.
    blocks, between = np.maximum((counts > 0).sum(axis=0), 1), (between + 1e-6) / (whole + 1e-6)
    share = np.maximum(between / blocks * (1 + alike) / (1 - alike), 2 / count)
    return mean, np.sqrt(whole), share, np.interp(between - blocks / count, SLOW, (0, 1))


def _recurring(peaks: Singles, kin: Array, alike: Floats) -> Array:
    """For each side and statistic, the peak that a channel or its kin reach again and again.

    Staves are alike, so what recurs anywhere on the wall counts for each, by its share in `alike`.
    """
    if peaks.shape[1] < REPEATS:
        return np.zeros_like(peaks[:, 0])
    own = np.ascontiguousarray(peaks.transpose(3, 0, 2, 1))  # channels, sides, statistics, time
    wall = own[alike > 0].max(axis=0, initial=0) - _BY_CHANCE
    pooled = np.maximum(
        np.maximum(own, own[kin].max(axis=0).clip(max=KIN_PEAK)),
        np.multiply.outer(alike.astype(np.float32), wall),
    )
    # A large step is always news, however often the other channels make one.
    pooled[:, :, LEVEL_NOW] = own[:, :, LEVEL_NOW]
    return np.sort(pooled)[..., -REPEATS].transpose(1, 2, 0)
