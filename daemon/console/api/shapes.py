"""The types that several parts of the API share."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, StringConstraints

from furnacewatch.connectors.durations import from_millis
from furnacewatch.connectors.items import SEVERITIES, Severity


def _plausible(time: datetime) -> datetime:
    if not 1900 <= time.year <= 3000:
        raise ValueError("the year must lie between 1900 and 3000")
    return time.replace(tzinfo=time.tzinfo or UTC)


# `Time` and `StoredSeverity` also take the numbers that the store holds.
Time = Annotated[datetime, BeforeValidator(lambda it: from_millis(it) if type(it) is int else it)]
StoredSeverity = Annotated[
    Severity, BeforeValidator(lambda it: SEVERITIES[it] if type(it) is int else it)
]
GivenTime = Annotated[datetime, AfterValidator(_plausible)]
Name = Annotated[str, StringConstraints(max_length=300)]
Remark = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000)]


class Answer(BaseModel):
    """An answer. It can be read from a row of the store."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Given(BaseModel):
    """A request, in which an unknown name is an error."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Problem(Answer):
    detail: str


class LoggedEvent(Answer):
    time: Time
    monitor: str
    asset: str
    event: str
    reason: str
    model_version: int | None


class Action(Answer):
    """A line of the audit trail."""

    number: int
    time: Time
    user: str
    action: str
    monitor: str | None
    asset: str | None
    incident: str | None
    detail: str
    comment: str


class LoggedAction(Action):
    kind: str | None
    """Of the item."""
    about: str | None
    """The item's summary, since paper has no links."""
