"""InfluxDB's line protocol, read into the shape of Telegraf's JSON."""

import re
from typing import Any

import msgspec
from line_protocol_parser import LineFormatError, parse_line

from furnacewatch.connectors.formats.base import BadRecordError
from furnacewatch.connectors.formats.documents import utf8
from furnacewatch.connectors.formats.limits import MAX_ASSETS
from furnacewatch.connectors.formats.values import Memo

# Up to a newline that is not inside a field's string.
_WHOLE_LINE = re.compile(rb'(?:="(?:[^"\\]|\\.)*+"|[^\n])*+', re.S)
_MOST_FAULTS = 100  # in a record, after which each line stands alone: looking further is dear
_QUOTE, _ESCAPE, _NEWLINE, _TAB, _RETURN = b'"\\\n\t\r'
_LONGEST_STAMP, _LAST_STAMP = 19, 2**63 - 1  # in digits, and as a number
_decode_floats = msgspec.json.Decoder(dict[str, float]).decode


def parse_lines(payload: bytes, _message: Any = None) -> list[dict[str, Any]]:
    """One metric a line. A bad line is raised at the end, with the metrics of the others."""
    if metric := _of_floats(payload.removesuffix(b"\n")):
        return [metric]
    metrics: list[dict[str, Any]] = []
    start, faults, first_fault = 0, 0, None
    while start < len(payload):
        end = payload.find(b"\n", start) % (len(payload) + 1)
        try:
            line = payload[start:end]
            plain = len(line) + 1 < len(payload) and _of_floats(line)  # a lone one was tried above
            metrics += [plain] if plain else _metric(line)
        except BadRecordError as fault:
            whole = _WHOLE_LINE.match(payload, start) if faults < _MOST_FAULTS else None
            if whole and (found := _metric_if_sound(whole[0])):
                metrics += found
                end = whole.end()
            else:
                faults, first_fault = faults + 1, first_fault or fault
        start = end + 1
    if first_fault:
        first_fault.rest = metrics or None
        raise first_fault
    return metrics


def _of_floats(line: bytes) -> dict[str, Any] | None:
    """The usual line's fields are all floats, which a JSON parser reads several times as fast."""
    parts = line.split(b" ", 2)
    if len(parts) < 3 or not parts[2].isdigit() or len(parts[2]) > _LONGEST_STAMP:
        return None
    series, fields, stamp = parts
    if _QUOTE in line or _ESCAPE in line or _NEWLINE in line or _TAB in line or _RETURN in line:
        return None
    if (time := int(stamp)) > _LAST_STAMP or b"=-0," in fields + b",":  # JSON drops that sign
        return None
    try:
        floats = _decode_floats(b'{"%b}' % fields.replace(b"=", b'":').replace(b",", b',"'))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if "" in floats or len(floats) != fields.count(b",") + 1:  # a name is empty, repeated or odd
        return None
    known = _series[series]
    return {**known[0], "fields": floats, "timestamp": time} if known else None


def _metric(line: bytes) -> list[dict[str, Any]]:
    """A comment has none. A tag is found under its own name as well as under `tags`."""
    try:
        point = parse_line(text) if (text := utf8(line).strip()) else None
    except (LineFormatError, ValueError) as error:
        raise BadRecordError("broken line protocol", f"{error} in {line[:100]!r}") from None
    if point is None:
        return []
    metric = {"name": point["measurement"], **point["tags"]}
    metric["tags"], metric["fields"] = point["tags"], point["fields"]
    metric["timestamp"] = point["time"]
    return [metric]


def _metric_if_sound(line: bytes) -> list[dict[str, Any]]:
    try:
        return _metric(line)
    except BadRecordError:
        return []


_series: Memo[bytes, list[dict[str, Any]]] = Memo(
    lambda it: _metric_if_sound(it + b" a=0"), MAX_ASSETS
)
