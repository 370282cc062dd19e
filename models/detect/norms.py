"""What is usual in a pool of like assets, each of which sends few rows.

Each member keeps its own level and spread of each channel. The pool shares what takes many rows to
learn: which channels move together, and how far each statistic strays.
"""

from typing import Any, NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints, Singles
from furnacewatch.models.columns import column_medians, zeroed
from furnacewatch.models.detect.peers import find_peers
from furnacewatch.models.detect.reference import TIGHTEST, width_of
from furnacewatch.models.detect.statistics import RESIDUAL

STATISTICS = RESIDUAL + 1  # the level and the residual, each now and on average
FIRST_READINGS = 16  # whose median and quantiles start a channel, so that no wild one can
(
    GAIN,  # one over the channel's deviation; 0 until it has had its first readings
    LEAST,  # the narrowest deviation that its rounding allows
    READ,  # how many of the first readings it has had
    FLAT,  # 0 unless those were all the same; then 1, and more the longer it has been moving
    RUN,  # its abnormal rows since it was last calm
    STRAYS,  # how many such runs have ended by themselves; it fades
    STEP,  # a change of level that was accepted, in plant units. It may be given back,
    STEP_AGE,  # until it is too many readings old
    BACK,  # rows in a row that have given some of it back,
    BACK_TOTAL,  # and the sum of their deviations
    NOISE,  # the sum of squares within the blocks of `LATELY`
    MEAN_LEVEL,
    MEAN_RESIDUAL,
    PLANES,
) = range(14)
# Rows are summed in blocks, and a block is learned when the next is full. So the reference lags,
# and the onset of a fault can still be dropped. `LATELY` has the newer part of what is learned.
LATEST, WAITING, LEARNED, LATELY = range(4)
# Then come the sums of the statistics' squares.
COUNT, TOTAL, SQUARES, FIRST_STATISTIC = range(4)

PROGRESS = np.dtype(
    [
        ("rows", "i8"),  # timely ones, while it was running
        ("in_block", "i8"),
        ("review_at", "i8"),  # the elapsed time from which a lasting change is looked at again
        ("stopped_at", "i8"),  # the stamp of the first row of the stop; 0 while running
        ("settles_at", "i8"),  # elapsed time
    ]
)
_KEPT_ROWS = 2000  # of all members, from which the relations are found
_FIRST_RENEWAL, _LONGEST_WAIT = 64, 16_000  # rows


class Norms(NamedTuple):
    """One member's, or those of all members side by side. The last axis is the channels."""

    progress: Array
    level: Floats  # in plant units
    first: Floats  # the first readings, in order of size. After flat ones, row 0 has the latest.
    planes: Singles
    sums: Singles  # blocks x sums; `TOTAL` and `SQUARES` are in plant units from the level
    limits: Singles  # of each statistic, in deviations

    @classmethod
    def blank(cls, channels: int) -> "Norms":
        shapes = ((PLANES,), (LATELY + 1, FIRST_STATISTIC + STATISTICS), (STATISTICS,))
        planes, sums, limits = (np.zeros((*it, channels), np.float32) for it in shapes)
        first = np.zeros((FIRST_READINGS, channels))
        return cls(np.zeros(1, PROGRESS), np.zeros(channels), first, planes, sums, limits)

    def rearranged(self, sources: Ints) -> "Norms":
        """For other channels. `sources` gives each one's earlier column, or -1."""
        kept: list[Any] = [it.take(sources, axis=-1) for it in self[1:]]
        for table in kept:
            table[..., sources < 0] = 0
        return Norms(self.progress, *kept)

    def width(self) -> Floats:
        """Each channel's usual deviation in plant units; NaN until it is known."""
        gain = self.planes[GAIN].astype(np.float64)
        return np.asarray(1 / np.where(gain > 0, gain, np.nan))

    def move(self, column: int, step: float) -> None:
        """Make a change of level normal, or take one back."""
        self.level[column] += step
        self.planes[STEP, column] += step
        self.planes[[RUN, STEP_AGE, BACK, BACK_TOTAL, MEAN_LEVEL, MEAN_RESIDUAL], column] = 0
        self.sums[:LEARNED, :, column] = 0

    def distrust(self, columns: list[int]) -> None:
        """Their runs of outliers were real faults, so those are no part of their nature."""
        self.planes[STRAYS, columns] = 0
        self.sums[:LEARNED, :, columns] = 0

    def widen(self, column: int, width: float) -> None:
        learned = self.sums[LEARNED, :, column]
        learned[SQUARES], self.planes[GAIN, column] = learned[COUNT] * width**2, 1 / width
        self.sums[LATELY, :, column] = self.planes[NOISE, column] = 0


class Relations(NamedTuple):
    """What the members share. All is in each member's own deviations."""

    weights: Singles  # row k: what channel k's level implies for each of the others
    spread: Singles  # of each channel's residual
    sums: Singles  # as a member's, of all members' latest blocks
    levels: Singles  # a ring of the latest rows; NaN for what is missing or abnormal
    counts: Ints  # of the rows that the ring has had, and of those at which it is next looked at

    @classmethod
    def blank(cls, channels: int) -> "Relations":
        rows = (channels, FIRST_STATISTIC + STATISTICS, _KEPT_ROWS)
        weights, sums, levels = (np.zeros((it, channels), np.float32) for it in rows)
        spread, counts = np.ones(channels, np.float32), np.array([0, _FIRST_RENEWAL])
        return cls(weights, spread, sums, levels, counts)

    def misfit(self, levels: Floats, columns: list[int]) -> Floats:
        """The deviations by which these channels' levels must move for the rows to fit their peers.

        Levels that are found one by one, from a few rows, are too rough for a tight relation.
        """
        apart = (np.eye(len(self.spread)) - self.weights) / self.spread
        residuals = column_medians(zeroed(levels) @ apart)
        effects = apart[columns]
        moves = np.linalg.solve(effects @ effects.T + np.eye(len(columns)), effects @ residuals)
        return np.asarray(moves.clip(-1, 1))

    def renew(self) -> None:
        weights, spread, _, levels, counts = self
        levels = levels[: counts[0]]
        peers, found = find_peers(levels)
        weights[:] = 0
        np.add.at(weights, (peers, np.arange(len(spread))), found)
        # Where a peer is missing the residual is wider, and the kernel allows for that itself.
        lost = np.isnan(levels).astype(np.float32) @ np.abs(weights)
        residuals = levels - zeroed(levels) @ weights
        unsure = lost > np.maximum(np.median(lost, axis=0), TIGHTEST)
        width = width_of(residuals, unsure)[1]
        spread[:] = np.where(weights.any(axis=0), np.maximum(width, TIGHTEST), 1)
        counts[1] += min(counts[1], _LONGEST_WAIT)
