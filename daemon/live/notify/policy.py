"""Whether a queued notification is sent, and when. The rows are those of `notifications.due`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from furnacewatch.connectors.durations import MINUTE_MS, millis
from furnacewatch.connectors.store.queue import FLOOD_ITEMS, Row
from furnacewatch.daemon.alarms.instruments import SILENCE
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.config.notify import Receiver

Reason = Literal["rerouted", "resolved", "acknowledged", "shelved", "old"]
# A burst is over when a commit has passed and added nothing. Its first item waits no longer.
_SLACK_MS, _LONGEST_GATHERING_MS = 400, 2500
_FLOOD_PAUSE_MS = MINUTE_MS


class RuledOut(NamedTuple):
    reason: Reason
    for_good: bool = True  # or else it is looked at again later


def ruled_out(item: Row, receiver: Receiver, config: Config) -> RuledOut | None:
    """Every reason for which an item pages nobody is here."""
    if item.monitor not in config.monitors or not receiver.wants(
        item.monitor, item.asset, item.queue, item.queued_severity
    ):
        return RuledOut("rerouted")
    if item.status == "resolved":
        return RuledOut("resolved")
    if (
        item.acknowledged_severity is not None
        and item.acknowledged_severity >= item.queued_severity
    ):
        return RuledOut("acknowledged")
    if item.status == "shelved":
        return RuledOut("shelved", for_good=False)
    # Its age is taken when it was queued, so a receiver's outage makes no item old.
    recent = millis(config.stale_after(item.monitor))
    if _last_seen(item) + (item.behind or 0) < item.queued - recent:
        # It is news after all if it outlasts the backlog, or if the sender's clock proves slow.
        passed = item.end is not None and (item.last_time or 0) > item.end + recent
        return RuledOut("old", for_good=passed)
    return None


def next_message(items: Sequence[Row], sent: Sequence[Row], now: int, config: Config) -> list[Row]:
    """The rows that go out now: one item's, or a flood's. `sent` is of the last ten minutes."""
    if len(sent) > FLOOD_ITEMS and now - max(it.settled for it in sent) < _FLOOD_PAUSE_MS:
        # More of the same waits for the next summary. Another asset or a higher severity does not.
        told = {(it.monitor, it.asset, level) for it in sent for level in range(it.severity + 1)}
        if all((it.monitor, it.asset, it.queued_severity) in told for it in items):
            return []
    dues = [it.due for it in items]
    quiet = millis(config.commit_interval) + _SLACK_MS
    if now - max(dues) < quiet and now - min(dues) < _LONGEST_GATHERING_MS:
        return []
    ids = {it.id for it in items}
    if len(ids) > 1 and max(len(ids), len(sent)) > FLOOD_ITEMS:
        return list(items)
    return [it for it in items if it.id == items[0].id]


def _last_seen(item: Row) -> int:
    """The latest of the plant's times at which the condition is known to have held."""
    if item.end is not None:
        return int(item.end)
    if item.key == SILENCE:
        return int(item.queued)  # the wall clock found it, and the asset's last row is always old
    return int(max(item.start, item.last_time or 0))
