"""The files that `replay` and `compare` write."""

import hashlib
import os
from pathlib import Path

import polars as pl

from furnacewatch.connectors.durations import millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables.export import excel_bytes, write_csv, write_csv_pieces
from furnacewatch.daemon.alarms.journal import Incident
from furnacewatch.daemon.engine.replay import Replayed
from furnacewatch.daemon.engine.tables import incidents_table
from furnacewatch.daemon.monitors.study import Study
from furnacewatch.daemon.offline import what_if
from furnacewatch.daemon.offline.report.page import write_page

_ALWAYS = ("incidents", "events")
_CHECKSUMS = ".furnacewatch.sha256"  # of the tables that not every replay writes


def write_tables(replayed: Replayed, folder: Path, spare: list[Path | None]) -> None:
    """`spare` are the input files, which are never written over."""
    promised = replayed.pipeline.settings.always_writes
    tables = {
        "incidents": replayed.incidents,
        "events": replayed.events,
        **{name: pl.DataFrame(schema=columns) for name, columns in promised.items()},
        **replayed.series,
    }
    names = ["tables.xlsx", "verdicts.csv", *(f"{name}.csv" for name in tables)]
    _refuse_to_replace(spare, folder, names)
    _remove_earlier_tables(folder, spare)
    write_csv_pieces(replayed.verdict_pieces(), folder / "verdicts.csv")
    for name, table in tables.items():
        write_csv(table, folder / f"{name}.csv")
    written = [folder / f"{name}.csv" for name in tables if name not in _ALWAYS]
    if sheets := _sheets(replayed):
        written.append(folder / "tables.xlsx")
        written[-1].write_bytes(excel_bytes(sheets))
    if written:
        (folder / _CHECKSUMS).write_bytes(b"".join(map(_checksum_line, written)))


def _remove_earlier_tables(folder: Path, spare: list[Path | None]) -> None:
    """Only those that an earlier replay wrote, and that nobody has changed since."""
    checksums = folder / _CHECKSUMS
    if not checksums.is_file():
        return
    lines = checksums.read_bytes().splitlines(keepends=True)
    inputs = {path.resolve() for path in spare if path}
    for path in folder.iterdir():
        is_listed = any(line.endswith(b"  " + os.fsencode(path.name) + b"\n") for line in lines)
        if (
            is_listed
            and path.is_file()
            and path.resolve() not in inputs
            and _checksum_line(path) in lines
        ):
            path.unlink()
    checksums.unlink()


def _checksum_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return os.fsencode(f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}\n")


def write_table(table: pl.DataFrame, path: Path, spare: list[Path | None]) -> None:
    _refuse_to_replace(spare, path.parent, [path.name])
    write_csv(table, path)


def write_what_if(
    replayed: Replayed, tried: list[Incident], folder: Path, spare: list[Path | None]
) -> str:
    """Returns the comparison in a sentence."""
    found = what_if.Comparison(list(replayed.pipeline.changes.incidents.values()), tried)
    changes = {"appears": found.appear, "vanishes": found.vanish}
    tables = [
        incidents_table(it.row() for it in incidents).select(pl.lit(word).alias("change"), pl.all())
        for word, incidents in changes.items()
    ]
    write_table(pl.concat(tables), folder / "what_if.csv", spare)
    first, last = replayed.period()
    before, after = (what_if.load(it, millis(last - first)) for it in (found.before, tried))
    said = what_if.sentence(before, after, len(changes["appears"]), len(changes["vanishes"]))
    return f"What if: {said} See {folder / 'what_if.csv'}"


def write_study(study: Study, folder: Path, source: Path, notes: list[str]) -> Path:
    _refuse_to_replace([source], folder, ["compare.xlsx"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "compare.xlsx").write_bytes(excel_bytes(study.tables))
    page = folder / "compare.html"
    write_page(page, "study.html", study=study, source=source.name, notes=notes)
    return page


def _refuse_to_replace(inputs: list[Path | None], folder: Path, names: list[str]) -> None:
    outputs = {(folder / name).resolve() for name in names}
    for path in inputs:
        if path and path.resolve() in outputs:
            raise InputError(f"a result would replace {path}: give another --out")


def _sheets(replayed: Replayed) -> dict[str, pl.DataFrame]:
    """The tables of a kind's view, with the assets one under the other."""
    parts: dict[str, list[pl.DataFrame]] = {}
    for name in replayed.assets:
        view = replayed.pipeline.assets[name].view()
        for title, rows in view.get("tables", {}).items():
            table = pl.DataFrame(rows, infer_schema_length=None, strict=False)
            if len(replayed.assets) > 1 and "asset" not in table.columns and table.height:
                table = table.select(pl.lit(name).alias("asset"), pl.all())
            parts.setdefault(title, []).append(table)
    return {title: pl.concat(tables, how="diagonal_relaxed") for title, tables in parts.items()}
