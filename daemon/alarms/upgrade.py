"""Give the alarms what an earlier release stored: rows, outcomes and open incidents."""

from collections.abc import Callable

import numpy as np

from furnacewatch.connectors.durations import millis
from furnacewatch.daemon.alarms import limits
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Part
from furnacewatch.daemon.alarms.journal import Incident
from furnacewatch.daemon.alarms.learning import Adjustment
from furnacewatch.daemon.alarms.outcomes import LEARNED
from furnacewatch.daemon.alarms.pooled import MemberAlarms, Recent
from furnacewatch.daemon.alarms.stack import Alarms
from furnacewatch.daemon.alarms.trail import Trail
from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.detect.detector import Detector
from furnacewatch.models.detect.norms import STEP
from furnacewatch.models.detect.sensors import FAULTS
from furnacewatch.models.detect.statistics import OWN, SHARED


def seed(alarms: Alarms, times: Ints, rows: Floats) -> int:
    """Start the detector on rows that the kind kept. Returns the elapsed time of the last."""
    elapsed = np.maximum.accumulate(times.astype(np.int64) - int(times[0]))
    alarms.state.detector.seed(rows.astype(np.float64), elapsed)
    alarms.state.elapsed = int(elapsed[-1])
    return alarms.state.elapsed


def into_pool(alarms: MemberAlarms, learn: Callable[[Floats], None]) -> None:
    """Up to 0.3.0 a pool's member had a detector of its own. Its sample becomes its norms."""
    state, detector, norms = alarms.state, alarms.state.detector, alarms.place.norms
    sample, trail = detector.sample, state.trail
    rows = sample.rows[: sample.count] + detector.track.origin
    for it in [*detector.excursions, *alarms.deviations.standing(state.elapsed)]:
        rows[sample.during(it.since, it.until), it.column] = np.nan
    learn(rows)
    norms.planes[STEP] = detector.track.learned
    for name in ("stopped_at", "settles_at"):
        norms.progress[name] = detector.progress[name]
    numbers = np.arange(state.rows - len(trail.times), state.rows)
    alarms.place.recent.put((), Recent(numbers, trail.times, trail.actual, trail.expected))
    state.detector, state.trail = Detector.blank(rows.shape[1]), Trail.blank(rows.shape[1])
    state.trail.ids = trail.ids
    alarms.move_to(alarms.place)


def keep_adjustment(alarms: Alarms, made: Adjustment) -> None:
    made.time = alarms.state.elapsed
    if made.lapses_at is not None:
        made.lapses_at += millis(alarms.channels.settings.hold)
    alarms.state.detector.track.learned[list(made.steps)] += list(made.steps.values())
    alarms.state.adjustments.append(made)


def adopt(alarms: Alarms, incident: Incident, now: int) -> None:
    """Go on with an open incident under its id. One that is a kind's own is left to the kind."""
    finding, names = incident.finding, alarms.channels.names
    columns = [names.index(name) for name in finding.channels if name in names]
    kind = "open_circuit" if finding.kind == "card" else finding.kind
    source: Episodes
    if finding.kind in limits.KINDS:
        source, track = alarms.limits, limits.KINDS.index(finding.kind)
    elif finding.kind in LEARNED:
        source = alarms.deviations
        track = SHARED if finding.kind in ("broad_change", "creep") else OWN
    elif kind in FAULTS:
        source, track = alarms.sensors, FAULTS.index(kind) - 1
    else:
        return
    spells, elapsed = source.state.spells, alarms.state.elapsed
    columns = [j for j in columns if j < spells.shape[1] and not spells[track, j]["open"]]
    if not columns:
        alarms.journal.close(incident.key, now)
        return
    since = elapsed - (now - incident.start)
    episode = Episode(
        incident.id, incident.key, incident.start, now, since, since, revision=incident.revision
    )
    episode.kind = kind
    episode.carried = finding
    for column in columns:
        episode.parts.append(Part(track, column, since=since, until=elapsed, peak=finding.score))
        spell = spells[track, column]
        spell["open"] = True
        spell["hits"] = 1
        spell["peak"] = finding.score
        spell["told_peak"] = finding.score
        spell["start"] = incident.start
        spell["end"] = now
        spell["since"] = since
        spell["until"] = spell["seen"] = elapsed
        spell["actual"] = spell["expected"] = np.nan
        spell["lasted"] = now - incident.start
    source.state.episodes.append(episode)
    source.state.active = True
