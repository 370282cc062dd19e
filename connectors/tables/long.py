"""Long tables, with one reading a row, turned into a column for each tag."""

from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from furnacewatch.connectors.batch import DEFAULT_ASSET, Layout, Reject
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats import limits
from furnacewatch.connectors.formats.patterns import compile_pattern
from furnacewatch.connectors.formats.quality import GOOD, UNCERTAIN, grade
from furnacewatch.connectors.formats.settings import Dialect, Format
from furnacewatch.connectors.tables import cells
from furnacewatch.connectors.tables.batches import find_rejects, read_numbers, read_times
from furnacewatch.connectors.tables.table import Table, argument, find_name, fold, listed, literal
from furnacewatch.connectors.tables.tags import VALID_NAMES, LongColumns

_DIALECTS: tuple[Dialect, ...] = ("boolean", "opcda", "opcua", "ignition", "sparkplug")
_SHARED_STAMPS = 0.75  # the share of tags read at each stamp, in a wide table that was melted


def widen(table: Table, columns: LongColumns, format: Format, layout: Layout) -> Table:
    """The frames of a long table. `layout.channels` may choose tags."""
    readings, rejects = _readings(table, columns, format, layout)
    names = readings["channel"].unique(maintain_order=True).to_list()
    if len(names) > limits.MAX_GRID_CHANNELS:
        raise InputError(
            f"{table.source}: {len(names)} tags are more than {limits.MAX_GRID_CHANNELS}; choose "
            "some with --set channels=[...], or split them by asset with --set format.pattern=..."
        )
    timed = format.model_fields_set & {"every", "hold", "preset"}
    frames, peaks = None if timed else _pivot(readings, names), dict[str, np.ndarray]()
    if frames is not None:
        how = "a row for each time"
    else:
        format = format if timed else _paced(format, readings)
        frames, peaks = _assemble(readings, names, format)
        how = f"frames of {format.every}, each value held for up to {format.hold}"
    note = (
        f"Read as a long table of {len(names)} tags, from column {columns.tag!r}: {how}. "
        "See format.every and format.hold."
    )
    times, assets, *values = frames.get_columns()
    wide = [
        times.cast(pl.Datetime("ms", "UTC")).alias(literal(layout.time or "time")),
        *(column.alias(literal(name)) for column, name in zip(values, names, strict=True)),
    ]
    if layout.time in names:
        raise InputError(f"{table.source}: a tag has the name of the time column")
    table.notes.append(note)
    return Table(
        table.source,
        pl.DataFrame(wide),
        notes=table.notes,
        assets=assets,
        rejects=rejects,
        peaks=peaks,
    )


def _readings(
    table: Table, columns: LongColumns, format: Format, layout: Layout
) -> tuple[pl.DataFrame, list[Reject]]:
    tags = _respelled(table, cells.as_texts(table.frame[columns.tag]), layout)
    has_assets = layout.asset is not None and "{asset}" not in (format.pattern or "")
    assets = cells.as_texts(table.column(layout.asset or "")) if has_assets else None
    times = read_times(table, layout, tags if assets is None else assets + "\0" + tags)
    rejects = find_rejects(table, layout, times, assets, tags)
    values = read_numbers(table, table.frame[columns.value])
    if columns.quality:
        values = pl.select(
            pl.when(_is_good(table, columns.quality, format)).then(values)
        ).to_series()

    distinct = tags.drop_nulls().unique().to_list()
    codes = tags.cast(pl.Enum(distinct)).to_physical()
    pattern = compile_pattern(format.pattern or "{channel}")
    parts = {tag: match.groupdict() for tag in distinct if (match := pattern.fullmatch(tag))}

    def named(part: str) -> pl.Series:
        return pl.Series(
            [parts.get(tag, {}).get(part) for tag in distinct], dtype=pl.String
        ).gather(codes)

    if not parts:
        raise InputError(f"{table.source}: {format.pattern!r} fits none of {listed(distinct)}")
    if unfit := sorted(set(distinct) - parts.keys()):
        table.notes.append(f"Tags left out because format.pattern does not fit: {listed(unfit)}.")
    readings = pl.select(
        time=times,
        asset=pl.coalesce(named("asset"), pl.lit(assets), pl.lit(DEFAULT_ASSET)),
        channel=named("channel"),
        value=values,
    )
    usable = np.ones(len(readings), bool)
    usable[[reject.offset for reject in rejects]] = False
    readings = readings.filter(usable).drop_nulls("channel")
    if layout.channels:
        found = readings["channel"].unique().to_list()
        wanted = [name for want in layout.channels if (name := find_name(want, found))]
        readings = readings.filter(pl.col("channel").is_in(wanted))
    if readings.is_empty():
        cause = rejects[0].detail if rejects else f"its tags are {listed(distinct)}"
        raise InputError(f"{table.source}: no reading can be used; {cause}")
    return readings, rejects


def _respelled(table: Table, tags: pl.Series, layout: Layout) -> pl.Series:
    """A few `NORTH` among many `north` are that tag, unless both are read at once, as CO and Co."""
    usual: dict[str, tuple[str, int]] = {}
    stamps, slips = table.column(layout.time or ""), {}
    for tag, count in tags.drop_nulls().alias("tag").value_counts(sort=True).rows():
        name, most = usual.setdefault(fold(tag).rstrip("."), (tag, count))
        if count <= most / 5:
            its, theirs = (stamps.filter(tags == spelling) for spelling in (tag, name))
            if not its.is_in(theirs.implode()).any():
                slips[tag] = name
    if not slips:
        return tags
    table.notes.append(f"Tags read as their usual spelling: {listed(slips)}.")
    return tags.replace(slips)


def _is_good(table: Table, name: str, format: Format) -> pl.Series:
    column = table.frame[name]
    codes = cells.as_texts(column)
    distinct = codes.drop_nulls().unique().sort().to_list()
    numeric = any(code[0] in "-0123456789" for code in distinct)
    if format.dialect is None and numeric and len(distinct) > 1 and fold(name) not in VALID_NAMES:
        usual = codes.drop_nulls().mode().sort()[-1]
        fitting = next((it for it in _DIALECTS if grade(usual, it) == GOOD), "opcua")
        raise InputError(
            f"{table.source}: column {name!r} holds the codes {listed(distinct)}, and 0 is good in "
            f"some systems and bad in others; say which, as in --set format.dialect={fitting} "
            f"(one of {', '.join(_DIALECTS)}), or leave it out with --ignore {argument(name)}"
        )
    worst = UNCERTAIN if format.uncertain == "use" else GOOD
    good = [code for code in distinct if grade(code, format.dialect or "boolean") <= worst]
    if not good and format.dialect is None:
        table.notes.append(f"No {name!r} says good, so that column is not taken for a quality.")
        return pl.repeat(True, len(codes), eager=True)
    if bad := [code for code in distinct if code not in good]:
        table.notes.append(f"Readings whose {name!r} is {listed(bad)} count as missing.")
    is_good = codes.is_in(good).fill_null(True)
    # A word among numeric codes, such as Bad, has been read as NaN.
    return is_good & column.is_not_nan().fill_null(True) if column.dtype.is_float() else is_good


def _pivot(readings: pl.DataFrame, names: list[str]) -> pl.DataFrame | None:
    """A row for each time and asset. None if too few tags share their stamps."""
    owners = readings["asset"].unique().sort().to_list()
    assets, channels = _codes(readings["asset"], owners), _codes(readings["channel"], names)
    times = readings["time"].to_numpy()
    order = np.lexsort((channels, assets, times))
    times, assets, channels = times[order], assets[order], channels[order]
    is_new = _changes(times) | _changes(assets)
    starts = np.flatnonzero(is_new)
    has_tag = np.zeros((len(owners), len(names)), bool)
    has_tag[assets, channels] = True
    if len(order) < _SHARED_STAMPS * len(starts) * has_tag.sum(axis=1)[assets].mean():
        return None
    # A tag's second reading at one time takes a second turn, and goes into a second row.
    turns = np.arange(len(order))
    turns -= np.maximum.accumulate(turns * (is_new | _changes(channels)))
    heights = np.maximum.reduceat(turns, starts) + 1
    rows = (heights.cumsum() - heights)[is_new.cumsum() - 1] + turns
    values = np.full((heights.sum(), len(names)), np.nan)
    values[rows, channels] = readings["value"].to_numpy()[order]
    keys = readings.select("time", "asset")[order[starts].repeat(heights)]
    return keys.hstack(pl.DataFrame(values, orient="row", nan_to_null=True))


def _codes(column: pl.Series, names: list[str]) -> NDArray[np.integer]:
    return column.cast(pl.Enum(names)).to_physical().to_numpy()


def _changes(values: NDArray[np.integer]) -> NDArray[np.bool_]:
    return np.insert(values[1:] != values[:-1], 0, True)


def usual_interval(times: pl.Series, tags: pl.Series) -> float:
    """The milliseconds between the readings of a typical tag."""
    gaps = pl.col("time").drop_nulls().unique().sort().diff().median()
    readings = pl.DataFrame({"time": times.cast(pl.Float64, strict=False), "tag": tags})
    gap = readings.group_by("tag").agg(gaps)["time"].median()
    return gap if isinstance(gap, float) else 60_000


def _paced(format: Format, readings: pl.DataFrame) -> Format:
    """Frames about as long as a typical tag's interval, in whole seconds or minutes."""
    series = readings["asset"] + "\0" + readings["channel"]
    seconds = max(1, round(usual_interval(readings["time"], series) / 1000))
    every = timedelta(seconds=seconds if seconds < 45 else min(60 * round(seconds / 60), 86_400))
    return format.model_copy(update={"every": every, "hold": max(format.hold, 2 * every)})


def _assemble(
    readings: pl.DataFrame, names: list[str], format: Format
) -> tuple[pl.DataFrame, dict[str, np.ndarray]]:
    """The frames, and each channel's least and greatest readings in them."""
    from furnacewatch.connectors.formats.assembly.tags import assemble

    batch = assemble(
        format.model_copy(update={"pattern": None, "tag": ("tag",)}),
        Layout("time", "asset", tuple(names)),
        readings["channel"].to_list(),
        readings["time"].to_numpy(),
        readings["value"].to_numpy(),
        assets=readings["asset"].to_list(),
    )
    assets = pl.Series(batch.asset_names, dtype=pl.String).gather(batch.assets)
    values = pl.DataFrame(batch.values, orient="row", nan_to_null=True)
    peaks = np.stack([batch.least().T, batch.greatest().T], axis=2)
    frames = pl.DataFrame({"time": batch.times, "asset": assets}).hstack(values)
    return frames, dict(zip(map(literal, names), peaks, strict=True))
