"""What is learned between retrains, a batch of rows at a time."""

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Singles, kernel
from furnacewatch.models.clustering.cftree import Leaves, Tree
from furnacewatch.models.clustering.kmeans import carry_ids, minibatch_update
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.columns import column_means
from furnacewatch.models.wall.model import Stream, WallModel
from furnacewatch.models.wall.residuals import deviations
from furnacewatch.models.wall.stream import ID

MINIBATCH_ROWS = 1200
_EVERY_ROWS, _EVERY_MS = 1400, 12 * 3_600_000
_SOON_ROWS, _YOUNG_ROWS = 150, 300
_NEW_CHANNEL_ROWS = 1000  # enough to have seen it in most profiles
_CONFIRMING_ROWS = 40  # without an alarm, that bear a guessed centre out
_STALL_ROWS = 80
_SAMPLE_ROWS = 48
_CENTRE_MEMORY = 5000.0  # rows
_FOLLOWING_ROWS = np.float32(200)  # so many rows move the common level half the way to their mean
_FADED = 3.0  # sampled rows; a leaf that weighs less is no evidence of a profile


def follow(stream: Stream, model: WallModel) -> None:
    """Move the origin by what all profiles have had in common. Creep is read off the origin."""
    common = np.empty_like(stream.origin)
    _take_common(stream.state, model.lanes, common)
    stream.recount(common)


@kernel
def _take_common(state: Singles, model: Singles, common: Floats) -> None:
    for j in range(len(common)):
        settled = np.float32(0.5) * state[L.WANDER, j] * model[L.FIRM, j]
        mean = state[L.TOTAL, j] / (state[L.COUNT, j] + _FOLLOWING_ROWS) * model[L.FIRM, j]
        common[j] = (mean + settled) * model[L.NOISE, j]
        state[L.WANDER, j] -= settled
        state[L.TOTAL, j] = state[L.COUNT, j] = 0


def learn(stream: Stream, model: WallModel, tree: Tree, rows: int) -> Floats:
    """Give a sample of the last rows, if steady, to minibatch k-means and to the tree.

    Returns the centres' mean movement in plant units, which counts as creep too.
    """
    stride = max(min(rows, len(stream.ring)) // _SAMPLE_ROWS, 1)
    slots = stream.slots(rows, stride)
    slots = slots[stream.marks[slots] == L.STEADY]
    positions = stream.ring[slots] / np.where(model.lanes[L.MODELLED], model.noise, np.nan)
    labels = deviations(positions, model.centres, np.inf)[1]
    centres, counts = model.centres.astype(np.float64), model.support / stride
    minibatch_update(centres, counts, positions, labels, _CENTRE_MEMORY / stride)
    moved = counts @ (centres - model.centres) / counts.sum() * model.noise
    model.centres[:], model.support = centres, counts * stride
    model.ease_young_profiles()
    for label in np.flatnonzero(model.guessed.any(axis=1)):
        own = positions[labels == label]
        model.guessed[label] &= stride * (own == own).sum(axis=0) < _CONFIRMING_ROWS
    positions = np.where(positions == positions, positions, centres[labels])
    tree.insert(positions, np.full(len(slots), float(stride)), stream.ring_times[slots])
    return np.asarray(moved)


def is_young(stream: Stream, model: WallModel) -> bool:
    """Whether the present profile rests on so few rows that it should learn sooner."""
    return bool(model.support[int(stream.tallies[L.PROFILE])] < _YOUNG_ROWS)


def schedule(stream: Stream, model: WallModel | None) -> None:
    soon = model is None or is_young(stream, model)
    stream.tallies[L.UPKEEP_ROW] = stream.rows + (_SOON_ROWS if soon else _EVERY_ROWS)
    stream.tallies[L.UPKEEP_TIME] = stream.now + _EVERY_MS


def can_model_more(stream: Stream, model: WallModel) -> bool:
    """Whether a channel that the model lacks has gathered enough readings for a fit."""
    if model.lanes[L.MODELLED].all():
        return False
    lacking = stream.ring[stream.slots()][:, model.lanes[L.MODELLED] == 0]
    return bool(((lacking == lacking).sum(axis=0) >= _NEW_CHANNEL_ROWS).any())


def mark_stalled_ramp(stream: Stream, model: WallModel, rows: int) -> bool:
    """A long rest between two centres is a profile of its own. Returns whether one was marked."""
    slots = stream.slots(rows)
    between = np.flatnonzero(stream.marks[slots] != L.STEADY) if model.near else slots[:0]
    if len(between) <= _STALL_ROWS:
        return False
    spans = between[_STALL_ROWS:] - between[:-_STALL_ROWS]
    for first in np.flatnonzero(spans < 1.1 * _STALL_ROWS)[:: _STALL_ROWS // 4]:
        rest = slots[between[first : first + _STALL_ROWS]]
        early, late = (column_means(half) for half in np.split(stream.ring[rest] / model.noise, 2))
        if (stream.marks[rest] == L.RAMP).mean() > 0.5 and np.mean((late - early) ** 2) < 0.7:
            stream.marks[rest] = L.NEW_REGIME
            return True
    return False


def hand_over(stream: Stream, earlier: WallModel, model: WallModel) -> Floats:
    """Put the stream in a new model's terms. Returns how far the reference moves.

    It goes with a uniform shift, and against whatever creep the fit has taken into its centres.
    """
    step = model.shift - earlier.shift
    stream.move_origin(step, since=model.shifted_at or stream.now + 1)
    stream.remark(0, stream.now, L.NEW_REGIME, L.STEADY)
    held = stream.state[L.ALARM] != L.QUIET
    stream.state[L.RECENT : L.LEVEL + 1] *= held * earlier.noise / model.noise
    stream.state[L.TOTAL : L.COUNT + 1] = stream.tallies[L.DISTANCE] = model.shifted_at = 0
    _, new, old = np.intersect1d(model.ids, earlier.ids, return_indices=True)
    gaps = model.centres[new] * model.noise - earlier.centres[old] * earlier.noise
    weights = earlier.support[old] / max(earlier.support[old].sum(), 1.0)
    return np.asarray(step - weights @ (gaps * ~earlier.guessed[old]) * earlier.lanes[L.MODELLED])


def creep(stream: Stream, model: WallModel, reference: Floats) -> Floats:
    """How far each channel's level has moved from a reference, beyond what all have in common."""
    moved = (stream.origin - reference) * model.lanes[L.GAIN]
    moved[moved != moved] = 0
    if len(moved) > 2:
        moved -= np.sort(moved)[len(moved) // 2]
    return np.asarray(moved * model.lanes[L.NOISE] * model.lanes[L.FIRM])


def summary(tree: Tree, unit: Floats) -> Leaves:
    """The tree's leaves in plant units."""
    weights, means, squares = tree.leaves()
    return Leaves(weights, means * unit, squares * unit**2).take(weights >= _FADED)


def replant(tree: Tree, leaves: Leaves, known: Flags, model: WallModel) -> None:
    """Keep the summary, given in plant units, in a new model's noise deviations.

    Channels that are not `known` in it take their profile's value. A profile that it lacks joins
    it, so that it outlives the ring.
    """
    noise, centres = model.noise, model.centres.astype(np.float64)
    labels = deviations(np.where(known, leaves.means / noise, np.nan), centres, np.inf)[1]
    means = np.where(known, leaves.means / noise, centres[labels])
    leaves = Leaves(leaves.weights, means, leaves.squares * known / noise**2)
    lacking = model.support - np.bincount(labels, leaves.weights, len(centres))
    born = Leaves(lacking, centres, np.outer(lacking, np.ones(len(noise)))).take(lacking >= _FADED)
    leaves = leaves.join(born)
    tree.replant(leaves.take(np.argsort(-leaves.weights, kind="stable")[: tree.budget]))


def name_profiles(model: WallModel, earlier: WallModel, next_id: int) -> int:
    """Give the profiles the ids of earlier ones close by, or new ones. Returns the next id."""
    known = (earlier.lanes[L.MODELLED] * model.lanes[L.MODELLED]) > 0
    old, new = (earlier.centres * earlier.noise / model.noise)[:, known], model.centres[:, known]
    reach = 2.0 * np.sqrt(known.sum())
    model.known[:, ID], next_id = carry_ids(old, earlier.ids, new.astype(float), next_id, reach)
    return next_id


def recentre(stream: Stream) -> None:
    """Drop an origin that came from one wild first reading, and the rows that it blurred."""
    rows = np.sort(stream.ring[stream.slots(_SAMPLE_ROWS)], axis=0)
    middle, width = rows[len(rows) // 2], rows[len(rows) * 3 // 4] - rows[len(rows) // 4]
    blurred = np.abs(middle) > 1e4 * np.maximum(width, 1.0)
    stream.origin[blurred] += middle[blurred]
    stream.ring[:, blurred] = stream.state[L.EARLIER, blurred] = np.nan
