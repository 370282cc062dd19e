"""Two furnaces: one with a hot stave, a broken wire and a worn hearth; one of slow sensors."""

import itertools
from collections.abc import Iterator
from typing import Any

from furnacewatch.connectors.durations import DAY_MS, MINUTE_MS
from furnacewatch.connectors.simulator.hearth import STEP_MINUTES, SimulatedHearth
from furnacewatch.connectors.simulator.wall import FULL_BLAST, KPIS, Wall
from furnacewatch.daemon.monitors.feed import Feed

TOPIC, KPI_TOPIC = "plant.thermocouples", "plant.wall-kpis"
HEARTH_TOPIC = "plant.hearth"
_HEARTH_DAYS, _HEARTH_ROWS = 150, 2  # its past, which is sent at so many rows a minute
_CHUNK_ROWS = 120
_KPI_EVERY = 60  # minutes
# Events per 10,000 minutes, once the scripted ones are over.
_RATES = {"hot_spot": 1.0, "peel_off": 1.0, "channeling": 0.4, "frozen": 0.3, "stop": 0.1}


def feed(start_ms: int, seed: int) -> Feed:
    eventful = Wall(seed, profiles=4, start_ms=start_ms, rates=_RATES, quiet=4000)
    eventful.place("hot_spot", 1150, rows=90, size=20, sensor=5)
    eventful.place("open_circuit", 1400, rows=2000, sensor=26)
    eventful.place("shift", 1700, rows=800, size=7)
    eventful.place("channeling", 2600, rows=50, size=15, sensor=14)
    eventful.place("creep", 3000, size=0.5, sensor=19)
    # These two stand while the demo runs slowly enough to be watched.
    eventful.place("hot_spot", 5500, rows=4000, size=20, sensor=9)
    eventful.place("open_circuit", 5600, rows=4000, sensor=26)
    routine = _RATES | {"routine_peel_off": 30.0}
    quiet = Wall(seed + 1, start_ms=start_ms, rates=routine, quiet=2000, lag=6, resolution=1)
    settings = {
        "kind": "profile",
        "topic": TOPIC,
        "output": "furnacewatch.wall",
        "time": "ts",
        "asset": "asset",
        "channels": eventful.geometry(),
        "running": {"channel": "blast", "above": FULL_BLAST / 2},
        "labels": {"topic": KPI_TOPIC, "target": list(KPIS)},
    }
    furnaces = zip(_minutes("BF1", eventful), _minutes("BF2", quiet), strict=True)
    return Feed("wall", settings, (first + second for first, second in furnaces))


def more_feeds(start_ms: int, seed: int) -> list[Feed]:
    """Wear takes months, so the hearth has a monitor of its own, which begins that much earlier."""
    hearth = SimulatedHearth(seed, wear=0.55)
    settings: dict[str, Any] = {
        "kind": "profile",
        "topic": HEARTH_TOPIC,
        "time": "ts",
        "asset": "asset",
        "channels": {name: {"unit": "°C", "role": "context"} for name in hearth.channels},
        "running": {"channel": "blast", "above": FULL_BLAST / 2},
        "hearth": hearth.settings(least_lining=0.65),
    }
    for name in ("H1_B_in", "H1_C_in", "H1_D_in"):
        settings["channels"][name]["high"] = 650
    return [Feed("hearth", settings, _hearth_minutes(hearth, start_ms))]


def _hearth_minutes(hearth: SimulatedHearth, start_ms: int) -> Iterator[list[tuple[str, str, Any]]]:
    rows, time = hearth.rows(), start_ms - _HEARTH_DAYS * DAY_MS
    for now in itertools.count(start_ms, MINUTE_MS):
        records: list[tuple[str, str, Any]] = []
        while time <= now and len(records) < _HEARTH_ROWS:
            row = next(rows)
            readings = dict(zip(hearth.channels, row.readings.ravel().tolist(), strict=True))
            stamp = {"ts": time, "asset": "BF1", "blast": row.blast}
            records.append((HEARTH_TOPIC, "BF1", stamp | readings))
            time += STEP_MINUTES * MINUTE_MS
        yield records


def _minutes(asset: str, wall: Wall) -> Iterator[list[tuple[str, str, dict[str, Any]]]]:
    while True:
        chunk = wall.take(_CHUNK_ROWS)
        for row, (time, values) in enumerate(
            zip(chunk.times.tolist(), chunk.values.tolist(), strict=True)
        ):
            stamp = {"ts": time, "asset": asset}
            readings = {
                name: it for name, it in zip(wall.channels, values, strict=True) if it == it
            }
            records = [(TOPIC, asset, stamp | readings | {"blast": float(chunk.blast[row])})]
            if row % _KPI_EVERY == 0:
                kpis = dict(zip(KPIS, chunk.kpis[row].round(3).tolist(), strict=True))
                records.append((KPI_TOPIC, asset, stamp | kpis))
            yield records
