"""When to fit, on what, and whether the result may take over."""

import math

import numpy as np

from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.monitors.silicon.settings import Settings
from furnacewatch.daemon.monitors.silicon.state import SiliconMemory, SiliconModel, SiliconTraining
from furnacewatch.models.arrays import Flags, Floats
from furnacewatch.models.silicon.examples import SERVED, Examples
from furnacewatch.models.silicon.forecaster import Forecaster, fit_forecaster
from furnacewatch.models.silicon.selection import select_labels

_GROWTH = 0.4  # of the assays, after which the forecaster is fitted again
_MOST_NEW_ASSAYS = 1000
_BAND_ASSAYS = 1500
_BAND_WIDTH = 2.5  # times the distance from the median to the 10% and 90% points
_CLEARLY_WORSE = 3.0  # standard errors
_LEAST_HELD_OUT = 10


def assays_lacking(memory: SiliconMemory, settings: Settings) -> int:
    """How many more make the next fit due."""
    fitted = memory.assays_at_fit
    if fitted < settings.assays_needed:
        return settings.assays_needed - memory.examples.total
    new = min(max(math.ceil(_GROWTH * fitted), settings.min_assays), _MOST_NEW_ASSAYS)
    return fitted + new - memory.examples.total


def assays_due(memory: SiliconMemory, settings: Settings) -> str | None:
    total, fitted = memory.examples.total, memory.assays_at_fit
    if assays_lacking(memory, settings) > 0:
        return None
    if fitted < settings.assays_needed:
        return f"there are now {total} assays"
    return f"{total - fitted} new assays have come"


def gather(memory: SiliconMemory, settings: Settings) -> SiliconTraining:
    """Also notes in `memory` that a fit has started."""
    memory.assays_at_fit = memory.examples.total
    return SiliconTraining(
        memory.examples.total,
        memory.examples.last(),
        memory.periods.times.last().astype(np.int64) // millis(settings.period),
        memory.periods.rows.last(),
    )


def fit(settings: Settings, training: SiliconTraining, seed: int) -> SiliconModel:
    examples = training.examples
    if examples is None or len(examples) < settings.assays_needed:
        return SiliconModel(note=f"too few assays: a forecast needs {settings.assays_needed}")
    if np.ptp(examples.actual) == 0:
        return SiliconModel(note="every assay has the same value")
    chosen = _selected(settings, training, examples, seed)
    forecaster = fit_forecaster(examples, settings.candidates(len(examples)), seed, chosen)
    return SiliconModel(forecaster, _usual_band(examples.actual), training.assays)


def contest(
    memory: SiliconMemory, challenger: SiliconModel, incumbent: SiliconModel
) -> tuple[bool, str]:
    """A challenger has seen more, so it wins unless the assays since show it worse."""
    if challenger.forecaster is None:
        return False, f"it cannot forecast, since {challenger.note}"
    if incumbent.forecaster is None:
        return True, "it is the first to forecast"
    better, figures = True, ""
    held = memory.examples.last(memory.examples.total - challenger.assays)
    if len(held):
        ours, theirs = (_errors(it, held) for it in (challenger.forecaster, incumbent.forecaster))
        better = not _clearly_positive(ours - theirs)
        figures = f"MSE {ours.mean():.3g} on {len(held)} new assays, against {theirs.mean():.3g}; "
    blend = ", ".join(
        f"{name} {share:.0%}" for name, share in challenger.forecaster.blend().items()
    )
    return better, f"{figures}blend: {blend}"


def _errors(forecaster: Forecaster, examples: Examples) -> Floats:
    errors: Floats = (forecaster.predict(examples.inputs)[:, SERVED] - examples.actual) ** 2
    return errors


def _clearly_positive(losses: Floats) -> bool:
    if not np.isfinite(losses).all():
        return True
    margin = _CLEARLY_WORSE * losses.std() / np.sqrt(len(losses))
    return len(losses) >= _LEAST_HELD_OUT and bool(losses.mean() > margin)


def _selected(
    settings: Settings, training: SiliconTraining, examples: Examples, seed: int
) -> Flags | None:
    """The examples that the paper's selection keeps. None stands for all."""
    if settings.selection == "plain" or not len(training.periods):
        return None
    order = np.argsort(examples.times, kind="stable")
    picks = select_labels(
        training.periods,
        training.period_rows.astype(np.float64),
        examples.times[order] // millis(settings.period),
        examples.actual[order],
        settings.selection_clusters,
        seed,
    ).assays
    chosen = np.isin(np.arange(len(examples)), order[picks[picks >= 0]])
    return chosen if chosen.sum() >= _LEAST_HELD_OUT else None


def _usual_band(assays: Floats) -> tuple[float, float] | None:
    """Drawn from the bulk of the assays, so that an excursion does not widen it."""
    low, middle, high = np.quantile(assays[-_BAND_ASSAYS:], [0.1, 0.5, 0.9]).tolist()
    if not low < middle < high:
        return None
    # Silicon is skewed and positive, so the lower limit is found on a logarithmic scale.
    return middle * (low / middle) ** _BAND_WIDTH, middle + _BAND_WIDTH * (high - middle)
