"""A simulated stream for each record kind, as tables of rows and of late labels."""

import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl

from furnacewatch.connectors.durations import MINUTE_MS
from furnacewatch.connectors.simulator import caster as casting
from furnacewatch.connectors.simulator import silicon as smelting
from furnacewatch.connectors.simulator import strip as rolling
from furnacewatch.connectors.simulator.fleet import Fleet

START, SEED = 1_577_836_800_000, 200


@dataclass
class Stream:
    """Both tables start with `ts` and `asset`, and are in time order."""

    settings: dict  # as under `monitors:`, without the topics
    rows: pl.DataFrame
    labels: pl.DataFrame | None = None  # the last column is the target

    def copied(self, assets):
        """The same stream from each of several assets."""

        def copies(table):
            named = (table.with_columns(asset=pl.lit(f"A{it}")) for it in range(assets))
            return pl.concat(named).sort("ts", maintain_order=True)

        labels = None if self.labels is None else copies(self.labels)
        return Stream(self.settings, copies(self.rows), labels)


def _table(times, columns, assets="A0"):
    table = pl.DataFrame({"ts": times, "asset": assets}).hstack(pl.DataFrame(columns))
    return table.fill_nan(None).sort("ts", maintain_order=True)


def silicon(rows, step_minutes=60):
    """About 40 assays a day, some repeated, corrected or impossible."""
    run = smelting.SiliconFurnace(SEED, START, step_minutes).run(rows)
    return Stream(
        {"kind": "silicon", "channels": list(smelting.CHANNELS), "label_delay": "40m"},
        _table(run.times, dict(zip(smelting.CHANNELS, run.values.T, strict=True))),
        _table([it.sampled for it in run.reports], {"si": [it.value for it in run.reports]}),
    )


def caster(rows):
    """22 features. Every slab gets its label two to eight hours later."""
    slabs = list(itertools.islice(casting.Caster(SEED, START), rows))
    features = {"channels": list(casting.CHANNELS), "categories": list(casting.CATEGORIES)}
    records = [{"slab": it.id} | it.readings | it.categories for it in slabs]
    labels = [{"slab": it.id, "defect": int(it.defect)} for it in slabs]
    return Stream(
        {"kind": "caster", "id": "slab", **features},
        _table([it.time for it in slabs], records),
        _table([it.label_time for it in slabs], labels),
    )


def strip(rows):
    """11 inputs and five grades. 2% of the coils are off grade."""
    sizes = np.ceil(np.multiply(rolling.PAPER_SIZES, rows / sum(rolling.PAPER_SIZES)))
    coils = rolling.roll(sizes.astype(int).tolist(), SEED, off_grade=0.02)
    columns = {
        "coil": [f"C{number}" for number in range(rows)],
        "grade": np.array(rolling.GRADES)[coils.grades[:rows]],
        **dict(zip(rolling.INPUTS, coils.values[:rows].T, strict=True)),
    }
    return Stream(
        {"kind": "strip", "id": "coil", "grade": "grade", "channels": list(rolling.INPUTS)},
        _table(START + 2 * MINUTE_MS * np.arange(rows), columns),
    )


def fleet(rows, furnaces=24, indicators=101):
    """Hourly reports, of which 2% of the values are missing."""
    simulated = Fleet(SEED, furnaces, indicators, start_ms=START)
    reports = simulated.take(-(-rows // furnaces))
    columns = dict(zip(simulated.indicators, reports.values.T, strict=True))
    table = _table(reports.times, columns, np.array(simulated.names)[reports.furnaces])
    return Stream({"kind": "fleet", "channels": simulated.indicators}, table[:rows])
