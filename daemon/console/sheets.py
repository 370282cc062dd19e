"""The tables of the exports, and their bytes. Importing this loads polars."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, TypeAdapter

from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.connectors.store import queue
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.schema import incidents
from furnacewatch.connectors.tables.export import csv_bytes, excel_bytes
from furnacewatch.daemon.console.api.handover import Handover
from furnacewatch.daemon.console.api.inspections import Filter, Inspection
from furnacewatch.daemon.console.api.plant import AssetOverview
from furnacewatch.daemon.console.api.shapes import Time
from furnacewatch.daemon.console.wording import in_plant_time
from furnacewatch.daemon.engine.tables import UTC_TIME

_TIMES = TypeAdapter(list[Time | None])
_ASSET_COLUMNS = {"monitor", "asset", "state", "last_time", "data", "score", "profile"}


def as_file(format: str, tables: Mapping[str, pl.DataFrame], zone: ZoneInfo) -> bytes:
    """A sheet for each table, or in CSV one after another under their titles."""
    if format == "xlsx":
        return excel_bytes({title: _local(table, zone) for title, table in tables.items()})
    titled = [(pl.DataFrame(schema=[title]), it) for title, it in tables.items() if it.width]
    return b"\n".join(csv_bytes(title) + csv_bytes(table) for title, table in titled)


def _local(table: pl.DataFrame, zone: ZoneInfo) -> pl.DataFrame:
    """A workbook's times hold no zone, so each column's heading names it."""
    if table.schema.get("time") in (pl.Int64, pl.String):  # as a view gives it
        table = table.with_columns(time=pl.Series(_TIMES.validate_python(table["time"].to_list())))
    if "action" in table.columns and "detail" in table.columns:
        lines = table["action", "detail"].rows()
        details = [in_plant_time(action, detail, zone) for action, detail in lines]
        table = table.with_columns(detail=pl.Series(details))
    times = [name for name, kind in table.schema.items() if kind == pl.Datetime]
    local = pl.col(times).dt.convert_time_zone(zone.key).dt.replace_time_zone(None)
    return table.with_columns(local).rename({name: f"{name} ({zone.key})" for name in times})


def as_csv(parts: Iterator[pl.DataFrame]) -> Iterator[bytes]:
    yield csv_bytes(next(parts))
    for part in parts:
        yield csv_bytes(part).partition(b"\n")[2]


def table_of(rows: Any) -> pl.DataFrame:
    """From a list of rows, or a dict of columns."""
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def of_handover(told: Handover, assets: Sequence[AssetOverview]) -> dict[str, pl.DataFrame]:
    load = {"since": told.since, "until": told.until, **told.load.model_dump(exclude={"sources"})}
    lists: dict[str, Sequence[BaseModel]] = {
        "Outstanding": told.outstanding,
        "Shelved": told.shelved,
        "Began": told.began,
        "Worst sources": told.load.sources,
        "Actions": told.actions,
        "Model events": told.events,
    }
    tables = {title: table_of([it.model_dump() for it in rows]) for title, rows in lists.items()}
    now = [
        it.model_dump(include=_ASSET_COLUMNS) | it.tally.model_dump() | it.gauges for it in assets
    ]
    return {"Load": table_of([load]).unnest("by_severity"), "Assets now": table_of(now), **tables}


def of_items(store: Store, wanted: Filter, at_a_time: int) -> Iterator[pl.DataFrame]:
    """Each part is a query of its own, so a slow download holds no connection."""
    names, order = list(Inspection.model_fields), incidents.c["start", "id"]
    columns = [queue.items().selected_columns[name] for name in names]
    times = dict.fromkeys(("start", "end", "shelved_until", "resolved_at"), UTC_TIME)
    types = dict.fromkeys(names, pl.String) | {"peak_score": pl.Float64, "severity": pl.Int64}
    with store.read() as connection:
        conditions = wanted.conditions(connection)
    rest = query = sa.select(*columns).where(*conditions).order_by(*order).limit(at_a_time)
    severity = pl.col("severity").replace_strict(
        dict(enumerate(SEVERITIES)), return_dtype=pl.String
    )
    while True:
        with store.read() as connection:
            rows = connection.execute(rest).all()
        table = pl.DataFrame(list(map(tuple, rows)), types | times, orient="row")
        yield table.with_columns(severity)
        if len(rows) < at_a_time:
            return
        rest = query.where(sa.tuple_(*order) > (rows[-1].start, rows[-1].id))
