"""The shard that judges rows: it owns assets, and sends their verdicts."""

import time

import sqlalchemy as sa
import structlog

from furnacewatch.connectors.batch import Batch, Records, Reject
from furnacewatch.connectors.formats.decoder import make_decoder, without
from furnacewatch.connectors.packing import DamagedStateError
from furnacewatch.connectors.store import ownership
from furnacewatch.connectors.store.shards import WHOLE_TOPIC
from furnacewatch.daemon.engine.pipeline import Pipeline
from furnacewatch.daemon.engine.verdicts import Verdicts
from furnacewatch.daemon.live import snapshots
from furnacewatch.daemon.live.admission import SPLIT_ASSET, Admission
from furnacewatch.daemon.live.arrivals import Arrivals
from furnacewatch.daemon.live.backlog import Backlog
from furnacewatch.daemon.live.crowding import dispensable
from furnacewatch.daemon.live.generation import Generations
from furnacewatch.daemon.live.inbox_reader import InboxReader
from furnacewatch.daemon.live.output import send_verdicts
from furnacewatch.daemon.live.parking import Parking
from furnacewatch.daemon.live.progress import Progress
from furnacewatch.daemon.live.publisher import Publisher
from furnacewatch.daemon.live.runtime import Runtime
from furnacewatch.daemon.live.shard import Shard
from furnacewatch.daemon.live.silence import SilenceWatch

# For fits in the main loop: between two polls, and before a shard is stored for the last time.
_FIT_SECONDS, _LAST_FIT_SECONDS = 0.003, 5.0
_HELD_VALUES = 16_000_000  # of rows that wait for such fits; more pause their partitions


class AssetShard(Shard):
    def __init__(self, runtime: Runtime, role: str, number: int, topic: str) -> None:
        settings = runtime.settings
        decoder = make_decoder(settings.format, settings.layout())
        super().__init__(runtime, role, number, topic, decoder)
        self.pipeline = Pipeline(runtime.name, settings, runtime.fitter, self._on_fault)
        self.changes = self.pipeline.changes
        self._publisher = Publisher(runtime, self.ledger)
        self._generations = Generations(self, self.pipeline)
        self._backlog = Backlog()
        self._parking = Parking(self, self.pipeline)
        self._silence = SilenceWatch(self.pipeline)
        self._addressed: set[str] = set()  # the assets to attend to after the next commit
        self._heard: dict[str, float] = {}  # when each asset last had a row
        self._full = False  # no room could be made, so the next try waits for a commit

    def load(self) -> None:
        super().load()
        with self.runtime.store.write() as connection:
            self.record.fence(connection)
            self._inbox = InboxReader(self.pipeline, connection)
            self._inbox.deliver_earlier(connection, self.pipeline.assets.values())
            self._parking.load(connection)
            self._arrivals = Arrivals(self, self.pipeline, self._inbox, self._parking)
            self._arrivals.recall_residents(connection)
        self._admission = Admission(self.pipeline, self._arrivals, self._refuse)
        self._publisher.speak_for(self._parking.stored)
        self._addressed = set(self.pipeline.assets)
        self.committed()
        self._park()

    def restore(self, connection: sa.Connection, generation: int, checkpoint: Progress) -> None:
        assets = {}
        for _, stored in self.record.snapshots(connection, generation):
            asset = snapshots.restore(self.pipeline, stored)
            assets[asset.name] = asset
            self.runtime.status.beat()
        if not assets.keys() >= set(checkpoint.assets):
            raise DamagedStateError("a snapshot is missing")
        self.pipeline.assets = assets

    def feed(self, records: Records) -> None:
        if self.runtime.settings.dead_letter and not self.decoder.assembles:
            self._backlog.keep_payloads(records)
        super().feed(records)
        if not self._backlog:
            self._backlog.clear()
        known, limit = self.decoder.crowding()
        if known > limit and not self._full:
            self._make_room(limit)

    def take(self, batch: Batch) -> None:
        self._backlog.add(batch)
        full = self._backlog.is_full(len(self.pipeline.assets))
        if full or self._generations.is_due() or self._parking.is_crowd(batch):
            self.flush()

    def flush(self) -> None:
        if not self._backlog:
            return
        pipeline = self.pipeline
        for part in self._parking.parts(pipeline.group(self._backlog.joined())):
            known = len(pipeline.assets)
            if len(batch := self._admission.admit(part)):
                self._tell(pipeline.process(batch))
            if len(pipeline.assets) > known:
                self._park()
        self._backlog.clear()

    def step(self) -> bool:
        self.runtime.fitter.allow(_FIT_SECONDS)
        if self._backlog.is_overdue():
            self.flush()
        return self._release()

    def finish(self) -> None:
        self.runtime.fitter.allow(_LAST_FIT_SECONDS)
        self.flush()
        self._release()

    def settle(self) -> bool:
        self.flush()
        return not self.pipeline.held

    def note_reload(self, user: str, changed: list[str]) -> None:
        for asset in self.pipeline.assets.values():
            if asset.state.rows:
                told = f"by {user}: {', '.join(changed)} changed after row {asset.state.rows:,}"
                asset.watcher.journal.event(asset.now, "reloaded", told)

    def waiting(self) -> set[int]:
        # The other assets of a partition go on while thousands take turns at their first fits.
        room = 0 if self.pipeline.kind.heavy else _HELD_VALUES
        if self.pipeline.held_rows * (len(self.pipeline.channels.names) + 100) <= room:
            return super().waiting()
        if self.decoder.assembles:
            return set(self.progress.offsets)
        held = [batch for batches in self.pipeline.held.values() for batch in batches]
        return {int(batch.partitions[-1]) for batch in held}

    def rewind(self, partition: int) -> None:
        super().rewind(partition)
        self._generations.abandon()
        if not self.decoder.assembles:
            self._parking.rewind(partition)
            for asset in self.pipeline.assets.values():
                snapshots.rewind(asset.state, partition)

    def save(self, connection: sa.Connection, *, final: bool) -> None:
        self._publisher.write(connection, final=final)
        if parked := self._parking.save(connection):
            self._generations.leave_out(parked)
        all_judged = not self.pipeline.held and not self._backlog
        if self.dirty and all_judged and (final or self._generations.is_due()):
            self._let_go(connection)
            self._generations.begin(connection)
        self._generations.go_on(connection, to_the_end=final)
        if not final:
            self._silence.check(connection, self._heard)
            addressed = self._inbox.deliver_new(connection)
            self._arrivals.unpark(connection, addressed)
            self._addressed |= addressed & self.pipeline.assets.keys()

    def end_checkpoint(self, connection: sa.Connection, checkpoint: Progress) -> None:
        super().end_checkpoint(connection, checkpoint)
        self._parking.supersede(connection, checkpoint.assets)

    def committed(self) -> None:
        """Read the inbox items now, so that a silent asset obeys too."""
        self._full = False
        for name in self._addressed:
            asset = self.pipeline.assets[name]
            self.dirty |= bool(asset.inbox_items)
            waited = asset.waits
            if name not in self.pipeline.held:
                asset.catch_up()
            if not (waited and asset.waits and name in self._heard):
                self._publisher.touch(asset)
        # An asset that waits for a fit is tried again after the next commit.
        self._addressed = {name for name in self._addressed if self.pipeline.assets[name].waits}

    def close(self) -> None:
        for name in [*self.pipeline.assets, *self._parking.stored, *self._parking.unstored]:
            self._publisher.withdraw(name)

    def _release(self) -> bool:
        released = False
        for verdicts in self.pipeline.release() if self.pipeline.held else ():
            self._tell(verdicts)
            released = True
        return released

    def _park(self) -> None:
        for asset in self._parking.park():
            self._publisher.let_go(asset)
            self._addressed.discard(asset.name)
        self.runtime.status.beat()

    def _tell(self, verdicts: Verdicts) -> None:
        now = time.monotonic()
        for name, _, _ in self.pipeline.spans(verdicts.batch):
            asset, self._heard[name] = self.pipeline.assets[name], now
            self._publisher.touch(asset)
            if asset.waits:
                self._addressed.add(asset.name)
        send_verdicts(self.runtime, verdicts)

    def _on_fault(self, asset: str, error: Exception) -> None:
        name, status = self.runtime.name, self.runtime.status
        status.anomalies[name, "monitor_fault"] += 1
        problem = f"monitor {name} failed on {asset}: {type(error).__name__}: {error}"
        if status.complain(f"{name}: fault", problem):
            structlog.get_logger().error("monitor fault", exc_info=error)

    def _refuse(self, name: str, rows: Batch) -> None:
        advice = (
            f"rows of {name} arrive on more than one partition of {self.progress.topic}, so they "
            "have no order: give each record its asset's name as the Kafka key"
        )
        self.runtime.status.complain(f"{self.runtime.name}: {SPLIT_ASSET}", advice)
        payloads = self._backlog.payloads(rows)
        places = zip(rows.partitions.tolist(), rows.positions.tolist(), strict=True)
        rejects = [Reject(*at, SPLIT_ASSET, advice, payloads.get(at)) for at in places]
        self.rejections.add(self.progress, rejects)

    def _let_go(self, connection: sa.Connection) -> None:
        """Forget the assets that added partitions have moved to another shard."""
        if self.number == WHOLE_TOPIC:
            return
        residents = ownership.residents(connection, self.runtime.name, self.number)
        self._drop((self.pipeline.assets.keys() | self._parking.stored) - residents)

    def _make_room(self, limit: int) -> None:
        """Forget retired assets and stray names, before the decoder has to refuse a new one."""
        self.flush()
        pipeline, idle = self.pipeline, self.decoder.idle_assets()
        names = idle.intersection(dispensable(pipeline, self._parking, limit, self._heard))
        if names:
            with self.runtime.store.write() as connection:
                self.record.fence(connection)
                alarming = ownership.with_open_incidents(connection, pipeline.name)
                self._parking.unpark(connection, names & (alarming | self._parking.unstored.keys()))
                leaving = [pipeline.assets[name] for name in pipeline.assets.keys() & names]
                learned = {it.name for it in leaving if it.state.lifecycle.latest_version}
                ownership.evict(connection, pipeline.name, learned)
                ownership.erase(connection, pipeline.name, names - learned)
                self.record.unpark(connection, names)
            for asset in leaving:
                for key in list(asset.watcher.journal.open):
                    asset.watcher.journal.close(key, asset.now)
            self._drop(names)
            self.runtime.status.forgotten[pipeline.name] += len(names)
            structlog.get_logger().warning(
                "too many assets", monitor=pipeline.name, forgotten=len(names), such_as=min(names)
            )
        if gone := {it for it in idle - pipeline.assets.keys() if it not in self._parking}:
            self.decoder = without(self.decoder, self.runtime.settings.format, gone)
            self.decoder.assign(self.partitions)
        self._full = self.decoder.crowding()[0] > limit

    def _drop(self, names: set[str]) -> None:
        self._generations.leave_out(names)
        for name in names:
            self.pipeline.assets.pop(name, None)
            self._parking.stored.discard(name)
            self._publisher.withdraw(name)
            self._heard.pop(name, None)
            self._addressed.discard(name)
