"""InfluxDB's line protocol, read into the shape of Telegraf's JSON."""

import re
from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from furnacewatch.connectors.formats.base import BadRecordError
from furnacewatch.connectors.formats.documents import utf8

# Up to a newline that is not inside a field's string.
_WHOLE_LINE = re.compile(rb'(?:="(?:[^"\\]|\\.)*+"|[^\n])*+', re.S)
_MOST_FAULTS = 100  # in a record, after which each line stands alone: looking further is dear


def parse_lines(payload: bytes, _message: Any = None) -> list[dict[str, Any]]:
    """One metric a line. A bad line is raised at the end, with the metrics of the others."""
    metrics: list[dict[str, Any]] = []
    start, faults, first_fault = 0, 0, None
    while start < len(payload):
        end = payload.find(b"\n", start) % (len(payload) + 1)
        try:
            metrics += _metric(payload[start:end])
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


def _metric(line: bytes) -> list[dict[str, Any]]:
    """A comment has none. A tag is found under its own name as well as under `tags`."""
    try:
        point = parse_line(text) if (text := utf8(line).strip()) else None
    except (LineFormatError, ValueError) as error:
        raise BadRecordError("broken line protocol", f"{error} in {line[:100]!r}") from None
    if point is None:
        return []
    # The library gives both from last to first.
    tags, fields = (dict(reversed(point[it].items())) for it in ("tags", "fields"))
    own = {"tags": tags, "fields": fields, "timestamp": point["time"]}
    return [{"name": point["measurement"], **tags, **own}]


def _metric_if_sound(line: bytes) -> list[dict[str, Any]]:
    try:
        return _metric(line)
    except BadRecordError:
        return []
