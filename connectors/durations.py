"""Time in milliseconds, and lengths of time as a config writes them: 30s, 60m, 12h, 7d."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

MINUTE_MS, HOUR_MS, DAY_MS = 60_000, 3_600_000, 86_400_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"ms": "milliseconds", "s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _parse(value: object) -> object:
    if isinstance(value, timedelta):
        return value
    if value in (0, "0"):
        return timedelta()
    if match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", str(value)):
        return timedelta(**{_UNITS[match[2]]: float(match[1])})
    raise ValueError(f"{value!r} is not a duration such as 30s, 60m, 12h or 7d")


Duration = Annotated[timedelta, BeforeValidator(_parse), WithJsonSchema({"type": "string"})]


def written(duration: timedelta) -> str:
    """As a config would write it."""
    seconds = duration.total_seconds()
    units = (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1))
    unit, size = next(unit for unit in units if seconds % unit[1] == 0 or unit[1] == 1)
    return f"{seconds / size:g}{unit}"


def wall_millis() -> int:
    return time.time_ns() // 1_000_000


def millis(duration: timedelta) -> int:
    return duration // _MILLISECOND


def from_millis(time: int) -> datetime:
    return EPOCH + time * _MILLISECOND


def to_millis(time: datetime) -> int:
    """A time without a zone is in UTC."""
    return (time.replace(tzinfo=time.tzinfo or UTC) - EPOCH) // _MILLISECOND
