"""Keep what is still sound when the settings or the channels change."""

from dataclasses import replace
from typing import Any

import numpy as np

from furnacewatch.daemon.monitors.profile.memory import Adjustment, Memory
from furnacewatch.daemon.monitors.profile.reporter import Reporter
from furnacewatch.daemon.monitors.profile.setup import Setup
from furnacewatch.models.arrays import Array, Ints
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.model import WallModel


def carry_over(earlier: Setup, memory: Memory, sources: Ints, names: list[str]) -> WallModel | None:
    """Fill a blank memory with the earlier one's rows, summary, names and adjustments.

    Returns the earlier profiles in the present columns: enough to refit from, not to score with.
    """
    old, stream = earlier.memory, memory.stream
    memory.history, memory.next_id = old.history, old.next_id
    if not (sources >= 0).any():
        return None

    def take(array: Array, blank: float) -> Any:
        return np.ascontiguousarray(np.where(sources >= 0, array[..., sources], blank))

    slots = old.stream.slots(len(stream.ring))
    kept = slice(len(slots))
    stream.ring[kept] = take(old.stream.ring[slots], np.nan)
    stream.ring_times[kept], stream.marks[kept] = (
        old.stream.ring_times[slots],
        old.stream.marks[slots],
    )
    stream.origin, memory.reference = take(old.stream.origin, np.nan), take(old.reference, np.nan)
    stream.trail[0] = np.nan
    stream.tallies[L.ROWS], stream.tallies[L.TIME] = len(slots), old.stream.now
    renamed = {earlier.names[j]: name for name, j in zip(names, sources, strict=True) if j >= 0}
    memory.adjustments = [_rename(made, renamed) for made in old.adjustments]
    if (model := earlier.serving) is None:
        return None
    weights, means, squares = old.tree.leaves()
    memory.tree.replant(Leaves(weights, take(means, 0), take(squares, 0)))
    lanes = np.where(sources >= 0, model.lanes[:, sources], WallModel.blank(len(sources)).lanes)
    lanes[L.MODELLED] *= sources >= 0
    by_channel = ("centres", "fitted", "samples", "wander", "shift", "last_shift")
    columns = {name: take(getattr(model, name), 0) for name in by_channel}
    columns["guessed"] = take(model.guessed, True)
    return replace(model, lanes=np.ascontiguousarray(lanes), **columns)


def follow_renames(reporter: Reporter) -> None:
    """Give the memory the channels' new names. Limit and creep incidents reopen under them."""
    memory, journal, names = reporter.memory, reporter.journal, reporter.setup.names
    renamed = dict(zip(memory.names, names, strict=True))
    memory.adjustments = [_rename(made, renamed) for made in memory.adjustments]
    for spot in memory.spots.values():
        spot.peaks = {renamed[name]: peak for name, peak in spot.peaks.items()}
        spot.active = [renamed[name] for name in spot.active]
    for failure in memory.failures.values():
        failure.names = [renamed[name] for name in failure.names]
    for old, new in renamed.items():
        for condition in ("limit", "creep") if old != new else ():
            journal.close(f"{condition}:{old}", memory.stream.now)
    memory.names = list(names)
    reporter.limits()


def _rename(made: Adjustment, renamed: dict[str, str]) -> Adjustment:
    changes: dict[str, Any] = {}
    for field in ("steps", "creeps"):
        amounts = getattr(made, field).items()
        changes[field] = {renamed[name]: amount for name, amount in amounts if name in renamed}
    for field in ("widened", "trusted", "barred"):
        changes[field] = [renamed[name] for name in getattr(made, field) if name in renamed]
    return replace(made, **changes)
