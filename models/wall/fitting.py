"""Fit a profile model to the ring of recent rows and the tree's summary, together."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Flags, Floats, Ints, Singles
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.clustering.kmeans import nearest
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.columns import column_means, root_mean_square, upper_quantiles
from furnacewatch.models.wall.habits import Habits, learn_habits, set_health
from furnacewatch.models.wall.limits import calibrate
from furnacewatch.models.wall.model import WallModel
from furnacewatch.models.wall.profiles import Choice, Placing, Sample, find_profiles
from furnacewatch.models.wall.shifts import uniform_shift

SAMPLE_ROWS = 16  # of each profile, for the indices
_LEAST_READINGS = 100  # readings that a channel needs, unless the whole ring is short


class TooLittleDataError(ValueError):
    """No channel has enough readings."""


@dataclass(slots=True)
class Material:
    """What a fit works from. Readings are in plant units from `origin`."""

    rows: Singles  # oldest first
    times: Ints
    marks: Array
    origin: Floats
    staves: Flags  # channels with a place on the wall
    leaf_weights: Floats
    leaf_means: Floats
    leaf_squares: Floats
    earlier: WallModel | None = None


def fit_wall(material: Material, choice: Choice) -> WallModel:
    """Passing outliers are left out. A lasting change becomes a profile, or moves all of them."""
    rows, earlier = material.rows.copy(), material.earlier
    habits = learn_habits(rows, material.staves)
    model = WallModel.blank(rows.shape[1])
    if earlier:
        _follow_shift(rows, material, earlier, model)
    sample = _sample(rows, material, habits)
    seen = (sample.rows == sample.rows).any(axis=0)
    summary = Leaves(material.leaf_weights, material.leaf_means, material.leaf_squares)
    fit, support = find_profiles(sample, summary, earlier, choice)
    # A sensor that is out of use, or at rest, keeps what was known of it.
    known = earlier.lanes[L.MODELLED] > 0 if earlier else np.zeros_like(seen)
    lapsed = known & (~seen | (habits.resolution == 0))
    if earlier:
        fit.noise[lapsed] = earlier.noise[lapsed]
        fit.centres[:, known & ~seen] = _expected(fit.centres, earlier, seen & known)[
            :, known & ~seen
        ]

    lanes, noise = model.lanes, fit.noise
    lanes[L.NOISE], lanes[L.GAIN], lanes[L.MODELLED] = noise, 1 / noise, seen | known
    scaled = fit.deviations * lanes[L.GAIN]
    _set_profiles(model, fit, scaled, support)
    model.guessed = _guessed(fit, earlier)
    spread = np.maximum(root_mean_square(sample.rows - column_means(sample.rows)), noise)
    heavy = calibrate(model, scaled, spread / noise, material.staves, earlier)
    cold = np.where(material.staves, -material.origin, np.nan)
    set_health(lanes, habits, fit.centres, spread, cold, heavy)
    if earlier:
        _keep_limits(lanes, earlier.lanes, lapsed)
    return model


def _sample(rows: Singles, material: Material, habits: Habits) -> Sample:
    kept = (material.marks != L.NOVEL) & (rows == rows).any(axis=1)
    kept |= kept.sum() < len(kept) // 4
    rows = rows[kept]
    enough = (rows == rows).sum(axis=0) >= max(min(_LEAST_READINGS, len(rows) // 2), 2)
    if not enough.any():
        raise TooLittleDataError("no channel has enough readings to learn from")
    rows[:, ~enough] = np.nan
    # A channel that never moved is held to a millionth of its value.
    constant = 1e-6 * np.maximum(np.abs(np.nan_to_num(material.origin)), 1)
    least = np.where(habits.resolution > 0, 0.3 * habits.resolution, constant)
    changed = material.marks[kept] == L.NEW_REGIME
    return Sample(rows, changed, least, np.maximum(habits.usual_step, least))


def _set_profiles(model: WallModel, fit: Placing, scaled: Singles, support: Floats) -> None:
    usual, high = upper_quantiles(root_mean_square(scaled.T)[:, None] ** 2, 0.5, 0.95)[
        :, 0
    ].tolist()
    model.near, model.far = (1.25 * usual if fit.distinct else 0.0), max(2 * high, 2.5)
    model.centres = np.ascontiguousarray(fit.centres / fit.noise, np.float32)
    model.fitted, model.support = model.centres.copy(), support
    model.known = np.zeros((len(support), 2))
    model.ease_young_profiles()
    model.samples = _samples(scaled, fit, model.centres)


def _keep_limits(lanes: Singles, earlier: Singles, lapsed: Flags) -> None:
    """No peer now vouches for these channels, so their residuals get the limit of a deviation."""
    lanes[L.CREEP_LIMIT :, lapsed] = earlier[L.CREEP_LIMIT :, lapsed]
    for lane in (L.RESIDUAL_REACH, L.RECENT_REACH, L.LEVEL_REACH):
        lanes[lane, lapsed] = np.minimum(lanes[lane], earlier[L.LEVEL_REACH])[lapsed]
    lanes[L.JUMP_REACH, lapsed] = (earlier[L.JUMP_REACH] * (earlier[L.FIRM] == 0))[lapsed]
    lanes[L.LASTING_REACH, lapsed] = 0


def _follow_shift(rows: Singles, material: Material, earlier: WallModel, model: WallModel) -> None:
    """Take a uniform shift out of the rows, so that the profiles move with it."""
    model.shift, model.last_shift = earlier.shift, earlier.last_shift
    changed = np.flatnonzero(material.marks == L.NEW_REGIME)
    if not len(changed):
        return
    noise = earlier.noise
    step = uniform_shift(rows[changed], earlier)
    # A shift straight back shows that the first was only another profile. Both are then kept.
    if step is None or np.mean(((step + earlier.last_shift) / noise) ** 2) < 1:
        return
    rows[changed[0] :] -= step
    model.shift, model.last_shift = earlier.shift + step, step
    model.shifted_at = int(material.times[changed[0]])


def _expected(centres: Floats, earlier: WallModel, known: Flags) -> Floats:
    """For each centre, the earlier centre nearest to it in the known channels."""
    labels = nearest((centres / earlier.noise)[:, known], earlier.centres[:, known].astype(float))[
        0
    ]
    return np.asarray(earlier.centres[labels] * earlier.noise)


def _guessed(fit: Placing, earlier: WallModel | None) -> Flags:
    """Where a channel was mostly faulty or missing in a profile, and not known from before."""
    members = fit.labels == np.arange(len(fit.centres))[:, None]
    sound = members.astype(np.float32) @ (fit.deviations == fit.deviations).astype(np.float32)
    guessed = sound <= 0.7 * sound.max(axis=1, keepdims=True)
    if earlier:
        known = earlier.lanes[L.MODELLED] > 0
        labels, gaps = nearest(
            (fit.centres / earlier.noise)[:, known], earlier.centres[:, known].astype(float)
        )
        guessed &= earlier.guessed[labels] | ~known | (gaps > 4 * known.sum())[:, None]
    return np.asarray(guessed & fit.distinct)


def _samples(scaled: Singles, fit: Placing, centres: Singles) -> Singles:
    """Evenly spaced rows of each profile. One that the ring lacks borrows the others' scatter."""
    samples = np.empty((len(centres), SAMPLE_ROWS, centres.shape[1]), np.float32)
    for label, centre in enumerate(centres):
        own = np.flatnonzero((fit.labels == label) & ~fit.ramps)
        own = own if len(own) >= SAMPLE_ROWS else np.arange(len(scaled))
        chosen = own[np.linspace(0, len(own) - 1, SAMPLE_ROWS).astype(int)]
        samples[label] = centre + np.nan_to_num(scaled[chosen])
    return samples
