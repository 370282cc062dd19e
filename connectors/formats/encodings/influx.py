"""InfluxDB's line protocol, read into the shape of Telegraf's JSON."""

from typing import Any

from line_protocol_parser import LineFormatError, parse_line

from furnacewatch.connectors.formats.base import BadRecordError
from furnacewatch.connectors.formats.documents import utf8


def parse_lines(payload: bytes, _message: Any = None) -> list[dict[str, Any]]:
    """One metric a line. A tag is found under its own name as well as under `tags`."""
    metrics = []
    for line in utf8(payload).split("\n"):
        try:
            point = parse_line(line) if line.strip() else None
        except (LineFormatError, ValueError) as error:
            raise BadRecordError("broken line protocol", error) from None
        if point is not None:  # or it is a comment
            tags = point["tags"]
            metric = {"name": point["measurement"], **tags}
            metric["tags"], metric["fields"], metric["timestamp"] = (
                tags,
                point["fields"],
                point["time"],
            )
            metrics.append(metric)
    return metrics
