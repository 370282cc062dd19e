"""The main loop and the commit. After any failure the whole session is dropped and loaded again."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import structlog

from furnacewatch.connectors.kafka.cluster import Cluster
from furnacewatch.connectors.kafka.properties import DEFAULT_GROUP
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.rejects import RejectTally
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.engine.fits import PacedFitter, SubprocessFitter
from furnacewatch.daemon.engine.watcher import watcher_type
from furnacewatch.daemon.live.announcing import announcing
from furnacewatch.daemon.live.output_topics import OutputTopics
from furnacewatch.daemon.live.progress import LABELS, ROWS
from furnacewatch.daemon.live.reloading import Reload
from furnacewatch.daemon.live.runtime import Runtime
from furnacewatch.daemon.live.shard import Shard
from furnacewatch.daemon.live.status import Status
from furnacewatch.daemon.live.subscription import Subscription, TopicChangedError

_SHORTEST_NAP, _LONGEST_NAP = 0.002, 0.015  # seconds; a nap is a tenth of the time without work
_TEND_SECONDS = 0.2
_URGENT_COMMIT_SECONDS = 0.1
_PROOF_SECONDS = 2.0  # an outage is over after this long: the first commits are empty
_REJECT_LOG_SECONDS = 60
log = structlog.get_logger()


class Session:
    def __init__(
        self, config: Config, store: Store, cluster: Cluster, status: Status, cleanup: ExitStack
    ) -> None:
        self._config, self._store, self._cluster, self._status = config, store, cluster, status
        self._outputs = OutputTopics(config, store, cluster, status)
        cleanup.callback(self._outputs.close)
        self._subscriptions: list[Subscription] = []  # each monitor's labels come before its rows
        self._committed_at = self._tended_at = 0.0
        self._rejects_logged: dict[tuple[str, str], float] = {}
        for name, settings in config.monitors.items():
            fitter = SubprocessFitter() if watcher_type(settings.kind).heavy else PacedFitter()
            cleanup.callback(fitter.close)
            writers = self._outputs.writers
            runtime = Runtime(name, settings, config, store, cluster, writers, fitter, status)
            topics = {LABELS: settings.labels and settings.labels.topic, ROWS: settings.topic}
            for role, topic in topics.items():
                if topic:
                    subscription = Subscription(
                        runtime, role, topic, self._kafka(f"{name}.{role}", topic), self.commit
                    )
                    cleanup.callback(subscription.close)
                    self._subscriptions.append(subscription)

    def run(self, stop: threading.Event) -> Reload | None:
        """Ends with every model stored, either for good or for the new config that it returns."""
        for subscription in self._subscriptions:
            subscription.start()
        try:
            reload = self._work_until(stop)
        except TopicChangedError:
            self.commit(final=self._shards())  # the rows since the last snapshot are gone with it
            raise
        for shard in self._shards():
            if reload and (changed := reload.changed[shard.runtime.name]):
                shard.note_reload(reload.user, changed)
        self.commit(final=self._shards())
        return reload

    def _work_until(self, stop: threading.Event) -> Reload | None:
        worked_at = time.monotonic()
        proven_at = worked_at + _PROOF_SECONDS
        while not stop.is_set():
            self._status.beat()
            reload = self._status.reloader and self._status.reloader.pending
            if reload and all(shard.settle() for shard in self._shards()):
                return reload
            now = time.monotonic()
            if now - self._tended_at >= _TEND_SECONDS:
                self._tend()
            worked = self._step()
            if self._commit_is_due(now):
                self.commit()
                for subscription in self._subscriptions:
                    subscription.use_held()
                if now >= proven_at:
                    self._status.outage = None
            if worked:
                worked_at = time.monotonic()
            elif any(it.urgent() for it in self._shards()):
                time.sleep(_LONGEST_NAP)  # what it has read waits for the commit anyway
            else:
                time.sleep(min(max((now - worked_at) / 10, _SHORTEST_NAP), _LONGEST_NAP))
        return None

    def commit(self, final: Sequence[Shard] = ()) -> None:
        """Store all that has happened since the last commit. `final` shards store their models."""
        shards = self._shards()
        for shard in shards:
            if shard in final:
                shard.finish()
            # Rejects are counted up to an offset, so no row before it may be waiting.
            elif shard.rejections.tally.counts:
                shard.flush()
        # 1. Output is either safe in Kafka, or held to be stored with what it led to.
        self._outputs.confirm()
        # 2. One transaction, refused if another worker has taken any of the shards.
        tallies = {
            name: RejectTally(self._config.retention.rejects) for name in self._config.monitors
        }
        with self._store.write() as connection:
            for shard in shards:
                shard.record.fence(connection)
            self._outputs.save(connection)
            for shard in shards:
                with announcing(connection, self._config, shard.runtime.name, shard.changes):
                    shard.ledger.write_changes(connection, shard.changes)
                shard.save(connection, final=shard in final)
                shard.rejections.save(connection, shard.progress)
                tallies[shard.runtime.name].take_from(shard.rejections.tally)
            for name, tally in tallies.items():
                tally.write(connection, name)
        # 3. Only now may assets read the inbox items whose positions were just stored.
        for shard in shards:
            self._log_events(shard)
            shard.changes.clear()
            if shard not in final:
                shard.committed()
        self._count_rejects(tallies)
        # 4. Tell Kafka, for the sake of lag tools.
        for subscription in self._subscriptions:
            subscription.mirror()
        self._committed_at = time.monotonic()

    def _step(self) -> bool:
        worked, labels_behind, labels_unstored = False, None, None
        for subscription in self._subscriptions:
            # When catching up, a monitor's rows wait for the labels that came while it was down.
            # At any time, they wait for the commit that stores the labels read before them.
            own = subscription.runtime
            worked |= subscription.step(
                read=labels_behind is not own, use=labels_unstored is not own
            )
            if subscription.role == LABELS and subscription.is_behind():
                labels_behind = own
            if subscription.role == LABELS and any(it.urgent() for it in subscription.shards):
                labels_unstored = own
        return worked

    def _tend(self) -> None:
        for subscription in self._subscriptions:
            subscription.tend()
        self._outputs.tend()
        problems = [*self._cluster.problems.values(), *(it.problem for it in self._subscriptions)]
        problems += [it.coverage.problem for it in self._subscriptions]
        self._status.set_problems([problem for problem in problems if problem])
        self._tended_at = time.monotonic()

    def _commit_is_due(self, now: float) -> bool:
        waited = now - self._committed_at
        if waited >= self._config.commit_interval.total_seconds():
            return True
        return waited >= _URGENT_COMMIT_SECONDS and any(it.urgent() for it in self._shards())

    def _shards(self) -> list[Shard]:
        return [shard for subscription in self._subscriptions for shard in subscription.shards]

    def _kafka(self, reader: str, topic: str) -> dict[str, str]:
        """Two readers in one group would share the records, so each gets a group of its own."""
        kafka = self._config.kafka_properties()
        if self._config.scale_out and "group.id" not in kafka:  # apart from other deployments
            kafka["group.id"] = f"{DEFAULT_GROUP}.{self._store.identity()}"
        if any(subscription.topic == topic for subscription in self._subscriptions):
            kafka["group.id"] = f"{kafka.get('group.id', DEFAULT_GROUP)}.{reader}"
        return kafka

    def _log_events(self, shard: Shard) -> None:
        for event in shard.changes.events:
            if event.asset:
                place = {"monitor": shard.runtime.name, "asset": event.asset}
                log.info(event.event, **place, reason=event.reason, version=event.model_version)

    def _count_rejects(self, tallies: dict[str, RejectTally]) -> None:
        counts = Counter(
            {(name, why): n for name, it in tallies.items() for why, n in it.counts.items()}
        )
        self._status.rejected.update(counts)
        for monitor, reason in counts:
            if time.monotonic() >= self._rejects_logged.get((monitor, reason), 0):
                self._rejects_logged[monitor, reason] = time.monotonic() + _REJECT_LOG_SECONDS
                total = self._status.rejected[monitor, reason]
                latest = tallies[monitor].samples[reason][-1]["detail"]
                log.warning(
                    "records rejected", monitor=monitor, reason=reason, total=total, latest=latest
                )
