"""Faults planted in real plants' data, and the share of them that become an item.

A fault moves one channel by five standard deviations of its last 1,000 running rows. It is caught
if a process item that names the channel begins while it stands, and the untouched rows have none.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.signal import lfilter

from benchmarks.detection_peers import level_and_residual
from tests.monitors.harness import START, batch_of, replay_arrays
from tests.monitors.walls import outliers_of

WARMUP, SIZE, SPACING = 1000, 5.0, 1500
LEAST_COPIES, LEAST_ROWS = 12, 150_000
SHAPES = {"step": (1, 47), "ramp": (48, 24), "slow ramp": (288, 72)}  # rows rising, rows held


@dataclass
class Plant:
    names: list[str]
    times: np.ndarray
    values: np.ndarray
    targets: list[str]  # the channels that get faults
    running: dict | None = None

    @classmethod
    def of(cls, table, targets, running=None):
        readings = table.drop("time").cast(pl.Float64, strict=False)
        times = table["time"].dt.epoch("ms").to_numpy()
        return cls(readings.columns, times, readings.to_numpy(order="c"), targets.split(), running)

    @property
    def on(self):
        if self.running is None:
            return np.ones(len(self.times), bool)
        return self.values[:, self.names.index(self.running["channel"])] > self.running["above"]


class Fault(NamedTuple):
    shape: str
    channel: str
    start: int
    end: int


def ten_minute_furnace(data):
    table = pl.read_csv(data / "furnace-10min/bf3.csv", infer_schema=False)
    table = table.with_columns(time=pl.col("DATE_TIME").str.to_datetime("%d-%m-%y %H:%M"))
    targets = "SKIN_TEMP_AVG TOP_TEMP1 TOP_TEMP2 TOP_TEMP3 TOP_TEMP4 HB_TEMP HB_PRESS CO CO2 H2"
    return Plant.of(table.drop("DATE_TIME"), targets, {"channel": "CB_FLOW", "above": 185_000})


def hourly_furnace(data):
    table = pl.read_excel(data / "furnace-silicon/furnace-2023.xlsx", sheet_name="主参数")
    targets = "顶温东北 顶温西南 顶温西北 顶温东南 透气性指数 全压差 顶压 热风温度 理论燃烧温度"
    return Plant.of(table.rename({"时间": "time"}), targets)


def gas_turbine(data):
    paths = (data / f"gas-turbine/gt_{year}.csv" for year in (2011, 2012))
    table = pl.concat(pl.read_csv(path, infer_schema=False) for path in paths)
    hours = (START + 3_600_000 * pl.int_range(pl.len())).cast(pl.Datetime("ms"))
    return Plant.of(table.with_columns(time=hours), "AFDP GTEP TIT TAT CDP NOX")


PLANTS = (ten_minute_furnace, hourly_furnace, gas_turbine)


def with_faults(plant, random):
    """A copy of the readings, and the faults in it, each at least SPACING rows after the last."""
    values, faults, on = plant.values.copy(), [], plant.on
    start = WARMUP + 300 + int(random.integers(SPACING))
    while start < len(values) - 400:
        shape, channel = random.choice(list(SHAPES)), random.choice(plant.targets)
        (rising, held), column = SHAPES[shape], plant.names.index(channel)
        end, sound = start + rising + held, on & ~np.isnan(plant.values[:, column])
        if sound[start - 48 : end].mean() < 0.95 or not sound[end - held : end].all():
            start += 37
            continue
        spread = plant.values[:start, column][sound[:start]][-WARMUP:].std(ddof=1)
        rise = np.minimum(np.arange(1, end - start + 1) / rising, 1)
        values[start:end, column] += random.choice([-1, 1]) * SIZE * spread * rise
        faults.append(Fault(str(shape), str(channel), start, end))
        start += SPACING + int(random.integers(300))
    return values, faults


def furnacewatch(plant, values):
    """The process items, each as its first row and its channels, and the outliers."""
    settings = {"kind": "profile", "channels": plant.names, "warmup": WARMUP}
    replayed = replay_arrays(settings | {"running": plant.running}, batch_of(values, plant.times))
    items = [
        (plant.times.searchsorted(it.start), it.finding.channels)
        for it in replayed.pipeline.changes.incidents.values()
        if it.finding.queue == "process"
    ]
    return items, outliers_of(replayed)


def baseline(plant, values):
    """The same from a plain detector. Channels that pass its limit together are one item."""
    settled = np.flatnonzero(pl.Series(plant.on).cast(int).rolling_min(12, min_samples=1))
    filled = pl.DataFrame(values, nan_to_null=True).select(pl.all().forward_fill().backward_fill())
    scores = level_and_residual(filled.to_numpy()[settled], WARMUP)
    over = lfilter(np.ones(3), [1], scores > 4.5, axis=0) >= 3
    spells, items, seen = np.cumsum(scores < 2.7, axis=0), [], set()
    for row, column in zip(*over.nonzero(), strict=True):
        if (spell := (column, spells[row, column])) not in seen:
            seen.add(spell)
            if not items or settled[row] - items[-1][0] > 6:
                items.append((settled[row], []))
            items[-1][1].append(plant.names[column])
    return items, over.any(axis=1)


def names(items, fault):
    return any(fault.start <= row < fault.end and fault.channel in named for row, named in items)


def measure(plant, seeds, detect=furnacewatch, share=1.0):
    """The share of each shape that is caught, and the alarm load on the untouched rows.

    Each seed makes about a hundred faults, or that `share` of them.
    """
    usual, flags = detect(plant, plant.values)
    caught = {shape: [] for shape in SHAPES}
    for random in map(np.random.default_rng, seeds):
        for _ in range(round(share * max(LEAST_COPIES, LEAST_ROWS // len(plant.times)))):
            values, faults = with_faults(plant, random)
            items = detect(plant, values)[0]
            for fault in faults:
                if not names(usual, fault):
                    caught[fault.shape].append(names(items, fault))
    judged = plant.on.sum() - WARMUP
    shares = {f"% of {shape}s": 100 * np.mean(hits) for shape, hits in caught.items()}
    return shares | {
        "items in 1,000 rows": 1000 * len(usual) / judged,
        "% flagged": 100 * flags.sum() / judged,
    }
