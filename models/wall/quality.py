"""How well a model fits the latest runs."""

from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Floats
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.clustering.indices import block_indices
from furnacewatch.models.columns import mean_squares, zeroed
from furnacewatch.models.wall.model import WallModel

_TIE = 1.15  # errors within this factor of each other are too close to call
_MOSTLY = 0.5


class Fit(NamedTuple):
    fit_error: float  # the root mean square deviation from the profiles, in noise deviations
    novelty_rate: float  # the share of rows that are far from every profile


def measure(runs: Leaves, model: WallModel) -> dict[str, float]:
    if not len(runs.weights):
        return {}
    off, labels, between = model.place(runs.means)
    # The median, since one creeping stave is an incident and no reason to retrain.
    moves = np.abs((model.centres - model.fitted) / model.noise)[:, model.known]
    moved = np.sort(moves, axis=None)[moves.size // 2]
    # Equal samples of the profiles keep the indices of one window comparable with the next.
    samples, steady, filled = model.samples.copy(), np.where(between, -1, labels), zeroed(off)
    for label in set(steady.tolist()) - {-1}:
        sample, own = samples[label], filled[steady == label][-samples.shape[1] :]
        sample[: len(own)] = own
    found = block_indices(samples + zeroed(model.scale(model.centres))[:, None])
    indices = {"davies_bouldin_index": found.dbi, "dunn_index": found.dunn}
    measures = _fit(runs, off, model, model.noise)._asdict() | {"centre_movement": float(moved)}
    return measures | {name: value for name, value in indices.items() if value is not None}


def contest(held_out: Leaves, challenger: WallModel, incumbent: WallModel) -> tuple[bool, str]:
    """The challenger must fit most of the rows since its fit, and not clearly worse.

    Those rows may lie in a profile that both know, so a tie goes to the fresher model.
    """
    unit = np.where(incumbent.known, incumbent.noise, challenger.noise)
    new, old = (
        _fit(held_out, it.place(held_out.means)[0], it, unit) for it in (challenger, incumbent)
    )
    figures = (
        f"on {held_out.weights.sum():.0f} held-out rows fit error {old.fit_error:.2f} -> "
        f"{new.fit_error:.2f}, novelty rate {old.novelty_rate:.0%} -> {new.novelty_rate:.0%}"
    )
    return new.novelty_rate <= _MOSTLY and new.fit_error <= _TIE * old.fit_error, figures


def _fit(runs: Leaves, off: Floats, model: WallModel, unit: Floats) -> Fit:
    """The error is in `unit`, so that two models can be compared."""
    distances = np.sqrt(off**2 + runs.squares / runs.weights[:, None] / model.noise**2)
    ratios = np.divide(model.noise, unit, out=np.ones(len(unit)), where=model.known)
    shares = runs.weights / runs.weights.sum()
    error = shares @ mean_squares(distances * ratios)
    return Fit(float(error**0.5), float(shares @ (mean_squares(distances) > model.far)))
