"""Find the names and the first data row, among titles, settings and units."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.opening import Opening
from furnacewatch.connectors.tables.table import listed, literal

SAMPLE_ROWS = 200
_UNIT = re.compile(
    r"(?i)^(?:[\[(].*[\])]|(?:°|deg\b|℃).*|deg[cf]|[%‰-]|\S{1,4}/\S{1,4}"
    r"|[mk]?(?:bar|pa|v|a|w|wh|n|m|g|s|hz)|n?m[23²³]|[cfkth]|min|rpm|ppm|psi|pct|volts?|units?)$"
)


@dataclass(slots=True)
class Header:
    row: int | None  # counted in the rows that were given; None if the table has no header
    start: int  # the first data row
    names: list[str] = field(default_factory=list)  # unique, one for each column
    unnamed: list[str] = field(default_factory=list)
    captions: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find_header(rows: list[list[str]], lines: list[int], stated: int | None) -> Header:
    """`rows` are the first that are not empty, from any `stated` line on; `lines` number them."""
    if stated and lines[:1] != [stated]:
        raise InputError(f"--header {stated}: that line is empty")
    opening = Opening.of(rows, lines)
    first = opening.first_data_row()
    if stated is None:
        header = _locate(opening, first)
    else:
        header = _under(opening, 0, max(first, 1)) if stated else Header(None, 0)
    above = [] if header.row is None else opening.rows[header.row : header.start]
    _name_columns(header, above[0] if above else [""] * len(opening.rows[0]))
    header.captions = {name: [row[at] for row in above] for at, name in enumerate(header.names)}
    left_out = [[cell for cell in row if cell] for row in above[1:]]
    if len(left_out) > 3:
        labels = listed((row[0] for row in left_out), 3)
        header.notes.append(f"Rows left out as settings: {labels}.")
    else:
        header.notes += [
            f"Left out, as units or a description: {listed(it, 3)}." for it in left_out
        ]
    return header


def _locate(opening: Opening, first: int) -> Header:
    if not opening.values.any():
        return Header(0, 1)
    if (at := _names_of_pairs(opening, first)) is not None:
        return _under(opening, at, first)
    distinct = _columns_told_apart(opening, first)
    most = max(distinct, default=0)
    if 2 * most <= opening.usual:
        rows = opening.rows
        is_header = first < len(rows) and (opening.words[first] or _is_numbering(rows[first]))
        return Header(first, first + 1) if is_header else Header(None, first)
    # A header may leave the name of an index blank, or repeat a name, where a title does neither.
    rivals = [
        at
        for at, count in enumerate(distinct)
        if count == most or (count == most - 1 and opening.is_full(at) and _names_time(opening, at))
    ]
    at = _likeliest(opening, rivals, first)
    if not opening.words[at] and opening.values[at] and at == 0:  # a sparse row of data
        return Header(None, 0)
    return _under(opening, at, first)


def _columns_told_apart(opening: Opening, first: int) -> list[int]:
    """For each row above the data. One that is itself data, under a row of names, counts 0."""
    under_names = np.cumsum(2 * opening.words > opening.usual) > 0
    is_data = opening.has_data & ((opening.words == 0) | (opening.values > opening.words))
    return [
        0
        if under_names[at] and is_data[at] and not _names_time(opening, at)
        else len(set(row[: opening.width]) - {""})
        for at, row in enumerate(opening.rows[:first])
    ]


def _likeliest(opening: Opening, rivals: list[int], first: int) -> int:
    """Of rows that could each be the header. A sign counts only where those before it tie."""
    rows, lines = opening.rows, opening.lines
    signs: list[Callable[[int], int]] = [
        lambda at: not _is_units(opening, at),
        lambda at: not opening.dates[at].any(),
        lambda at: _names_time(opening, at),
        lambda at: not any(rows[at][opening.width :]),
        lambda at: not opening.values[at],
        lambda at: lines[first - 1] - lines[at] == first - 1 - at,  # no empty line below it
    ]
    for sign in signs:
        best = max(map(sign, rivals))
        rivals = [at for at in rivals if sign(at) == best]
    top, last = rivals[0], rivals[-1]
    if rows[top] == rows[last] or _names_time(opening, top) or not rows[top][opening.left]:
        return top
    if opening.width - opening.left <= 2 and not opening.values[top:first].any():
        return last  # under a title such as "Plant,BF1"
    shown = (f"line {lines[at]} ({listed(filter(None, rows[at]), 3)})" for at in rivals[:2])
    raise InputError(
        f"the names of the columns could be in {' or '.join(shown)}; say which with "
        f"--header {lines[top]} or --header {lines[rivals[1]]} (--labels-header for labels)"
    )


def _names_time(opening: Opening, at: int) -> int:
    """Whether the cell above the times says so: 2 for `Timestamp`, 1 for `Cast time`, else 0."""
    if not opening.dated.any() and opening.values[at]:  # a setting, such as "Sample time,1000"
        return 0
    cell = opening.rows[at][opening.key]
    return cells.names_time(cell) + cells.names_only_time(cell)


def _is_units(opening: Opening, at: int) -> bool:
    """Single letters alone prove nothing: C, N and V are elements too."""
    over_numbers = opening.measured & ~opening.dated
    filled = [
        cell for cell, over in zip(opening.rows[at], over_numbers, strict=True) if cell and over
    ]
    units = [cell for cell in filled if _UNIT.match(cell)]
    letters = all(len(cell) == 1 and cell.isalpha() for cell in units)
    return at > 0 and 2 * len(units) >= len(filled) > 0 and not letters


def _names_of_pairs(opening: Opening, first: int) -> int | None:
    """Where each signal has its own time column: a row such as "Name,speed,Name,level"."""
    if first == len(opening.rows):
        return None
    columns = [place for place, cell in enumerate(opening.rows[first]) if cell]
    if len(columns) < 4 or len(columns) % 2:
        return None
    dated = opening.dates[first, columns]
    is_dated = bool(dated[::2].all() and not dated[1::2].any())
    if not is_dated and len({opening.rows[first][place] for place in columns[::2]}) > 1:
        return None
    for at, row in enumerate(opening.rows[:first]):
        times, values = ([row[place] for place in columns[side::2]] for side in (0, 1))
        for same, names in ((times, values), (values, times))[: 1 + is_dated]:
            is_named = all(names) and len(set(names)) == len(names) and not opening.values[at]
            is_paired = len(set(same)) == 1 and (is_dated or same[0])
            if is_named and is_paired and not _is_units(opening, at):
                return at
    return None


def _under(opening: Opening, at: int, first: int) -> Header:
    """The rows between a header and the first sound data are settings, or else bad data."""
    between = [n for n in range(at + 1, first) if opening.has_data[n]]
    labels = {opening.rows[n][opening.left] for n in between if opening.labelled[n]}
    labels = {label for label in labels if label[:1].isalpha()}
    # One row with a word for its date stays, and is rejected for all to see.
    if len(labels) > opening.dated.any():
        last = max(n for n in range(at + 1, first) if opening.rows[n][opening.left] in labels)
        between = [n for n in between if n > last]
    return Header(at, min(between, default=first))


def _is_numbering(row: list[str]) -> bool:
    """0, 1, 2..., which is what pandas calls unnamed columns."""
    names = [cell for cell in row if cell]
    return len(names) > 2 and names == [str(n) for n in range(len(names))]


def _name_columns(header: Header, row: list[str]) -> None:
    given = [" ".join(re.sub(r"[\ufeff\u200b]|^Unnamed: \d+$", "", cell).split()) for cell in row]
    names: dict[str, None] = {}
    for position, cell in enumerate(given, 1):
        name = cell or f"column_{position}"
        while name in names:
            name = f"{name}_{position}"
        names[name] = None
    header.names = [literal(name) for name in names]
    header.unnamed = [name for name, cell in zip(names, given, strict=True) if not cell]
    if repeated := [name for name, count in Counter(given).items() if name and count > 1]:
        header.notes.append(f"A repeated name gets its column's number: {listed(repeated)}.")
