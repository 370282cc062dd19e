"""Find the operating profiles in the latest runs and in the tree's summary of older ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.clustering.kmeans import auto_kmeans, kmeans, nearest
from furnacewatch.models.columns import (
    LARGEST_SQUARE,
    column_means,
    column_medians,
    column_quantiles,
    mean_squares,
)
from furnacewatch.models.detect.expectation import locate_rows
from furnacewatch.models.wall.model import WallModel

MOST_PROFILES = 10
SAMPLE_RUNS = 16  # of each profile, for the indices
_STATES = 4  # into which a plant that only wanders is divided
_WANDERS, _WANDER_RUNS = 0.35, 2  # the correlation of deviations so many runs apart
_MOVING = 1.5  # times the usual move between runs, on both sides of a run that is not steady
_FAULTY = 6.0  # deviations, beyond which a channel of a run is a fault and left out
_FEW_CHANNELS = 3  # a cluster that differs from another in no more is a fault, not a profile
_LEAST_FAR = 4.0
_STRANGE_RUNS = 3
_REMEMBERED_ROWS = 20


class TooLittleDataError(ValueError):
    """No channel has enough readings."""


class Choice(NamedTuple):
    """How profiles are chosen."""

    method: str = "kmeans"
    k: int | None = None
    seed: int = 0


@dataclass(slots=True)
class Material:
    """What a fit works from, in plant units. A mean is NaN where a channel had no readings."""

    runs: Leaves  # oldest first
    summary: Leaves  # of the rows before those
    earlier: WallModel | None = None


def fit_wall(material: Material, choice: Choice) -> WallModel:
    """A rough clustering gives each channel's noise, which is the unit of the final one."""
    runs, earlier = material.runs, material.earlier
    readings = (runs.means == runs.means).sum(axis=0)
    known = readings >= max(min(len(runs.weights) // 10, 10), 1)
    if not known.any():
        raise TooLittleDataError("no channel has enough readings to learn from")
    runs, summary = (_columns(it, known) for it in (runs, material.summary))
    runs = _without_spikes(runs)
    middle = column_medians(runs.means)
    # A channel that never moves is held to a thousandth of its value.
    least = (
        np.maximum(
            _roughness(runs) / 2,
            1e-3 * np.abs(middle) * (np.ptp(np.nan_to_num(runs.means - middle), axis=0) == 0),
        )
        + 1e-30
    )
    low, high = column_quantiles(runs.means, 0.1, 0.9)
    spread = np.maximum((high - low) / 2.56, 2 * least)
    steady = runs.take(_is_steady(runs.means / spread))

    tame = steady._replace(means=np.where(steady.means == steady.means, steady.means, middle))
    if earlier is None:  # no alarm has kept the faults of a warm-up out
        tame = tame._replace(means=tame.means.clip(low - 2 * spread, high + 2 * spread))
    centres = _cluster(_with_summary(tame, summary), spread, Choice(seed=choice.seed))
    off, labels = _deviations(steady.means, centres, spread)
    noise = np.maximum(1.48 * column_medians(np.abs(off)), 2 * least)
    wanders = _wanders(off / noise)
    sound = np.where(_faults(off / noise) & (not wanders), np.nan, steady.means)
    points = steady._replace(means=np.where(sound == sound, sound, centres[labels]))
    points = _with_summary(points, summary)

    unit = spread if wanders else noise
    centres = _cluster(points, unit, choice)
    if not choice.k and wanders and len(centres) < _STATES:
        centres = _cluster(points, unit, choice._replace(k=_STATES))
    elif not choice.k and not wanders:
        centres = _without_faults(centres, noise, middle)
    if earlier and not choice.k:
        centres = _with_rare(centres, earlier.centres[:, known], runs, summary, unit, earlier.far)
    return _model(centres, steady._replace(means=sound), points, unit, least, known, not wanders)


def _columns(leaves: Leaves, kept: Flags) -> Leaves:
    return Leaves(leaves.weights, leaves.means[:, kept], leaves.squares[:, kept])


def _without_spikes(runs: Leaves) -> Leaves:
    """A channel that jumped within a run has no mean there that stands for anything."""
    variances = runs.squares / runs.weights[:, None]
    usual = column_quantiles(variances, 0.75)[0]
    spiked = (variances > _FAULTY**2 * usual) & (usual > 0)
    kept = Leaves(runs.weights, np.where(spiked, np.nan, runs.means), runs.squares * ~spiked)
    whole = spiked.mean(axis=1) <= 0.5
    return kept.take(whole | ~whole.any())


def _roughness(runs: Leaves) -> Floats:
    """Each channel's deviation within a run and from one run to the next."""
    within = column_medians(runs.squares / runs.weights[:, None])
    steps = np.abs(np.diff(runs.means, axis=0))
    return np.asarray(np.sqrt(within + column_medians(np.where(steps > 0, steps, np.nan)) ** 2))


def _is_steady(means: Floats) -> Flags:
    moves = np.sqrt(mean_squares(np.diff(means, axis=0)))
    if len(moves) < 10:
        return np.ones(len(means), bool)
    return np.asarray(
        np.minimum(np.r_[moves[0], moves], np.r_[moves, moves[-1]]) <= _MOVING * np.median(moves)
    )


def _with_summary(runs: Leaves, summary: Leaves) -> Leaves:
    """The summary weighs no more than twice the runs, so that it cannot drown them."""
    share = min(1.0, 2 * runs.weights.sum() / max(summary.weights.sum(), 1.0))
    means = summary.means.copy()
    for row in np.flatnonzero(np.isnan(means).any(axis=1)):  # a channel that it does not know
        gaps = np.nansum(
            ((runs.means - means[row]) / (runs.means.std(axis=0) + 1e-30)) ** 2, axis=1
        )
        means[row] = np.where(np.isnan(means[row]), runs.means[gaps.argmin()], means[row])
    return runs.join(Leaves(summary.weights * share, means, np.nan_to_num(summary.squares) * share))


def _cluster(points: Leaves, unit: Floats, choice: Choice) -> Floats:
    """Centres in the units of `points`, the heaviest first."""
    scaled = points.rescaled(points.means[0], unit)
    weights, means, squares = scaled
    if choice.method == "twostep":
        from furnacewatch.models.clustering.twostep import two_step

        labels = two_step(scaled, choice.k, max_k=MOST_PROFILES)
    elif choice.k:
        labels = kmeans(means, weights, choice.k, seed=choice.seed, starts=3).labels
    else:
        labels = auto_kmeans(means, weights, squares, max_k=MOST_PROFILES, seed=choice.seed).labels
    weights, centres, _ = points.pool(np.unique(labels, return_inverse=True)[1])
    return centres[np.argsort(-weights, kind="stable")]


def _deviations(means: Floats, centres: Floats, unit: Floats) -> tuple[Floats, Ints]:
    """From the nearest centre, in plant units."""
    gaps = (means[:, None] - centres) / unit
    labels = np.nansum(np.minimum(gaps**2, LARGEST_SQUARE), axis=2).argmin(axis=1)
    return means - centres[labels], labels


def _wanders(deviations: Floats) -> bool:
    """Whether the plant roams within its profiles, and does not keep returning to their centres."""
    if len(deviations) < 10 * _WANDER_RUNS:
        return False
    # Medians, so that a stop or a fault in the warm-up does not decide it.
    moves = column_medians(np.abs(deviations[_WANDER_RUNS:] - deviations[:-_WANDER_RUNS]))
    sizes = column_medians(np.abs(deviations)) + 1e-9
    return bool(np.median(1 - (moves / sizes) ** 2 / 2) > _WANDERS)


def _faults(deviations: Floats) -> Flags:
    """Channels that are far off while most of their run's are not."""
    far = np.abs(deviations) > _FAULTY
    return np.asarray(far & (far.sum(axis=1, keepdims=True) <= max(far.shape[1] // 4, 1)))


def _without_faults(centres: Floats, noise: Floats, usual: Floats) -> Floats:
    """Of two centres that are alike but for a few channels, keep the one nearer to the usual."""
    channels = len(noise)
    few = _FEW_CHANNELS if channels >= 4 * _FEW_CHANNELS else int(channels >= 4)
    order = np.argsort((((centres - usual) / noise) ** 2).sum(axis=1), kind="stable")
    kept = [order[0]]
    for index in order[1:]:
        gaps = np.sort(((centres[kept] - centres[index]) / noise) ** 2, axis=1)
        if gaps[:, : channels - few].mean(axis=1).min() > 0.7:
            kept.append(index)
    return centres[sorted(kept)]


def _with_rare(
    centres: Floats, earlier: Floats, runs: Leaves, summary: Leaves, unit: Floats, far: float
) -> Floats:
    """A rare profile stays while the summary remembers it, and a new state gets one at once."""
    labels = _deviations(summary.means, earlier, unit)[1]
    remembered = np.bincount(labels, summary.weights, len(earlier)) >= _REMEMBERED_ROWS
    latest = column_medians(runs.means[-_STRANGE_RUNS:])
    latest[np.isnan(runs.means[-_STRANGE_RUNS:]).all(axis=0)] = np.nan
    for centre in [latest, *earlier[remembered]]:
        origin = centres[0]
        off = locate_rows((centre[None] - origin) / unit, (centres - origin) / unit)[0]
        if mean_squares(off.astype(np.float64))[0] > far and len(centres) < MOST_PROFILES:
            beside = centres[_deviations(centre[None], centres, unit)[1][0]]
            centres = np.vstack([centres, np.where(centre == centre, centre, beside)])
    return centres


def _model(
    centres: Floats,
    runs: Leaves,
    points: Leaves,
    unit: Floats,
    least: Floats,
    known: Flags,
    distinct: bool,
) -> WallModel:
    off, labels = _deviations(runs.means, centres, unit)
    squares = off**2 + runs.squares / runs.weights[:, None]
    # Spikes and strange runs must not widen the noise.
    usual = column_quantiles(squares, 0.75)[0]
    noise = np.maximum(np.sqrt(column_means(np.minimum(squares, 8 * usual))), least)
    far = max(_LEAST_FAR, 2 * float(np.quantile(mean_squares(np.sqrt(squares) / noise), 0.95)))
    support = np.bincount(
        nearest(points.means / unit, centres / unit)[0], points.weights, len(centres)
    )
    samples = np.zeros((len(centres), SAMPLE_RUNS, len(known)), np.float32)
    for label in range(len(centres)):  # a profile that the runs lack borrows the others' scatter
        own = np.flatnonzero(labels == label)
        own = own if len(own) >= SAMPLE_RUNS // 2 else np.arange(len(labels))
        chosen = own[np.linspace(0, len(own) - 1, SAMPLE_RUNS).astype(int)]
        samples[label][:, known] = np.nan_to_num(off[chosen] / noise).clip(-_FAULTY, _FAULTY)
    whole, whole_noise = np.zeros((len(centres), len(known))), np.full(len(known), np.inf)
    whole[:, known], whole_noise[known] = centres, noise
    ids = np.zeros(len(centres), np.int64)
    return WallModel(
        whole, whole.copy(), whole_noise, support.clip(min=1.0), ids, samples, far, distinct
    )
