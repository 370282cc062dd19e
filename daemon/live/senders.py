"""The threads that empty the outboxes: one for each receiver and topic, so none delays another."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import structlog

from furnacewatch.connectors.durations import DAY_MS, wall_millis
from furnacewatch.connectors.kafka.cluster import Cluster
from furnacewatch.connectors.store import item_changes, notifications, unsent
from furnacewatch.connectors.store.database import OUTAGES, Store
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.live.forwarder import Forwarder
from furnacewatch.daemon.live.notify.notifier import Notifier
from furnacewatch.daemon.live.notify.services import connect
from furnacewatch.daemon.live.status import Status

Job = Callable[[], float]  # returns the seconds until it should be called again
_RETRY_SECONDS, _TIDY_SECONDS, _STOP_SECONDS = 2, 600, 5
_NOTIFICATION_DAYS = 30


@contextmanager
def senders(config: Config, store: Store, cluster: Cluster, status: Status) -> Iterator[None]:
    jobs: dict[str, Job] = {"tidying": partial(_tidy, config, store)}
    for topic in config.outputs():
        jobs[f"topic {topic}"] = Forwarder(topic, config, store, cluster, status).work
    for receiver in config.notify:
        notifier = Notifier(receiver, connect(receiver), config, store, status)
        jobs[f"receiver {receiver.name}"] = notifier.work
    stop = threading.Event()
    threads = [
        threading.Thread(target=_repeat, args=(name, job, stop, status), name=name, daemon=True)
        for name, job in jobs.items()
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + _STOP_SECONDS  # what is left is sent after the next start
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))


def _repeat(name: str, job: Job, stop: threading.Event, status: Status) -> None:
    wait = 0.0
    while not stop.wait(wait):
        wait = _RETRY_SECONDS
        try:
            wait = job()
        except OUTAGES:
            pass  # the main loop reports an outage of the store
        except Exception as error:
            if status.complain(name, f"{name}: sending failed with {type(error).__name__}"):
                structlog.get_logger().error("sender fault", exc_info=error)


def _tidy(config: Config, store: Store) -> float:
    """Drop what has nowhere to go under this config, and old notifications."""
    with store.write() as connection:
        item_changes.drop_others(connection, config.incident_topics().keys())
        unsent.drop_others(connection, config.record_outputs())
        notifications.drop(connection, wall_millis() - _NOTIFICATION_DAYS * DAY_MS)
    return _TIDY_SECONDS
