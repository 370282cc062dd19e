"""Save every table of a data folder again in each way, and compare what is read back.

    python -m benchmarks.resaved --data FOLDER

The clean table comes from pandas and calamine, not from the reader under test.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks.saved_ways import WAYS, NotApplicableError, Saved, Sheet
from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load

# ASKED: the message named a setting, and with that setting the result was the same.
SAME, ASKED, FAILED, MISREAD = OUTCOMES = ("same", "asked", "failed", "misread")
SERIAL_NUMBERS = {"sleeve"}  # the billet caster's moulds, which are rightly no channel


def outcome(sheet: Sheet, path: Path, saved: Saved) -> tuple[str, str]:
    """Whether the file gives the sheet's names, times, numbers and text."""
    names = saved.names or sheet.names
    numeric, texts, times = (sheet.column(kind) for kind in (float, str, datetime))
    numeric = [at for at in numeric if sheet.names[at] not in SERIAL_NUMBERS]
    categories = ", ".join(f"'{names[at]}'" for at in texts)
    try:
        options = FileOptions(kind="strip", set=[*saved.set, f"categories=[{categories}]"])
        settings, recording = load(path, options)
    except InputError as error:
        if not saved.answer or saved.answer.partition("=")[0] not in str(error):
            return FAILED, str(error)
        result, detail = outcome(sheet, path, Saved([saved.answer], saved.names))
        return (ASKED, "") if result == SAME else (result, detail)
    rows = recording.rows
    if list(settings.channels) != [names[at] for at in numeric]:
        return MISREAD, f"channels {list(settings.channels)[:4]}"
    values = np.array([[row[at] for at in numeric] for row in sheet.rows], float)
    # Excel keeps 15 digits.
    if rows.values.shape != values.shape or not np.allclose(rows.values, values, 1e-12, 0, True):
        return MISREAD, f"values; {rows.rejects[:1]}"
    if rows.texts.tolist() != [[row[at] for at in texts] for row in sheet.rows]:
        return MISREAD, "text"
    if times:
        stamps = [row[times[0]].replace(tzinfo=UTC).timestamp() * 1000 for row in sheet.rows]
        if rows.times.tolist() != [round(stamp) for stamp in stamps]:
            return MISREAD, "times"
    return SAME, ""


def clean_tables(folder: Path) -> Iterator[tuple[str, Sheet]]:
    import fastexcel
    import pandas as pd

    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.suffix == ".xlsx":
            book = fastexcel.read_excel(path)
            for title in book.sheet_names:
                columns = book.load_sheet(title).to_polars().to_dict(as_series=False)
                yield f"{name} {title}", _sheet(pd.DataFrame(columns))
        elif path.suffix == ".csv":
            separator = ";" if b";" in path.read_bytes()[:100] else ","
            yield name, _sheet(pd.read_csv(path, sep=separator, na_values=["#DIV/0!"]))
        elif path.name.endswith((".dat", ".data.gz")):
            yield name, _sheet(pd.DataFrame(np.loadtxt(path)).add_prefix("x"))


def _sheet(frame) -> Sheet:
    import pandas as pd

    columns = {}
    for name, column in frame.items():
        if name in ("date", "序号") or name.startswith("Unnamed"):  # a second time; row numbers
            continue
        if pd.api.types.is_numeric_dtype(column):
            cells = column.astype(float).tolist()
        elif "time" in name.lower() or "时间" in name:
            pattern = "%d-%m-%y %H:%M" if name == "DATE_TIME" else None
            cells = list(pd.to_datetime(column, format=pattern).dt.to_pydatetime())
        else:
            cells = column.str.strip().tolist()
        columns[name] = [None if pd.isna(cell) else cell for cell in cells]
    return Sheet(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", default="", help="only the tables with this in their name")
    arguments = parser.parse_args()
    counts: dict[str, Counter] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "table"
        for name, sheet in clean_tables(arguments.data):
            for way, save in WAYS.items() if arguments.only in name else ():
                try:
                    result, detail = outcome(sheet, path, save(sheet, path))
                except NotApplicableError:
                    continue
                counts[way][result] += 1
                if result in (FAILED, MISREAD):
                    print(f"{result}: {name}, {way}: {detail}", flush=True)
    counts["all"] = sum(counts.values(), Counter())
    print(f"\n{'way':28}" + "".join(f"{name:>8}" for name in OUTCOMES))
    for way, count in counts.items():
        print(f"{way:28}" + "".join(f"{count[name]:8}" for name in OUTCOMES))
    sys.exit(1 if counts["all"][MISREAD] or counts["all"][FAILED] else 0)


if __name__ == "__main__":
    main()
