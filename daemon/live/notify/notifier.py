"""Send one receiver's notifications. Each is settled only once the receiver has taken it."""

import time
from collections.abc import Callable, Sequence

import structlog

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.store import notifications
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.queue import FLOOD_MS, Row
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.config.notify import Receiver
from furnacewatch.daemon.live.notify import policy
from furnacewatch.daemon.live.notify.services import SEND_SECONDS, SendError
from furnacewatch.daemon.live.notify.wording import Notification, compose
from furnacewatch.daemon.live.status import Status

_POLL_SECONDS = 0.25
_LONGEST_RECHECK_MS, _LONGEST_RETRY_SECONDS = 30_000, 120
log = structlog.get_logger()


class Notifier:
    def __init__(
        self,
        receiver: Receiver,
        send: Callable[[Notification], None],
        config: Config,
        store: Store,
        status: Status,
    ) -> None:
        self._receiver, self._name, self._send = receiver, receiver.name, send
        self._config, self._store, self._status = config, store, status
        # By item: when it first failed, and when to try again. One refused message blocks no other.
        self._failed: dict[str, tuple[float, float]] = {}

    def work(self) -> float:
        """Send at most one message. Returns the seconds until it should be called again."""
        with self._store.read() as connection:
            if not notifications.any_due(connection, self._name, wall_millis()):
                self._failed.clear()
                return _POLL_SECONDS
        with self._store.turn(f"receiver {self._name}", SEND_SECONDS + 15) as ours:
            if ours and (items := self._choose()):
                self._deliver(items)
                return 0
        return _POLL_SECONDS

    def _choose(self) -> list[Row]:
        now = wall_millis()
        with self._store.read() as connection:
            due = notifications.due(connection, self._name, now)
            sent = notifications.sent_since(connection, self._name, now - FLOOD_MS)
        items = sorted(
            self._sift(due, now), key=lambda it: (self._retry_at(it), -it.severity, it.due)
        )
        if not items or self._retry_at(items[0]) > time.monotonic():
            return []
        return policy.next_message(items, sent, now, self._config)

    def _sift(self, due: Sequence[Row], now: int) -> list[Row]:
        """Settle or put off the rows that are ruled out, and return the others."""
        rulings = [(it, policy.ruled_out(it, self._receiver, self._config)) for it in due]
        settled = [(it, ruling.reason) for it, ruling in rulings if ruling and ruling.for_good]
        later = [
            (it, {"due": now + min(max((now - it.queued) // 4, 1000), _LONGEST_RECHECK_MS)})
            for it, ruling in rulings
            if ruling and not ruling.for_good
        ]
        if later:
            with self._store.write() as connection:
                notifications.update(connection, self._name, later)
        if settled:
            self._settle(settled)
        return [it for it, ruling in rulings if not ruling]

    def _deliver(self, items: list[Row]) -> None:
        distinct = list({it.id: it for it in sorted(items, key=lambda it: it.raised)}.values())
        try:
            self._send(compose(distinct, self._receiver, self._config.http))
        except SendError as error:
            if not self._failed:
                log.error("notification failed", receiver=self._name, cause=str(error))
            self._status.failed_sends[self._name] += 1
            now = time.monotonic()
            for item in distinct:
                first, _ = self._failed.get(item.id, (now, now))
                wait = min(max((now - first) / 4, 1), _LONGEST_RETRY_SECONDS)
                self._failed[item.id] = (first, now + wait)
        else:
            self._settle([(it, notifications.SENT) for it in items])
            log.info("notified", receiver=self._name, items=len(distinct))

    def _settle(self, results: Sequence[tuple[Row, str]]) -> None:
        now = wall_millis()
        with self._store.write() as connection:
            changes = ((it, {"settled": now, "result": result}) for it, result in results)
            notifications.update(connection, self._name, changes)
        self._status.notified.update((self._name, result) for _, result in results)
        for item, _ in results:
            self._failed.pop(item.id, None)

    def _retry_at(self, item: Row) -> float:
        return self._failed.get(item.id, (0, 0))[1]
