"""What the main loop publishes for other threads: health, and each asset's figures."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from furnacewatch.connectors.kafka.cluster import CONNECTING
from furnacewatch.connectors.kafka.writer import Writer
from furnacewatch.daemon.engine.asset import Asset
from furnacewatch.daemon.engine.watcher import WARMING_UP, Gauge, Measures
from furnacewatch.daemon.live.reloading import Reloader
from furnacewatch.daemon.live.sensors import SensorValues
from furnacewatch.models.stamps import NEVER

_COMPLAINT_SECONDS = 300
log = structlog.get_logger()


class AssetStatus(NamedTuple):
    records: int
    outliers: int
    late: int
    retrains: int
    failed_fits: int
    state: int
    score: float | None
    last_time: int | None
    model_version: int | None
    drifting: bool
    measures: Measures
    gauges: list[Gauge]

    @classmethod
    def of(cls, asset: Asset) -> "AssetStatus":
        gauges: list[Gauge] = []
        with asset.barrier:
            gauges += asset.watcher.gauges()
        state, lifecycle = asset.state, asset.state.lifecycle
        now, patience = asset.now, asset.watcher.settings.drift.patience
        return cls(
            asset.records,
            asset.outliers,
            asset.late,
            asset.lifecycle.retrains,
            asset.lifecycle.failed_fits,
            state.state,
            None if math.isnan(state.score) else state.score,
            None if now == NEVER else now,
            lifecycle.version,
            max(lifecycle.drift.streaks.values(), default=0) >= patience,
            lifecycle.measures,
            gauges,
        )


UNHEARD = AssetStatus(0, 0, 0, 0, 0, WARMING_UP, None, None, None, False, {}, [])


@dataclass(slots=True)
class Status:
    """Readers copy a dict before they go through it. Its values are never changed in place."""

    stall_seconds: float
    heartbeat: float = field(default_factory=time.monotonic)
    problems: list[str] = field(default_factory=lambda: ["starting"])
    assets: dict[tuple[str, str], AssetStatus] = field(default_factory=dict)  # monitor, asset
    sensors: dict[tuple[str, str], SensorValues] = field(default_factory=dict)  # monitor, asset
    lag: dict[tuple[str, str], int] = field(default_factory=dict)  # monitor, topic
    partitions: dict[tuple[str, str], int] = field(default_factory=dict)  # monitor, topic
    rejected: Counter[tuple[str, str]] = field(default_factory=Counter)  # monitor, reason
    anomalies: Counter[tuple[str, str]] = field(default_factory=Counter)  # monitor, anomaly
    skipped: Counter[str] = field(default_factory=Counter)  # by monitor: expired unread
    forgotten: Counter[str] = field(default_factory=Counter)  # assets, by monitor
    unsent: dict[str, int] = field(default_factory=dict)  # by topic: records in the outboxes
    unsent_bytes: dict[str, int] = field(default_factory=dict)  # by topic
    dropped: Counter[str] = field(default_factory=Counter)  # by topic
    refusals: dict[str, str] = field(default_factory=dict)  # by topic: why it takes no records
    notified: Counter[tuple[str, str]] = field(default_factory=Counter)  # receiver, result
    failed_sends: Counter[str] = field(default_factory=Counter)  # by receiver
    recoveries: int = 0
    reloader: Reloader | None = None  # if the config came from a file
    outage: str | None = None  # what ended the last session, until the next has proved itself
    _complaints: dict[str, tuple[str, float]] = field(default_factory=dict)

    def complain(self, subject: str, problem: str) -> bool:
        """Show, for a while, a problem whose end cannot be seen. True if it is news."""
        standing, until = self._complaints.get(subject, (problem, 0))
        now = time.monotonic()
        self._complaints[subject] = (standing if now < until else problem, now + _COMPLAINT_SECONDS)
        return now >= until

    def give_up(self, writer: Writer) -> None:
        """Count and show the dead letters that a topic can never take."""
        if causes := writer.given_up:
            self.dropped[writer.topic] += len(causes)
            self.complain("dead letter", f"topic {writer.topic} refuses a dead letter: {causes[0]}")
            causes.clear()

    def set_problems(self, problems: list[str]) -> None:
        """Each problem is logged once, when it appears."""
        now = time.monotonic()
        problems = [*filter(None, [self.outage]), *problems, *self.refusals.copy().values()]
        problems += [text for text, until in self._complaints.copy().values() if now < until]
        for problem in set(problems) - {*self.problems, CONNECTING}:
            log.error(problem)
        if self.problems and not problems:
            log.info("ready")
        self.problems = problems

    def beat(self) -> None:
        self.heartbeat = time.monotonic()

    def stalled(self) -> str | None:
        """Why `/healthz` fails, if it does."""
        silent = time.monotonic() - self.heartbeat
        return f"the main loop has hung for {silent:.0f} s" if silent > self.stall_seconds else None

    def not_ready(self) -> list[str]:
        """Why `/readyz` fails. Empty when all is well."""
        return [stall] if (stall := self.stalled()) else self.problems
