"""A fitted set of profiles, and what it learns between fits."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.clustering.kmeans import carry_ids, minibatch_update, nearest
from furnacewatch.models.columns import mean_squares, zeroed
from furnacewatch.models.detect.expectation import locate_rows
from furnacewatch.models.wall.runs import Scaled

_CENTRE_MEMORY = 5000.0  # rows
_SAME_PROFILE = 2.0  # noise deviations in each channel, within which a profile keeps its id


@dataclass(slots=True)
class WallModel:
    centres: Floats  # in plant units, as are the next two
    fitted: Floats  # the centres before any learning
    noise: Floats  # each channel's deviation within a profile; infinite without readings
    support: Floats  # the rows that each centre rests on
    ids: Ints  # given when the model is adopted
    samples: Singles  # profiles x runs x channels: deviations, for a window that lacks a profile
    far: float  # a row beyond this mean squared deviation fits none of the profiles
    distinct: bool  # False if the profiles only divide up one cloud

    @property
    def known(self) -> Flags:
        return np.isfinite(self.noise)

    def scale(self, values: Floats) -> Floats:
        """In noise deviations from the first centre as fitted; NaN for an unknown channel."""
        return np.asarray((values - self.fitted[0]) / np.where(self.known, self.noise, np.nan))

    def scaled(self) -> Scaled:
        centres = zeroed(self.scale(self.centres)).astype(np.float32)
        ids = np.append(self.ids, 0).astype(np.float64)
        return Scaled(
            self.fitted[0].copy(), (1 / self.noise).astype(np.float32), centres, ids, self.far
        )

    def place(self, means: Floats) -> tuple[Array, Ints, Flags]:
        """Each row's deviations, its nearest centre, and whether it lies between two."""
        rows, centres = self.scale(means), zeroed(self.scale(self.centres))
        off, labels = locate_rows(rows, centres)
        if (between := labels < 0).any():
            labels[between] = nearest(zeroed(rows[between] - off[between]), centres)[0]
        return off if self.distinct else rows - centres[labels], labels, between & self.distinct

    def learn(self, runs: Leaves) -> tuple[Leaves, Flags]:
        """Move the centres by minibatch k-means. Returns the runs without gaps, and the steady.

        A run that fits no profile moves no centre, but may become a profile at the next fit.
        """
        off, labels, between = self.place(runs.means)
        strange = mean_squares(off) > self.far
        taught = np.where(between | strange, -1, labels)
        minibatch_update(
            self.centres, self.support, runs.means, runs.weights, taught, _CENTRE_MEMORY
        )
        return runs._replace(
            means=np.where(off == off, runs.means, self.centres[labels])
        ), strange | ~between

    def name(self, earlier: Self | None, next_id: int) -> int:
        """Give the profiles the ids of earlier ones close by, or new ones. Returns the next id."""
        old = earlier or self
        both, count = self.known & old.known, len(old.ids) * (earlier is not None)
        was, now = (self.scale(it)[:, both] for it in (old.centres[:count], self.centres))
        self.ids, next_id = carry_ids(
            was, old.ids[:count], now, next_id, _SAME_PROFILE * np.sqrt(both.sum())
        )
        return next_id
