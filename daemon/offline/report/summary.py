"""A replay's report: its counts, its tables and the figures of the assets that matter most."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.daemon.engine.replay import Replayed
from furnacewatch.daemon.offline.report.page import write_page

DRAWN_ASSETS = 8
LISTED_ROWS = 200


@dataclass(slots=True)
class Totals:
    rows: int
    states: dict[str, int]
    outliers: int
    incidents: int
    retrains: int

    @classmethod
    def of(cls, replayed: Replayed) -> "Totals":
        counts, states = replayed.counts, Counter(rejected=len(replayed.rejected))
        for state, rows in counts.sort("state").select("state", "rows").rows():
            states[state] += rows
        return cls(
            states.total(),
            dict((+states).most_common()),
            int(counts["outliers"].sum()),
            len(replayed.incidents),
            len(replayed.events.filter(event="retrained")),
        )

    def sentence(self) -> str:
        states = ", ".join(f"{count:,} {state}" for state, count in self.states.items())
        return (
            f"Rows: {self.rows:,} ({states}). Outliers: {self.outliers:,}. "
            f"Incidents: {self.incidents:,}. Retrains: {self.retrains:,}."
        )


def warnings(replayed: Replayed, totals: Totals) -> list[str]:
    """Why a run may have said less than the user hoped for."""
    settings, said = replayed.pipeline.settings, []
    if "monitoring" not in totals.states:
        estimates = (it.lifecycle.warmup_estimate() for it in replayed.pipeline.assets.values())
        warmup = min(estimates, default=settings.warmup)
        said.append(
            f"No row was scored. The first model needs {warmup:,} usable rows of an "
            "asset: lower that with --set warmup=N, or see the events for another cause."
        )
    if len(replayed.rejected):
        first = replayed.rejected["reason"][0]
        said.append(f"Rejected rows: {totals.states['rejected']:,}. The first is {first}.")
    if not replayed.pipeline.kind.shares_stamps and len(replayed.asset_names) == 1:
        times = pl.concat(it["time"].to_physical() for it in replayed.judged_pieces)
        repeats = int((times[1:] == times[:-1]).sum())
        if repeats > totals.rows / 20:
            said.append(
                f"{repeats:,} rows repeat a time, so they were judged and not learned. If the "
                "file holds several assets, name their column with --asset."
            )
    return said


def write_report(
    replayed: Replayed, path: Path, source: str, totals: Totals, notes: list[str]
) -> None:
    from furnacewatch.daemon.monitors.plots import all_figures

    assets = _asset_table(replayed)
    pooled = replayed.pipeline.kind.pooled
    drawn = replayed.assets if pooled else assets["asset"].head(DRAWN_ASSETS).to_list()
    rejected = replayed.rejected.select("reason")
    urgency = pl.col("severity").cast(pl.Enum(SEVERITIES)), "peak_score"
    incidents = replayed.incidents.drop("id").sort(urgency, descending=True, maintain_order=True)
    events = replayed.events.tail(LISTED_ROWS)
    if len(assets) == 1:
        incidents, events = incidents.drop("asset"), events.drop("asset")
    settings = replayed.pipeline.settings
    write_page(
        path,
        "report.html",
        source=source,
        kind=settings.kind,
        channels=len(settings.channels),
        settings=_changed_settings(settings.model_dump(mode="json", exclude_defaults=True)),
        period=replayed.period(),
        totals=totals,
        notes=notes,
        assets=assets,
        figures={asset: all_figures(replayed.trends(asset)) for asset in drawn},
        pooled=pooled,
        incidents=incidents.head(LISTED_ROWS),
        events=events,
        event_count=len(replayed.events),
        rejected=rejected.head(LISTED_ROWS),
    )


def _asset_table(replayed: Replayed) -> pl.DataFrame:
    """Those with the most to look at come first."""
    assets = replayed.counts.group_by("asset").agg(pl.col("rows", "scored", "outliers").sum())
    incidents = replayed.incidents.group_by("asset").agg(
        pl.col("peak_score").max(), incidents=pl.len()
    )
    retrains = replayed.events.filter(event="retrained").group_by("asset").len("retrains")
    return (
        assets.join(retrains, "asset", "left")
        .join(incidents.select("asset", "incidents", "peak_score"), "asset", "left")
        .with_columns(pl.col("incidents", "retrains").fill_null(0))
        .sort("peak_score", "outliers", "asset", descending=[True, True, False], nulls_last=True)
    )


def _changed_settings(settings: dict[str, object]) -> dict[str, object]:
    channels = settings.get("channels")
    if isinstance(channels, dict) and not any(channels.values()):
        return settings | {"channels": ", ".join(channels)}
    return settings
