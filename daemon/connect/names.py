"""What the names of tags and fields give away: the asset, the wall's grid and the blast."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from furnacewatch.connectors.formats.limits import MAX_GRID_CHANNELS
from furnacewatch.connectors.formats.patterns import expand_range

_ASSET_FIELD = re.compile(
    r"(?i)(?:^|\.)(?:asset|furnace|bf|caster|mill|machine|equipment|device|高炉|炉号)(?:_?(?:id|name|no))?$"
)
_ASSET_NAME = re.compile(
    r"(?i)(?:bf|gl|ho|ccm?|hsm|eaf|(?:blast_?)?furnace|hochofen|caster|mill)"
    r"(?:[ _-]?(?:\d{1,3}|[a-d])|[ _-][a-z])"
    r"|\d{1,2}[#号]?高炉"
)
_PART_OF_AN_ASSET = re.compile(r"(?i)(?:[lrs]|level|row|ring|sector|stave|plc|zone)?[ _-]?\d+|\w")
_SENSOR = re.compile(r"(.*?)(?<!\d)(\d+)(\D*?)([A-Z]|(?<=\D)\d+)")
_BLAST = re.compile(
    r"(?i)^(?:.*\W)?(?:blast|wind)$|(?:blast|wind|cb).?(?:flow|vol|rate|menge)|风量|冷风流量"
)
_FEWEST_SENSORS = 8
_COMPASS = ["N", "E", "S", "W"]


def is_asset_field(name: str, values: Collection[str]) -> bool:
    return bool(_ASSET_FIELD.search(name)) or all(map(_ASSET_NAME.fullmatch, values))


def blast_channel(channels: Iterable[str]) -> str | None:
    return next(filter(_BLAST.search, channels), None)


def tag_pattern(tags: Collection[str]) -> str | None:
    """`{asset}.PLC1.{channel}` for BF1.PLC1.T1 and BF2.PLC1.T1; None if no part names an asset."""
    for separators in (r"([./:=\\\]]+)", r"([./:=\\\]_]+)"):
        pieces = [re.split(separators, tag) for tag in tags]
        for at in range(0, min(map(len, pieces)) - 1, 2):
            if _names_assets(pieces, at):
                return (
                    _pattern_around(pieces, at) if len({p[at + 1] for p in pieces}) == 1 else None
                )
            if len({tuple(piece[at : at + 2]) for piece in pieces}) > 1:
                break
    return None


def _names_assets(pieces: list[list[str]], at: int) -> bool:
    """By their look, or because each has the same many channels."""
    channels = defaultdict(set)
    for piece in pieces:
        channels[piece[at]].add("".join(piece[at + 2 :]))
    if all(map(_ASSET_NAME.fullmatch, channels)):
        return True
    shared = set.intersection(*channels.values())
    alike = len(shared) >= max(_FEWEST_SENSORS, 0.8 * max(map(len, channels.values())))
    return len(channels) > 1 and alike and not any(map(_PART_OF_AN_ASSET.fullmatch, channels))


def _pattern_around(pieces: list[list[str]], at: int) -> str | None:
    columns = zip(*(piece[at + 1 : -1] for piece in pieces), strict=False)
    common = [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
    before, between = "".join(pieces[0][:at]), "".join(common[: len(common) - 1 + len(common) % 2])
    return None if set("{}*") & set(before + between) else f"{before}{{asset}}{between}{{channel}}"


def find_grid(channels: Iterable[str]) -> dict[str, Any] | None:
    """A `format.grid` for names such as L06_A or R07_S03, if they fill every level and sector."""
    places = defaultdict(set)
    for match in filter(None, map(_SENSOR.fullmatch, channels)):
        places[f"{match[1]}{{level}}{match[3]}{{sector}}"].add((match[2], match[4]))
    for name, found in sorted(places.items(), key=lambda item: -len(item[1])):
        levels, sectors = (sorted(set(names), key=_natural) for names in zip(*found, strict=True))
        sectors = _COMPASS if set(sectors) == set(_COMPASS) else sectors
        complete = _FEWEST_SENSORS <= len(found) == len(levels) * len(sectors) <= MAX_GRID_CHANNELS
        if complete and min(len(levels), len(sectors)) > 1:
            return {"name": name, "levels": _as_range(levels), "sectors": _as_range(sectors)}
    return None


def _as_range(names: list[str]) -> str | list[str]:
    short = f"{names[0]}..{names[-1]}"
    with suppress(ValueError):
        if expand_range(short) == names:
            return short
    return names


def _natural(name: str) -> tuple[int, str]:
    return len(name), name
