"""What an operator's outcome changes. Each change is bounded, recorded, and can be undone."""

from typing import Any

import numpy as np

from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.monitors.profile.memory import Adjustment
from furnacewatch.daemon.monitors.profile.reporter import BROAD_KEY, Reporter, describe_steps
from furnacewatch.daemon.monitors.profile.setup import WIDENING, WIDEST
from furnacewatch.models.clustering.kmeans import nearest
from furnacewatch.models.wall import lanes as L
from furnacewatch.models.wall.upkeep import creep

_KEPT = 100  # adjustments; the oldest then lapses, or stays for good if it moved a level
_WIDENED_CHANNELS = 4


def apply(reporter: Reporter, details: dict[str, Any], now: int) -> str:
    """Returns what changed, in words."""
    memory, outcome = reporter.memory, details["outcome"]
    made = Adjustment(details["incident"], now)
    if any(earlier.incident == made.incident for earlier in memory.adjustments):
        return "nothing changed: undo the earlier outcome first"
    channels = [name for name in details["channels"] if name in reporter.setup.columns]
    if outcome == "confirmed" or not channels:
        told = ""
    elif details["queue"] == "instrument":
        told = _trust(made, channels, details["kind"]) if outcome != "sensor_fault" else ""
    elif outcome == "sensor_fault":
        told = _bar(reporter, made, channels[0])
    elif details["key"].startswith("limit:") or reporter.setup.serving is None:
        told = ""
    elif outcome == "false_alarm":
        told = _widen(made, channels, details["key"] == BROAD_KEY)
    else:
        told = _accept(reporter, made, details, now)
    if told:
        memory.adjustments.append(made)
        del memory.adjustments[:-_KEPT]
    return told or "nothing changed"


def undo(reporter: Reporter, incident: str, now: int) -> str:
    memory, setup = reporter.memory, reporter.setup
    made = next((made for made in memory.adjustments if made.incident == incident), None)
    if made is None:
        return "there is nothing to undo"
    memory.adjustments.remove(made)
    step = np.array([made.steps.get(name, 0.0) for name in setup.names])
    memory.stream.move_origin(-step, since=now + 1)
    memory.reference -= step + [made.creeps.get(name, 0.0) for name in setup.names]
    if made.taught:
        _unteach(reporter, made.taught, made.first_new_id)
    return "what its outcome changed is taken back"


def lapse_bars(reporter: Reporter, now: int) -> list[str]:
    """Give barred sensors another chance when the hold ends. Returns their names."""
    made, since = reporter.memory.adjustments, now - millis(reporter.settings.hold)
    lapsed = [it for it in made if it.barred and it.time <= since]
    made[:] = [it for it in made if it not in lapsed]
    return [name for it in lapsed for name in it.barred]


def _trust(made: Adjustment, channels: list[str], kind: str) -> str:
    if kind not in ("frozen", "erratic", "card"):
        return ""
    made.trusted = channels
    return (
        f"{', '.join(channels)} may rest and jump twice as much, up to {WIDEST**3:g} times in all"
    )


def _bar(reporter: Reporter, made: Adjustment, name: str) -> str:
    barred = reporter.setup.barred()
    if name in barred or len(barred) >= len(reporter.setup.names) // 2:
        return ""
    made.barred = [name]
    return f"{name} is out of use until this is undone or the hold ends"


def _widen(made: Adjustment, channels: list[str], broad: bool) -> str:
    made.widened, made.widened_broad = channels if broad else channels[:_WIDENED_CHANNELS], broad
    what = ", ".join(made.widened) + (" and the whole array" if broad else "")
    return f"the limits of {what} are {WIDENING - 1:.0%} wider, up to {WIDEST:g} times in all"


def _accept(reporter: Reporter, made: Adjustment, details: dict[str, Any], now: int) -> str:
    memory, setup, key = reporter.memory, reporter.setup, details["key"]
    if key == BROAD_KEY:
        made.taught, made.first_new_id = (details["start"], details["end"] or now), memory.next_id
        if not memory.stream.remark(*made.taught, L.NOVEL, L.NEW_REGIME):
            return ""
        memory.wish = "an operator accepted a broad change"
        return "its rows are learned as a profile"
    standing = reporter.journal.open.get(key)
    if standing is None or standing.id != made.incident:
        return ""
    if key in memory.spots:
        made.steps = reporter.accept(key)
        return describe_steps(made.steps)
    column = setup.columns[standing.finding.channels[0]]
    moved = float(creep(memory.stream, setup.model, memory.reference)[column])
    memory.reference[column] += moved
    made.creeps = {setup.names[column]: moved}
    return describe_steps(made.creeps)


def _unteach(reporter: Reporter, period: tuple[int, int], first_new_id: int) -> None:
    """Forget the rows of the profile that an operator taught, and ask for a fit without them."""
    memory, model = reporter.memory, reporter.setup.model
    stream, leaves = memory.stream, memory.tree.leaves()
    taught, centres = model.ids == first_new_id, model.centres.astype(float)
    memory.tree.replant(leaves.take(~taught[nearest(leaves.means, centres)[0]]))
    labels = nearest(np.nan_to_num(stream.ring / model.noise), centres)[0]
    during = (stream.ring_times >= period[0]) & (stream.ring_times <= period[1])
    stream.marks[taught[labels] | during] = L.NOVEL
    memory.wish = "an operator took back a profile"
