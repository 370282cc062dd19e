"""The words of a notification: what, where, how far off, since when, and a link."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from furnacewatch.connectors.durations import MINUTE_MS, millis
from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.connectors.store.queue import Row
from furnacewatch.daemon.config.http import Http
from furnacewatch.daemon.config.notify import Receiver

# With these a message stays within what Teams, the strictest of the chat services, takes.
_NAME_LENGTH, _SUMMARY_LENGTH, _LINE_LENGTH = 60, 400, 120
_NAMED, _LISTED = 5, 3
# Some services read markup in plain text, and Apprise escapes no title. So what would start a tag,
# an entity, a link, a mention, emphasis or a mail header's encoded word becomes its wide twin.
_MARKUP = re.compile(r"<(?![\s\d=-])|&(?=#?\w+;)|(?<=\])\(|[@`]|\*(?=\S)|(?<!\w)[_~](?=\S)|=(?=\?)")
_TO_WIDE = 0xFEE0


class Notification(NamedTuple):
    title: str
    body: str
    severity: str


def compose(items: Sequence[Row], receiver: Receiver, http: Http) -> Notification:
    ranked = sorted(items, key=lambda it: (-it.severity, -it.peak_score, it.start))
    title, lines = _one(ranked[0], http) if len(ranked) == 1 else _flood(ranked, http)
    if minutes := millis(receiver.unacknowledged_for) / MINUTE_MS:
        title = f"Unacknowledged for {round(minutes, 1):g} min: {title}"
    return Notification(title, "\n".join(filter(None, lines)), SEVERITIES[ranked[0].severity])


def trial(http: Http) -> Notification:
    body = f"This is a test from furnacewatch check. Items will link to {http.link('/queue')}"
    return Notification("Test: nothing is wrong", body, "low")


def inert(text: str, length: int) -> str:
    """Text from records or users as one short line that no service takes for markup."""
    line = " ".join("".join(it if it.isprintable() else " " for it in text[: 4 * length]).split())
    line = line if len(line) <= length else line[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return _MARKUP.sub(lambda found: chr(ord(found[0]) + _TO_WIDE), line)


def _one(item: Row, http: Http) -> tuple[str, list[str]]:
    severity = SEVERITIES[item.severity]
    opening = f"Now {severity}" if item.raised else severity.capitalize()
    channels = [inert(name, _NAME_LENGTH) for name in item.channels.split(";") if name]
    ended = "" if item.end is None else f", ended {_clock(item.end, http)}"
    return f"{opening}: {_what(item)}", [
        inert(item.summary, _SUMMARY_LENGTH),
        f"Where: {_asset(item)}, monitor {item.monitor}, {item.queue} queue",
        f"Channels: {_some(channels)}" if channels else "",
        f"Since: {_clock(item.start, http)}{ended}",
        http.link(f"/queue/{item.id}"),
    ]


def _flood(ranked: Sequence[Row], http: Http) -> tuple[str, list[str]]:
    severities = Counter(SEVERITIES[it.severity] for it in ranked)
    assets = [f"{name} ({count})" for name, count in Counter(map(_asset, ranked)).most_common()]
    counts = ", ".join(f"{count} {severity}" for severity, count in severities.items())
    return f"Flood of {len(ranked):,} items: {counts}", [
        f"Where: {_some(assets)}",
        f"Since: {_clock(min(it.start for it in ranked), http)}",
        "The most severe:",
        *(f"{_what(it)}: {inert(it.summary, _LINE_LENGTH)}" for it in ranked[:_LISTED]),
        http.link("/queue"),
    ]


def _what(item: Row) -> str:
    return f"{inert(item.kind.replace('_', ' '), _NAME_LENGTH)} on {_asset(item)}"


def _asset(item: Row) -> str:
    return inert(item.asset, _NAME_LENGTH)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def _clock(time: int, http: Http) -> str:
    return (
        f"{datetime.fromtimestamp(time / 1000, http.timezone):%Y-%m-%d %H:%M} {http.timezone.key}"
    )
