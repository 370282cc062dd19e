"""Learn from past rows what is usual, and how far each statistic may stray."""

from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Singles
from furnacewatch.models.columns import column_quantiles
from furnacewatch.models.detect.expectation import NAN, predict_rows
from furnacewatch.models.detect.peers import find_peers
from furnacewatch.models.detect.statistics import CREEP, STATISTICS, Averages, Past, summarise
from furnacewatch.models.detect.thresholds import limits_of

TIGHTEST = 0.1  # of the level's deviation; no residual is taken to be narrower
_WILD = 16  # deviations; the kernel too lets no spike count for more in an average
_QUANTILE_ROWS = 500  # neighbouring samples are alike, so more would add little


class Reference(NamedTuple):
    """What the kernel scores against. `centres` are in deviations, and so are the levels."""

    gain: Singles  # one over each channel's deviation; 0 for a channel with too few readings
    centres: Singles  # profiles x channels
    peers: Array
    weights: Singles
    bias: Singles  # the usual residual, in deviations of the level,
    spread: Singles  # and its deviation. Residuals count from the one, in units of the other
    middle: Singles  # statistics x channels, as are the distances from it to the two limits
    below: Singles
    above: Singles

    @classmethod
    def blank(cls, channels: int) -> "Reference":
        """It has no centre, and scores nothing."""
        zeros, none = np.zeros(channels, np.float32), np.zeros((0, channels), np.float32)
        limits = np.zeros((3, STATISTICS, channels), np.float32)
        return cls(zeros, none, none.astype(np.uint16), none, zeros, zeros, *limits)


def width_of(rows: Array, hidden: Flags) -> tuple[Floats, Floats]:
    """The median, and the deviation of a Gaussian with the same 2% and 98% points."""
    stride = -(-len(rows) // _QUANTILE_ROWS)
    usual = np.where(hidden[::stride], NAN, rows[::stride])
    low, middle, high = column_quantiles(usual, 0.02, 0.5, 0.98)
    return middle, (high - low) / 4.1


def fit_reference(
    past: Past, gain: Floats, centres: Floats, least: Floats, days: float, placed: Flags
) -> tuple[Reference, Averages, float]:
    """Also returns the averages after the last sample, and the usual channel's doubt.

    `least` is the narrowest deviation that each channel's resolution allows, as a share of its
    own. `days` is the length of the history.
    """
    levels, known, hidden = past.levels, past.known, past.hidden[: past.known]
    peers, weights = find_peers(np.where(hidden, NAN, levels[:known]))
    residuals = levels - predict_rows(levels, (levels == levels) & ~past.aside, peers, weights)
    usual, scatter = width_of(residuals[:known], hidden)
    bias = usual.astype(np.float32)
    spread = np.maximum(scatter, np.maximum(least, TIGHTEST)).astype(np.float32)
    summary, averages = summarise(
        past._replace(levels=levels.clip(-_WILD, _WILD)),
        ((residuals - bias) / spread).clip(-_WILD, _WILD),
    )
    own = np.arange(len(gain))
    kin = np.vstack([own, np.where(weights != 0, peers, own)])
    narrowest = np.array([least, least, *[least / spread] * 3, 0 * least])
    # Creep has no limit of its own history: the detector sets that.
    limits = np.full((3, STATISTICS, len(gain)), np.inf, np.float32)
    limits[:, :CREEP], doubt = limits_of(summary, narrowest, kin, days, placed)
    scales = (gain.astype(np.float32), centres.astype(np.float32))
    return Reference(*scales, peers, weights, bias, spread, *limits), averages, doubt
