"""Tables as CSV and Excel files. Polars is loaded when the first is asked for."""

import sys
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import StreamingResponse

from furnacewatch.connectors.store import queue
from furnacewatch.daemon.console.api import handover, plant
from furnacewatch.daemon.console.api.inspections import Filter
from furnacewatch.daemon.console.api.shapes import Name
from furnacewatch.daemon.console.context import Console, Context

Format = Literal["csv", "xlsx"]
_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_WORKBOOK_ITEMS = 5000  # a workbook is built in memory; CSV goes out this many at a time
router = APIRouter(
    prefix="/export",
    tags=["export"],
    default_response_class=Response,
    responses={200: {"content": {media: {} for media in _TYPES.values()}}},
)


@router.get("/inspections.{format}")
def export_inspections(
    console: Console, format: Format, wanted: Annotated[Filter, Query()]
) -> Response:
    """The items that match, oldest first. A workbook takes up to 5,000, and CSV any number."""
    from furnacewatch.daemon.console import sheets

    parts = sheets.of_items(console.store, wanted, _WORKBOOK_ITEMS)
    if format == "csv":
        return StreamingResponse(
            sheets.as_csv(parts), 200, _named("inspections", format), _TYPES[format]
        )
    with console.store.read() as connection:
        if (total := queue.count(connection, wanted.conditions(connection))) > _WORKBOOK_ITEMS:
            advice = f"a workbook takes {_WORKBOOK_ITEMS:,}: narrow the filter, or export CSV"
            raise HTTPException(422, f"{total:,} items match, and {advice}")
    return _file(console, "inspections", format, {"Inspections": next(parts)})


@router.get("/handover.{format}")
def export_handover(
    console: Console, format: Format, shift: Annotated[handover.Shift, Query()]
) -> Response:
    """The handover's tables, whole: a sheet for each, or in CSV one after another."""
    from furnacewatch.daemon.console import sheets

    told = handover.handover(console, handover.HandoverQuery(**shift.model_dump()))
    assets = plant.list_assets(console, plant.AssetFilter.model_construct(limit=sys.maxsize))
    return _file(console, "handover", format, sheets.of_handover(told, assets.items))


@router.get("/monitors/{monitor}/tables.{format}")
def export_tables(
    console: Console, monitor: str, format: Format, asset: Name | None = None
) -> Response:
    """The tables of an asset's view, such as a fleet's ranking."""
    from furnacewatch.daemon.console import sheets

    listed = plant.asset_now(console, monitor, asset).view.get("tables", {})
    tables = {title: sheets.table_of(rows) for title, rows in listed.items()}
    return _file(console, "tables", format, tables)


def _file(console: Context, name: str, format: Format, tables: dict[str, Any]) -> Response:
    from furnacewatch.daemon.console import sheets

    content = sheets.as_file(format, tables, console.config.http.timezone)
    return Response(content, 200, _named(name, format), _TYPES[format])


def _named(name: str, format: Format) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}.{format}"'}
