"""What the text of a cell can be: a number, a time, or a word for "no reading"."""

import re
from collections.abc import Iterable

import polars as pl

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.times import DATE

COMMENT = "# "
_NO_READING = (
    r"(?i)^(?:#.*[!?]|#n/?[av]|#+|[-\u2013\u2014?*/.]+"  # spreadsheets, and people
    r"|<?n/?a>?|n\.a\.|-?nan|nat|null|none|\\n|[+-]?inf(?:inity)?|missing|err(?:or)?"  # programs
    r"|bad(?:[ _]?[a-z]+)*|i/o timeout|no (?:data|sample|result)|shutdown|intf shut"  # historians
    r"|scan off|pt created|comm fail|calc failed|configure|(?:over|under) range|not connect"
    r"|(?:arc )?off-?line|无|无数据|坏点)$"
)
_UNIT = r"(?: ?[%‰]| ?°[CF]?| [A-Za-z\u03bc][A-Za-z0-9/]{0,7})$"
_NUMBER = r"^[+-]?(?:[0-9][0-9.,]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?$"
_PLAIN = r"^-?[0-9]+(?:[.,][0-9]+)?$"
_TIME_WORDS = {
    *("t", "ts", "time", "date", "datetime", "timestamp", "stamp", "epoch"),
    *("zeit", "datum", "zeitstempel", "uhrzeit", "время", "дата", "时间", "日期"),
}
_TRUTHS = {
    "true": 1.0,
    "yes": 1.0,
    "y": 1.0,
    "是": 1.0,
    "false": 0.0,
    "no": 0.0,
    "n": 0.0,
    "否": 0.0,
}


def tidy(cells: pl.Series) -> pl.Series:
    """Without the spaces around it, and null where nothing is left."""
    return cells.str.strip_chars().str.strip_chars("\0").replace("", None)


def is_no_reading(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_NO_READING)


def is_time(cells: pl.Series) -> pl.Series:
    return cells.str.contains(rf"(?i)^{DATE}(?:$|[t_ ,]+[0-9上下])|^[0-9]{{8}}[t_ ][0-9]{{4,6}}")


def words_of(name: str) -> list[str]:
    """`SampleTime[ms]` has the words sample, time and ms."""
    parted = re.sub("(?<=[a-z])(?=[A-Z])|(时间|日期)", r" \1 ", name)
    return re.findall(r"[^\W\d_]+", parted.casefold())


def names_time(name: str) -> bool:
    return not _TIME_WORDS.isdisjoint(words_of(name))


def names_only_time(name: str) -> bool:
    """True of `Date/Time (UTC)`, and not of `Time zone`."""
    return names_time(name) and _TIME_WORDS.issuperset(words_of(re.split(r"[(\[]", name)[0]))


def is_number(cells: pl.Series) -> pl.Series:
    flags = cells.str.contains(_PLAIN)
    if len(rest := (~flags).arg_true()):  # only these need the closer look, which is slow
        others = cells.gather(rest)
        is_date = others.str.contains(r"^[0-9]+\.[0-9]{1,2}\.[0-9]+$")
        flags.scatter(rest, _bare(others).str.contains(_NUMBER) & ~is_date)
    return flags


def mostly(flags: pl.Series) -> bool:
    return flags.sum() > flags.count() / 2


def readings(cells: pl.Series, most: int = 2000) -> pl.Series:
    """An even sample of the cells that say something."""
    filled = cells.drop_nulls()
    sample = tidy(filled.gather_every(len(filled) // most + 1)).drop_nulls()
    return sample.filter(~is_no_reading(sample))


def decimal_marks(columns: Iterable[pl.Series]) -> set[str]:
    """The marks that some cell uses in a way that no thousands separator is used."""
    cells = _bare(pl.concat([pl.Series([""]), *columns]).unique())
    cells = cells.filter(cells.str.contains(_NUMBER))
    marks = set()
    for mark, other in (".,", ",."):
        grouped = _grouped(mark) + "$"
        last = cells.str.contains(f"[{mark}][^{other}]*$") & ~cells.str.contains(grouped)
        twice = cells.str.contains(f"[{other}][0-9]+[{other}][0-9]{{3}}$")
        if (last | twice).any():
            marks.add(mark)
    return marks


def to_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Null for whatever is not a number with this decimal mark."""
    thousands = "," if decimal == "." else "."
    # A point that groups thousands must not pass for a decimal one.
    plain = cells if decimal == "." else cells.str.replace_many([",", "."], [".", ","])
    numbers = plain.cast(pl.Float64, strict=False)
    rest = (numbers.is_null() & cells.is_not_null()).arg_true()
    if len(rest):
        numbers.scatter(rest, _parse(cells.gather(rest), decimal, thousands))
    return numbers


def units(cells: pl.Series) -> list[str]:
    written = cells.filter(cells.str.contains("[^0-9.,+-]")).str.normalize("NFKC")
    return tidy(written.str.extract(f"({_UNIT})")).drop_nulls().unique().sort().to_list()


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell without its unit, and that unit or null."""
    written = cells.str.normalize("NFKC")
    return written.str.replace(_UNIT, ""), tidy(written.str.extract(f"({_UNIT})"))


def as_numbers(column: pl.Series) -> pl.Series:
    """Any column as numbers. True and yes are 1; false and no are 0."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64)
    cells = tidy(column.cast(pl.String))
    truths = cells.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Float64)
    numbers = to_numbers(cells, "," if decimal_marks([cells]) == {","} else ".").fill_null(truths)
    if not numbers.count() and len(words := readings(cells)):
        raise InputError(
            f"column {column.name!r} holds text such as {words[0][:40]!r}, not numbers"
        )
    return numbers


def note_words(column: pl.Series, numbers: pl.Series, notes: list[str]) -> None:
    """Tell of the cells that gave no number, and are no known word for "no reading"."""
    if column.dtype.is_numeric():
        return
    lost = tidy(column.filter(numbers.is_null()).cast(pl.String)).drop_nulls()
    unknown = lost.filter(~is_no_reading(lost))
    if len(unknown):
        notes.append(
            f"Cells of {column.name!r} that are not numbers, such as {unknown[0][:40]!r}, "
            f"count as missing: {len(unknown)}."
        )


def as_texts(column: pl.Series) -> pl.Series:
    """Any column as text. A whole number reads the same whether it was saved as 7 or as 7.0."""
    written = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
    distinct = written.unique()
    plain = tidy(distinct).str.replace(r"^(-?[0-9]+)[.,]0$", "$1")
    return written if plain.equals(distinct) else written.replace_strict(distinct, plain)


def _bare(cells: pl.Series) -> pl.Series:
    """Without a unit, a spreadsheet's text guard, or spaces and apostrophes between thousands."""
    return (
        cells.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace(r"""^(?:="(.*)"|'(.*))$""", "$1$2")
        .str.replace(_UNIT, "")
        .str.replace_all(r"[\s'\u2019]([0-9]{3})", "$1")
        .str.replace(r"^(?:[\u2212\u2013](.+)|\((.+)\)|([0-9.,]+)-)$", "-$1$2$3")
    )


def _parse(cells: pl.Series, decimal: str, thousands: str) -> pl.Series:
    bare = _bare(cells)
    grouped = _grouped(thousands) + f"(?:[{decimal}]|$)"
    plain = bare.str.replace_all(thousands, "", literal=True)
    written = plain.zip_with(bare.str.contains(grouped), bare)
    return written.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _grouped(mark: str) -> str:
    return rf"^[+-]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{2,3}})*[{mark}][0-9]{{3}}"
