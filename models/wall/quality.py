"""How well a model fits the latest rows."""

from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats, Ints, Singles, kernel
from furnacewatch.models.clustering.indices import block_indices
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.model import Stream, WallModel
from furnacewatch.models.wall.residuals import locate

_SURVEYED_ROWS = 50
_INDICES = ("davies_bouldin_index", "dunn_index")
_TIE = 1.15  # errors within this factor of each other are too close to call
_GUARD = 2.0
_CLIP = np.float32(10.0)  # deviations; one wild reading must not decide a window's error


class Survey(NamedTuple):
    fit_error: float  # the root mean square deviation from the profiles, in noise deviations
    novelty_rate: float  # the share of rows that are far from every profile
    samples: Singles  # each profile's latest rows


def measure(
    stream: Stream, model: WallModel, window: int, origin: Floats | None
) -> dict[str, float]:
    """The measures of the last `window` rows. `origin` is the stream's at the fit."""
    found = survey(stream, model, window)
    if found is None:
        return {}
    measures = {"fit_error": found.fit_error, "novelty_rate": found.novelty_rate}
    moved = model.centres - model.fitted
    if origin is not None:
        moved = moved + (stream.origin - origin) * model.lanes[L.GAIN]
    # The median, since one creeping stave is an incident and no reason to retrain.
    moved = np.sort(np.abs(moved), axis=None)[moved.size // 2]
    measures["centre_movement"] = float(moved) if moved == moved else 0.0
    return measures | validity(found.samples)


def validity(samples: Singles) -> dict[str, float]:
    """Davies-Bouldin and Dunn. Equal samples of the profiles keep windows comparable."""
    found = block_indices(samples)
    named = {"davies_bouldin_index": found.dbi, "dunn_index": found.dunn}
    return {name: value for name, value in named.items() if value is not None}


def contest(
    stream: Stream, challenger: WallModel, incumbent: WallModel, held_out: int, window: int
) -> tuple[bool, str]:
    """A challenger must do no worse on the rows since its fit, and keep its profiles apart.

    Those few rows may lie in a profile that both know, so a tie goes to the fresher model.
    """
    shift = challenger.shift - incumbent.shift
    new = survey(
        stream,
        challenger,
        held_out,
        np.where(incumbent.lanes[L.MODELLED], incumbent.noise, challenger.noise),
        shift,
    )
    old = survey(stream, incumbent, held_out)
    if new is None or old is None:
        return new is not None, "no held-out row could be compared"
    # The incumbent has scored these rows, which is a finer test than their distance.
    flagged = float((stream.marks[stream.slots(held_out)] >= L.NOVEL).mean())
    old = old._replace(novelty_rate=max(old.novelty_rate, flagged))
    figures = (
        f"on {held_out} held-out rows fit error {old.fit_error:.2f} -> {new.fit_error:.2f}, "
        f"novelty rate {old.novelty_rate:.0%} -> {new.novelty_rate:.0%}"
    )
    if new.novelty_rate < old.novelty_rate - 0.5:
        return True, figures
    if new.fit_error > _TIE * old.fit_error or new.novelty_rate > old.novelty_rate + 0.25:
        return False, figures
    if _TIE * new.fit_error < old.fit_error:
        return True, figures
    before, after = (
        validity((survey(stream, incumbent, window) or old).samples),
        validity(new.samples),
    )
    dbi, dunn = (after.get(name, np.nan) / (before.get(name) or np.nan) for name in _INDICES)
    if dbi > _GUARD and dunn < 1 / _GUARD:
        return False, f"{figures}, but both indices are over {_GUARD:g} times worse"
    return True, figures


def survey(
    stream: Stream,
    model: WallModel,
    rows: int,
    unit: Floats | None = None,
    shift: Floats | float = 0.0,
) -> Survey | None:
    """Look at a sample of the last rows, less `shift`. `unit` replaces the noise in the error."""
    slots = stream.slots(rows, max(rows // _SURVEYED_ROWS, 1))
    state = np.zeros(stream.state.shape, np.float32)
    state[L.EARLIER], state[L.RATIO] = shift, 1.0 if unit is None else model.noise / unit
    samples, filled = model.samples.copy(), np.zeros(len(model.centres), np.int64)
    seen, error, novel = _survey(
        stream.ring,
        slots,
        state,
        model.lanes,
        model.centres,
        model.near,
        model.far,
        samples,
        filled,
    )
    return Survey((error / seen) ** 0.5, novel / seen, samples) if seen else None


@kernel
def _survey(
    ring: Singles,
    slots: Ints,
    state: Singles,
    model: Singles,
    centres: Singles,
    near: float,
    far: float,
    samples: Singles,
    filled: Ints,
) -> tuple[int, float, int]:
    """The shift and the error's scale come in the lanes EARLIER and RATIO."""
    rows, error, novel = 0, 0.0, 0
    for slot in slots:
        used, own, common = L.ZERO, L.ZERO, L.ZERO
        for j in range(ring.shape[1]):
            position = (ring[slot, j] - state[L.EARLIER, j]) * model[L.GAIN, j]
            state[L.USED, j] = model[L.MODELLED, j] if position == position else L.ZERO
            state[L.POSITION, j] = position if position == position else L.ZERO
            used += state[L.USED, j]
        if used == 0:
            continue
        profile, ramp = locate(state, centres, near)
        for j in range(ring.shape[1]):
            deviation = min(abs(state[L.DEVIATION, j]), _CLIP) * state[L.USED, j]
            own += deviation * deviation
            deviation = min(abs(state[L.DEVIATION, j]) * state[L.RATIO, j], _CLIP)
            common += deviation * deviation * state[L.USED, j]
        rows, error, novel = rows + 1, error + float(common / used), novel + int(own / used > far)
        if not (ramp and near):
            place = filled[profile] % samples.shape[1]
            filled[profile] += 1
            for j in range(ring.shape[1]):
                seen = centres[profile, j] + state[L.DEVIATION, j] * state[L.USED, j]
                samples[profile, place, j] = seen
    return rows, error, novel
