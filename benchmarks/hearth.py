"""The hearth's lining against a simulated one: `python -m benchmarks.hearth [RUNS]`.

The worst pair loses 300 mm in six months, and passes its limit at 250 mm. In each run one of that
pair's sensors fails, on a day between the 30th and the 150th. Other cases let it drift by a
degree a day instead. All settings have their defaults.
"""

import itertools
import sys

import numpy as np
import polars as pl

from furnacewatch.connectors.durations import DAY_MS
from furnacewatch.connectors.simulator.hearth import FULL_BLAST, STEP_MINUTES, SimulatedHearth
from tests.monitors.harness import MINUTE, START, Driver, batch_of

WORST, LIMIT, DAYS = "H1_B", 0.95, 180
ROWS_A_DAY = 24 * 60 // STEP_MINUTES
FAILURES = ("open circuit", "frozen", "silent")


def simulate(seed, days=DAYS, **shape):
    """The settings, the rows with the blast last, and the true lining and skull in each."""
    hearth = SimulatedHearth(seed, **{"around": 4, "heights": (2.0,), "floor": 1} | shape)
    rows = list(itertools.islice(hearth.rows(), days * ROWS_A_DAY))
    values = np.array([[*row.readings.ravel(), row.blast] for row in rows])
    settings = {
        "kind": "profile",
        "channels": hearth.channels,
        "running": {"channel": "blast", "above": FULL_BLAST / 2},
        "hearth": hearth.settings(LIMIT),
    }
    return settings, values, np.array([[row.lining, row.skull] for row in rows])


def rows_of(values):
    return batch_of(values, START + STEP_MINUTES * MINUTE * np.arange(len(values)))


def fail(values, column, day, how):
    first = int(day * ROWS_A_DAY)
    ramp = np.arange(len(values) - first) / ROWS_A_DAY
    values[first:, column] = {
        "open circuit": 3276.7,
        "frozen": values[first, column],
        "silent": np.nan,
        "drifts up": values[first:, column] + ramp,
        "drifts down": values[first:, column] - ramp,
    }[how]


def score(settings, values, truth):
    """Each pair's daily error in mm and whether its interval held, and the days of warning."""
    driver = Driver(settings)
    driver.feed(rows_of(values))
    names = list(settings["hearth"]["pairs"])
    days = []
    for entry in driver.changes.entries.values():
        if entry.series == "lining":
            told = entry.fields
            row = (entry.time - START) // (STEP_MINUTES * MINUTE)
            true = round(1000 * truth[row, 0, names.index(told["pair"])])
            held = told["lining_low"] <= true <= told["lining_high"]
            width = told["lining_high"] - told["lining_low"]
            days.append((told["pair"], told["lining"] - true, held, width))
    reached = np.argmax(truth[:, 0, names.index(WORST)] <= LIMIT) / ROWS_A_DAY
    items = [it for it in driver.changes.incidents.values() if it.key.startswith("outlook:")]
    # An item is dated to the first of the two six-hour steps that open it.
    warned = [
        (it.start - START) / DAY_MS + 0.25
        for it in items
        if it.finding.queue == "process" and it.finding.channels[0].startswith(WORST)
    ]
    table = pl.DataFrame(days, ["pair", "error", "held", "width"], orient="row")
    return table, reached - min(warned, default=np.inf), items


def main(runs):
    results = []
    cases = {
        "no failure": lambda seed: None,
        "a failed sensor": lambda seed: (seed % 2, FAILURES[seed % 3]),
        "drift that mimics wear": lambda seed: ((0, "drifts down"), (1, "drifts up"))[seed % 2],
        "drift that hides wear": lambda seed: ((0, "drifts up"), (1, "drifts down"))[seed % 2],
    }
    for seed in range(1000, 1000 + runs):  # the settings were chosen on other seeds
        settings, sound, truth = simulate(seed)
        for case, choose in cases.items():
            values, day = sound.copy(), np.random.default_rng(seed).uniform(30, 150)
            if failure := choose(seed):
                fail(
                    values, settings["channels"].index(f"{WORST}_out") + failure[0], day, failure[1]
                )
            table, warning, items = score(settings, values, truth)
            doubted = any(it.finding.queue == "instrument" for it in items)
            about = {"case": pl.lit(case), "warning": warning, "doubted": doubted}
            worst = table.filter(pair=WORST)
            results.append(worst.with_columns(**about, items=len(items)))
    summary = (
        pl.concat(results)
        .group_by("case", maintain_order=True)
        .agg(
            within_50mm=(pl.col("error").abs() <= 50).mean(),
            worst_mm=pl.col("error").abs().max(),
            covered=pl.col("held").mean(),
            width_mm=pl.col("width").median(),
            least_warning=pl.col("warning").min(),
            median_warning=pl.col("warning").median(),
            doubted=pl.col("doubted").mean(),
            items=pl.col("items").mean(),
        )
    )
    with pl.Config(tbl_cols=-1, tbl_width_chars=160, float_precision=3):
        print(summary)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 12)
