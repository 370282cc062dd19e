"""Run sessions until told to stop, and recover from outages of Kafka and of the store."""

import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

import structlog
from confluent_kafka import KafkaException

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.kafka import properties
from furnacewatch.connectors.kafka.cluster import Cluster
from furnacewatch.connectors.store.database import (
    OUTAGES,
    Store,
    StoreInUseError,
    describe,
    plain_errors,
)
from furnacewatch.connectors.store.migrate import one_at_a_time, prepare
from furnacewatch.connectors.store.shards import FencedError
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.live.reloading import Reload, Reloader
from furnacewatch.daemon.live.resharding import reshard
from furnacewatch.daemon.live.senders import senders
from furnacewatch.daemon.live.session import Session
from furnacewatch.daemon.live.status import Status
from furnacewatch.daemon.live.subscription import TopicChangedError

# The console's. It gives a function that hands it a reloaded config.
Server = Callable[[Config, Store, Status], AbstractContextManager[Callable[[Config], None]]]
_LONGEST_WAIT = 10.0
log = structlog.get_logger()


def run(
    config: Config,
    serve: Server,
    stop: threading.Event,
    on_listening: Callable[[], None] = lambda: None,
    reloader: Reloader | None = None,
) -> None:
    config.require_streams()
    properties.check(config.kafka_properties())
    status = Status(config.stall_timeout.total_seconds(), reloader=reloader)
    with ExitStack() as cleanup:
        store = Store(config.store.get_secret_value())
        cleanup.callback(store.close)
        _open_store(config, store)
        cluster = Cluster(config.kafka_properties(), config.inputs(), config.outputs())
        cluster.start()
        cleanup.callback(cluster.stop)
        sending = cleanup.enter_context(ExitStack())
        sending.enter_context(senders(config, store, cluster, status))
        reconfigure = cleanup.enter_context(serve(config, store, status))
        on_listening()
        wait = 0.5
        while not stop.is_set():
            began = time.monotonic()
            ending = _run_session(config, store, cluster, status, stop)
            if isinstance(ending, Reload) and reloader:
                config = ending.config
                sending.close()
                sending.enter_context(senders(config, store, cluster, status))
                status.sensors.clear()  # they are in the old order of channels
                reconfigure(config)
                reloader.taken(ending)
            elif isinstance(ending, str):
                status.recoveries += 1
                status.outage = ending
                status.set_problems(list(cluster.problems.values()))
                status.beat()
                wait = 0.5 if time.monotonic() - began > 60 else min(2 * wait, _LONGEST_WAIT)
                stop.wait(wait)
    log.info("stopped")


def _run_session(
    config: Config, store: Store, cluster: Cluster, status: Status, stop: threading.Event
) -> str | Reload | None:
    """Returns the outage or the reload that ended the session, or None after a clean stop."""
    try:
        with ExitStack() as cleanup:
            cleanup.enter_context(store.daemon_lock(shared=config.scale_out))
            if config.scale_out:
                cleanup.callback(status.assets.clear)  # they will have other owners
            return Session(config, store, cluster, status, cleanup).run(stop)
    except OUTAGES as error:
        return f"store {store.name}: {describe(error)}"
    except KafkaException as error:
        return f"Kafka: {error.args[0].str()}"
    except (FencedError, StoreInUseError, TopicChangedError) as error:
        return str(error)


def _open_store(config: Config, store: Store) -> None:
    if config.scale_out and store.is_sqlite:
        raise InputError("scale_out: workers share their state, so store must be postgresql://...")
    with plain_errors(store), store.daemon_lock(shared=config.scale_out):
        prepare(store)
        with store.write() as connection:
            one_at_a_time(connection)
            reshard(connection, config)
