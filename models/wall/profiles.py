"""Find the operating profiles in recent rows and the tree's summary of older ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.clustering.kmeans import auto_kmeans, kmeans, nearest
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.columns import (
    column_means,
    column_medians,
    column_quantiles,
    fill_from_peers,
    root_mean_square,
    upper_quantiles,
    wandering,
)
from furnacewatch.models.wall.model import WallModel
from furnacewatch.models.wall.residuals import deviations

MOST_PROFILES = 10
_REGIMES = 4  # into which a plant that only wanders is divided
_POINTS = 256  # rows that are clustered, evenly spaced
_FAULTY = 7.5  # median deviations, beyond which a reading is a fault and left out
_SPLIT = 10.0  # usual steps
_FEW_CHANNELS = 3  # a cluster that differs from a larger one in no more is a fault, not a profile
_RESTING_ROWS = 20
_REMEMBERED_ROWS = 20


class Choice(NamedTuple):
    """How profiles are chosen."""

    method: str = "kmeans"
    k: int | None = None
    seed: int = 0


class Sample(NamedTuple):
    """Rows in time order and plant units, with NaN for what is missing."""

    rows: Singles
    changed: Flags  # the rows of a lasting change
    least_noise: Floats
    usual_step: Floats


class Placing(NamedTuple):
    """Centres, and how the rows lie around them, in plant units."""

    centres: Floats
    noise: Floats
    deviations: Singles  # NaN for a fault
    labels: Ints
    ramps: Flags
    distinct: bool = True  # False if the profiles only divide up one cloud


def find_profiles(
    sample: Sample, summary: Leaves, earlier: WallModel | None, choice: Choice
) -> tuple[Placing, Floats]:
    """Also returns how many rows each centre rests on.

    A rough placing comes first. It gives each channel's noise, which is the unit to cluster in,
    and shows which readings are faults.
    """
    rows = sample.rows
    if earlier:
        centres, unit, summary = _extended(earlier, summary, sample)
        placed = _place(sample, centres, unit)
    else:
        placed = _place(sample, *_rough_centres(sample, choice.seed))
    expected, noise = placed.centres[placed.labels], placed.noise
    sound = np.where(sample.changed[:, None], rows, placed.deviations + expected)
    usable = (sample.changed | ~placed.ramps) & (sound == sound).any(axis=1)
    usable |= not usable.any()
    # The summary weighs no more than twice the rows, so that it cannot drown them.
    share = min(1.0, 2 * len(rows) / max(summary.weights.sum(), 1.0))
    points = _points(sound[usable], expected[usable])
    points = points.join(Leaves(summary.weights * share, summary.means, summary.squares * share))
    centres, weights = _cluster(points, noise, choice)
    if not choice.k:
        centres = centres[_worth_keeping(centres, weights, noise, sample)]
        if earlier and earlier.near:
            centres = _with_unforgotten(centres, placed.centres, summary, noise)
        centres = _with_change(centres, sample, noise)
    placed = _place(sample, centres, noise)
    if np.median(wandering(placed.deviations)) > 0.15 or (earlier and earlier.restless):
        if not choice.k and len(centres) < _REGIMES:
            centres = _cluster(points, placed.noise, choice._replace(k=_REGIMES))[0]
        placed = _place(sample, centres, placed.noise, distinct=False)
    k, labels = len(centres), nearest(summary.means / noise, placed.centres / noise)[0]
    support = np.bincount(labels, summary.weights, k).clip(np.bincount(placed.labels, None, k))
    return placed, support.clip(min=1.0)


def _extended(earlier: WallModel, summary: Leaves, sample: Sample) -> tuple[Floats, Floats, Leaves]:
    """The earlier centres, noise and summary, with a guess for each channel that they lack."""
    centres, lacking = earlier.centres * earlier.noise, earlier.lanes[L.MODELLED] == 0
    if lacking.any():
        old = np.where(lacking, np.nan, np.vstack([centres, summary.means]))
        old = np.where(lacking, fill_from_peers(np.vstack([old, sample.rows]))[: len(old)], old)
        centres, means = np.split(old, [len(centres)])
        summary = Leaves(summary.weights, means, summary.squares * ~lacking)
    return centres, np.where(lacking, sample.usual_step, earlier.noise), summary


def _rough_centres(sample: Sample, seed: int) -> tuple[Floats, Floats]:
    """Centres of the places where the plant rests, and the unit that they were found in."""
    rows = sample.rows
    if len(rows) > 10 * _RESTING_ROWS:
        moves = (rows[_RESTING_ROWS:] - rows[:-_RESTING_ROWS]) / sample.usual_step
        pace = root_mean_square(moves.T.clip(-10, 10))
        rows = rows[_RESTING_ROWS // 2 : -_RESTING_ROWS // 2][pace <= 1.5 * np.median(pace)]
    unit = np.maximum(upper_quantiles(rows - column_medians(rows), 0.6)[0], sample.usual_step)
    points = _points(rows, rows)
    points = points._replace(means=fill_from_peers(points.means))
    return _cluster(points, unit, Choice(seed=seed))[0], unit


def _points(rows: Singles, filler: Array) -> Leaves:
    """An even sample of rows that stands for all of them. `filler` replaces missing cells."""
    stride = -(-len(rows) // _POINTS)
    chosen = np.where(rows[::stride] == rows[::stride], rows[::stride], filler[::stride])
    return Leaves.of_rows(chosen.astype(np.float64), np.full(len(chosen), float(stride)))


def _cluster(points: Leaves, unit: Floats, choice: Choice) -> tuple[Floats, Floats]:
    """Centres in the units of `points`, and the weight of each."""
    scaled = Leaves(points.weights, points.means / unit, points.squares / unit**2)
    weights, means, squares = scaled
    if choice.method == "twostep":
        from furnacewatch.models.clustering.twostep import two_step

        labels = two_step(scaled, choice.k, max_k=MOST_PROFILES)
    elif choice.k:
        labels = kmeans(means, weights, choice.k, seed=choice.seed, starts=3).labels
    else:
        labels = auto_kmeans(means, weights, squares, max_k=MOST_PROFILES, seed=choice.seed).labels
    weights, centres, _ = points.pool(np.unique(labels, return_inverse=True)[1])
    return centres, weights


def _worth_keeping(centres: Floats, weights: Floats, noise: Floats, sample: Sample) -> Ints:
    """The centres, heaviest first, that are not another with a local fault or a drifting channel.

    Of two that are alike, the one nearer to the usual readings is the sound one.
    """
    usual = column_medians(sample.rows)
    channels = len(noise)
    few = _FEW_CHANNELS if channels >= 4 * _FEW_CHANNELS else int(channels >= 4)
    drifting = (noise > 3 * sample.usual_step) & (few < _FEW_CHANNELS)
    order = np.argsort((((centres - usual) / noise) ** 2).sum(axis=1), kind="stable")
    kept = [order[0]]
    for index in order[1:]:
        gaps = np.sort(((centres[kept] - centres[index]) / noise) ** 2 * ~drifting, axis=1)
        if gaps[:, : channels - few].mean(axis=1).min() > 0.7:
            kept.append(index)
    return np.array(kept)[np.argsort(-weights[kept], kind="stable")]


def _with_unforgotten(centres: Floats, old: Floats, summary: Leaves, noise: Floats) -> Floats:
    """A rare profile stays for as long as the summary remembers it."""
    support = np.bincount(nearest(summary.means / noise, old / noise)[0], summary.weights, len(old))
    apart = nearest(old / noise, centres / noise)[1] > 4 * len(noise)
    return np.vstack([centres, old[apart & (support >= _REMEMBERED_ROWS)]])[:MOST_PROFILES]


def _with_change(centres: Floats, sample: Sample, noise: Floats) -> Floats:
    """A lasting change gets a centre, however few its rows are beside the rest."""
    latest = sample.rows[sample.changed][-30:]
    seen = (latest == latest).any(axis=0)
    if not seen.any():
        return centres
    middle = column_medians(latest)
    gaps = (((centres - middle) / noise)[:, seen] ** 2).mean(axis=1)
    if gaps.min() < 1.5:
        return centres
    return np.vstack([centres[: MOST_PROFILES - 1], np.where(seen, middle, centres[gaps.argmin()])])


def _place(sample: Sample, centres: Floats, unit: Floats, distinct: bool = True) -> Placing:
    """Measure the noise around centres, leaving faults out, and recentre those with rows enough."""
    rows, centres = sample.rows, np.array(centres, np.float64)

    def recentre(off: Singles, labels: Ints, middle: Callable[[Singles, Floats], Floats]) -> None:
        for label in range(len(centres) if distinct else 0):
            own = off[labels == label]
            move = middle(own, centres[label]) * (
                (own == own).sum(axis=0) >= min(40, len(off) // 10 + 1)
            )
            centres[label] += move
            off[labels == label] = own - move

    off, labels, _ = deviations(rows / unit, centres / unit, np.inf)
    usual = column_medians(rows)

    def sound_middle(own: Singles, centre: Floats) -> Floats:
        """The median, unless a fault splits the readings: then the part nearer to the usual."""
        low, middle, high = column_quantiles(own, 0.15, 0.5, 0.85)
        nearer = np.where(np.abs(centre + low - usual) < np.abs(centre + high - usual), low, high)
        return np.asarray(np.where(high - low > _SPLIT * sample.usual_step, nearer, middle))

    recentre(off * unit.astype(np.float32), labels, sound_middle)
    off, labels, ramps = deviations(rows / unit, centres / unit, 0.5 if distinct else 0.0)
    off *= unit
    ramps &= distinct and ramps.mean() < 0.5
    limit = _FAULTY * np.maximum(upper_quantiles(off, 0.5)[0], 0.5 * sample.usual_step)
    faulty = np.abs(off) > limit
    faulty[1:] |= faulty[:-1]
    faulty[:-1] |= faulty[1:]
    faulty[faulty.sum(axis=1) > max(faulty.shape[1] // 4, 1)] = True
    off[faulty] = np.nan
    recentre(off, np.where(ramps, -1, labels), lambda own, _: column_means(own))
    noise = np.maximum(root_mean_square(off), sample.least_noise)
    return Placing(centres, noise, off, labels, ramps, distinct)
