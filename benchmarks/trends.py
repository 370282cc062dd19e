"""True and false `limit_ahead` items: `python -m benchmarks.trends [DATA]`.

Each simulated thermocouple is read every hour for 180 days. All settings have their defaults.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from furnacewatch.connectors.durations import DAY_MS, HOUR_MS
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load
from tests.monitors.harness import START, Driver, batch_of

DAYS = np.arange(180 * 24) / 24
TIMES = START + HOUR_MS * np.arange(len(DAYS))


def wander(random, deviation, memory_days):
    kept = np.exp(-1 / (24 * memory_days))
    shocks = random.normal(0, deviation * np.sqrt(1 - kept**2), 3 * len(DAYS))
    return lfilter([1], [1, -kept], shocks)[-len(DAYS) :]


def interrupted(seed):
    """A rise that would reach 100 on day 120, and that skulls hide for two days in five."""
    random = np.random.default_rng(seed)
    rate, day = random.uniform(0.5, 2), random.uniform(0, 10)
    values = rate * (DAYS - 120) + 100 + wander(random, 1.5, 2)
    while day < DAYS[-1]:
        length = random.uniform(2, 10)
        values -= random.uniform(20, 80) * np.sin(np.pi * ((DAYS - day) / length).clip(0, 1))
        day += length + random.uniform(3, 15)
    return values


def warnings(values, limits, times=TIMES):
    """For each column, the days on which its items began."""
    channels = {str(column): limit for column, limit in enumerate(limits)}
    driver = Driver({"kind": "profile", "warmup": 10**6, "channels": channels})
    driver.feed(batch_of(values, times))
    found = [it for it in driver.changes.incidents.values() if it.finding.kind == "limit_ahead"]
    return [
        [(it.start - START) / DAY_MS for it in found if it.finding.channels == [name]]
        for name in channels
    ]


def days_of_warning(seeds):
    values = np.transpose([interrupted(seed) for seed in seeds])
    reached = DAYS[(values > 100).argmax(axis=0)]
    began = [min(it, default=np.inf) for it in warnings(values, [{"high": 100}] * len(seeds))]
    return (reached - began).clip(0)


def main(data):
    seeds = range(1000, 1040)  # the settings were chosen on other seeds
    ahead = days_of_warning(seeds)
    print(
        f"interrupted: {(ahead >= 7).sum()} of 40 a week ahead, median {np.median(ahead):.0f} days"
    )
    for memory in (2, 8):
        values = np.transpose([wander(np.random.default_rng(it), 3, memory) for it in seeds])
        found = warnings(values, [{"high": 10}] * len(seeds))
        print(f"healthy, with a memory of {memory} days: {sum(map(len, found))} items")
    if data:
        rows = load(data / "furnace-10min/bf3.csv", FileOptions())[1].rows
        means, reach = np.nanmean(rows.values, axis=0), 3 * np.nanstd(rows.values, axis=0)
        limits = [
            {"low": low, "high": high}
            for low, high in zip(means - reach, means + reach, strict=True)
        ]
        print(f"real furnace: {sum(map(len, warnings(rows.values, limits, rows.times)))} items")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
