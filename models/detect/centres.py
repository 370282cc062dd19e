"""The centres that levels count from: one for a plant that wanders, or one for each profile."""

from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Singles
from furnacewatch.models.columns import column_counts, column_means, column_medians, mean_squares
from furnacewatch.models.detect.expectation import locate_rows

_LEAST_SUPPORT = 8  # samples that a profile needs in the reference
_MOST_CENTRES = 32
_SAME = 2.0  # the mean squared deviation within which two centres are one
_FAR = 9.0  # and beyond which a sample does not support a centre


class Profiles(NamedTuple):
    """The distinct profiles that a kind has found, in plant units."""

    centres: Floats
    noise: Floats  # each channel's deviation within a profile


def settle_centres(
    rows: Singles, earlier: Floats, offered: Floats, unit: Floats
) -> tuple[Floats, Floats]:
    """The centres that `rows` bear out, and how far the earlier ones have moved on average.

    An offered profile counts only once the reference holds it, so that no fault becomes expected
    by being clustered.
    """
    centres = earlier
    for centre in np.where(
        offered == offered, offered, column_medians(rows) if np.isnan(offered).any() else 0
    ):
        if not len(centres) or mean_squares((centre - centres) / unit).min() > _SAME:
            centres = np.vstack([centres, centre])
    if len(centres) > 1:
        off, labels = locate_rows(rows, centres, unit)
        readings = (off == off) @ np.ones(len(unit), np.float32)
        labels[(mean_squares(off) > _FAR) | (2 * readings <= readings.max())] = -1
        support = np.bincount(labels[labels >= 0], minlength=len(centres))
        least = max(
            _LEAST_SUPPORT, np.sort(support)[-_MOST_CENTRES:][0] * (len(support) > _MOST_CENTRES)
        )
        if len(kept := np.flatnonzero(support >= least)):
            own = [off.compress(labels == label, axis=0) for label in kept]
            readings = np.array([column_counts(it == it) for it in own])
            moves = (
                unit * np.array([column_medians(it) for it in own]) * (readings >= _LEAST_SUPPORT)
            )
            weights = support[kept] * (kept < len(earlier))
            centres = _with_guesses(centres[kept] + moves, readings < _LEAST_SUPPORT, rows)
            return centres, weights @ moves / max(weights.sum(), 1)
    middle = column_medians(rows[:: -(-len(rows) // 500)])
    return middle[None], middle - earlier[0] if len(earlier) == 1 else np.zeros_like(middle)


def _with_guesses(centres: Floats, unread: Flags, rows: Singles) -> Floats:
    """Where a channel was not read in a profile, follow the channel that it is most like."""
    for column in np.flatnonzero(unread.any(axis=0) & ~unread.all(axis=0)):
        known = rows[rows[:, column] == rows[:, column]]
        means = column_means(known)
        known = np.nan_to_num(known - means)
        products, squares = known[:, column] @ known, (known**2).sum(axis=0) + 1e-30
        guide = (products**2 / squares * ~unread.any(axis=0)).argmax()
        guesses = means[column] + products[guide] / squares[guide] * (
            centres[:, guide] - means[guide]
        )
        centres[:, column] = np.where(unread[:, column], guesses, centres[:, column])
    return centres
