"""The `notify:` block of the config: who is told of which items."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from furnacewatch.connectors.durations import Duration
from furnacewatch.connectors.items import SEVERITIES, Queue, Severity
from furnacewatch.daemon.config.section import Section

Word = TypeVar("Word")
Words = Annotated[
    list[Word],
    BeforeValidator(
        lambda given: [given] if isinstance(given, str) else given,
        json_schema_input_type=str | list[str],
    ),
]


class Receiver(Section):
    url: SecretStr
    """An Apprise URL, such as `json://HOST/PATH`. See [notifications](notifications.md)."""
    name: str = Field("", pattern=r"^[\w.-]{1,64}$")
    """Names the receiver in logs and metrics. Unset: the URL's scheme, as `json` or `json-2`."""
    severity: Severity = "low"
    """Only items of this severity and above."""
    queue: Words[Queue] = Field([])
    """Only items of this queue: `process` or `instrument`."""
    monitor: Words[str] = Field([])
    """Only items of this monitor, or of a list of them."""
    asset: Words[str] = Field([])
    """Only items of this asset, or of a list of them."""
    unacknowledged_for: Duration = Field(timedelta(), le=timedelta(days=7))
    """With `15m`, this receiver gets only items that are unacknowledged after 15 minutes."""

    def wants(self, monitor: str, asset: str, queue: str, severity: int) -> bool:
        filters = ((monitor, self.monitor), (asset, self.asset), (queue, self.queue))
        routed = all(value in wanted for value, wanted in filters if wanted)
        return routed and severity >= SEVERITIES.index(self.severity)


def _named(receivers: list[Receiver]) -> list[Receiver]:
    """What waits is stored under the name, so it outlasts the mending of a wrong password."""
    named, schemes = [], Counter[str]()
    for receiver in receivers:
        scheme, separator, _ = receiver.url.get_secret_value().partition("://")
        if not separator or not scheme.isalnum():
            raise ValueError("each url starts with its service, such as mailto:// or json://")
        schemes[scheme] += not receiver.name
        usual = scheme if schemes[scheme] == 1 else f"{scheme}-{schemes[scheme]}"
        named.append(receiver.model_copy(update={"name": receiver.name or usual}))
    for name, uses in Counter(it.name for it in named).items():
        if uses > 1:
            raise ValueError(f"two receivers have the name {name}")
    return named


Receivers = Annotated[list[Receiver], Field(max_length=50), AfterValidator(_named)]
