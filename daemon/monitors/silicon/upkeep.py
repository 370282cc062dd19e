"""Keep what was learned when the settings or the channels change. Assays are costly."""

from dataclasses import dataclass, replace

import numpy as np

from furnacewatch.daemon.monitors.silicon.state import Setup, SiliconMemory
from furnacewatch.models.arrays import Array, Ints
from furnacewatch.models.ring import Ring
from furnacewatch.models.silicon.assay_log import LEVEL, AssayLog
from furnacewatch.models.silicon.calibration import Calibration
from furnacewatch.models.silicon.dated import Dated
from furnacewatch.models.silicon.examples import SERVED, ExampleRing, Examples, ForecastInputs
from furnacewatch.models.silicon.excursions import ERRORS, widening
from furnacewatch.models.silicon.knowledge import SEQUENCE_HOURS, KnownPast
from furnacewatch.models.silicon.process import BANDS, ProcessAverages


@dataclass(slots=True)
class FirstMemory:
    """The rows that release 0.2.0 kept for its own outlier score."""

    recent: Ring
    spaced: Dated


def retune(memory: SiliconMemory, new: Setup) -> None:
    """Bring a stored memory into line with other settings, and ask for a fit."""
    old, examples, knowledge = memory.setup, memory.examples.last(), memory.knowledge
    if "lstm" in new.forecasters:
        knowledge.sequence_hours = SEQUENCE_HOURS
    if len(examples) and old.delays != new.delays:
        examples, memory.calibration = _retimed(examples, old, new), Calibration()
    if examples.inputs.sequences.shape[1:2] != (knowledge.sequence_hours,):
        examples.inputs.sequences = _no_sequences(len(examples), knowledge)
    if old.period != new.period:
        memory.periods = Dated.blank(new.history, new.period)
    memory.examples = ExampleRing.of(examples, new.history)
    memory.setup, memory.assays_at_fit = new, 0


def with_channels(old: SiliconMemory, sources: Ints) -> SiliconMemory:
    """`sources` gives each channel's earlier column, or -1. A new one has not moved so far."""
    knowledge = KnownPast.blank(len(sources), sequences=old.knowledge.sequence_hours > 0)
    trail = old.knowledge.trail
    averages, weights, statistics = (
        _columns(part.T, sources).T.copy()
        for part in (trail.averages, trail.weights, trail.statistics)
    )
    knowledge.trail = ProcessAverages(averages, weights, statistics, trail.time)
    knowledge.assays = old.knowledge.assays
    examples = old.examples.last()
    if len(examples):
        moves = examples.inputs.moves.reshape(len(examples), -1, BANDS)
        examples.inputs.moves = _columns(moves, sources).reshape(len(examples), -1)
        examples.inputs.sequences = _no_sequences(len(examples), knowledge)
    old.periods.rows.rearrange(sources)
    return replace(
        old,
        knowledge=knowledge,
        examples=ExampleRing.of(examples, old.setup.history),
        outlook=None,
        served=[],
        assays_at_fit=0,
    )


def _retimed(examples: Examples, old: Setup, new: Setup) -> Examples:
    """The examples as they would have been under other delays.

    The assays are summarised anew. The moves are those of the nearest example that is early enough.
    """
    examples = examples.take(np.argsort(examples.times, kind="stable"))
    log, summaries, times = AssayLog(), [], examples.times
    for time, sample, value in zip(times, examples.samples, examples.actual, strict=True):
        summaries.append(log.summarise(np.array([time - new.horizon])))
        log.add(time, sample, value, time + new.label_delay, trusted=True)
    assays = np.concatenate(summaries)
    later = new.horizon + new.process_delay - old.horizon - old.process_delay
    moved = examples.inputs.take(times.searchsorted(times - later, side="right").clip(1) - 1)
    examples.inputs = ForecastInputs(assays, moved.moves, moved.sequences, assays[:, LEVEL])
    examples.forecasts = np.full_like(examples.forecasts, np.nan)
    return examples.take(~np.isnan(assays[:, LEVEL]))


def _no_sequences(count: int, knowledge: KnownPast) -> Array:
    return np.zeros((count, knowledge.sequence_hours, 1 + len(knowledge.trail.averages)))


def _columns(table: Array, sources: Ints) -> Array:
    chosen = table.take(sources, axis=1)
    chosen[:, sources < 0] = 0
    return chosen


def recall_errors(memory: SiliconMemory) -> None:
    """Release 0.2.0 kept no record for the probabilities, but its examples hold the errors."""
    examples, setup, known = memory.examples.last(ERRORS), memory.setup, -(2**60)
    for row in np.flatnonzero(~np.isnan(examples.forecasts[:, SERVED])).tolist():
        time, wider = examples.times.item(row), widening(examples.inputs.take(slice(row, row + 1)))
        known = max(known, time + setup.label_delay)
        forecast, actual = examples.forecasts.item(row, SERVED), examples.actual.item(row)
        memory.calibration.ratios.add(time - setup.horizon, known, forecast, actual, wider.item())
