"""The Prometheus metrics. Each scrape is built afresh, so retired label sets disappear."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from itertools import product
from typing import get_args

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.utils import floatToGoString

from furnacewatch.connectors.durations import MINUTE_MS, wall_millis
from furnacewatch.connectors.formats.base import REASONS
from furnacewatch.connectors.items import SEVERITIES, Queue
from furnacewatch.connectors.store import notifications
from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.queue import count_unresolved
from furnacewatch.connectors.store.schema import UNRESOLVED, incidents
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.config.settings import Channel
from furnacewatch.daemon.engine.members import FEW_ROWS
from furnacewatch.daemon.engine.watcher import watcher_type
from furnacewatch.daemon.live.admission import SPLIT_ASSET
from furnacewatch.daemon.live.notify.policy import Reason
from furnacewatch.daemon.live.sensors import within
from furnacewatch.daemon.live.status import AssetStatus, Status

PREFIX = "furnacewatch_"
ANOMALIES = (
    "offset_expired",
    "topic_replaced",
    "topic_truncated",
    "partitions_added",
    "damaged_snapshot",
    "monitor_fault",
)
HELP = {
    "build_info": "Always 1. The `version` label is the release.",
    "console_info": "Always 1. The `console` label is the address that alerts link to.",
    "ready": "1 while /readyz passes.",
    "recoveries_total": "Times that an outage made the daemon load its state again.",
    "consumer_lag_records": "Records in a `topic` that have not been read yet.",
    "partitions_owned": "Partitions of a `topic` that this daemon reads.",
    "rejected_records_total": "Records that gave no row, by `reason`.",
    "stream_anomalies_total": "Faults of a topic, snapshot or monitor, by `anomaly`.",
    "expired_records_total": "Records that Kafka deleted before they were read.",
    "forgotten_assets_total": "Retired assets and stray names that had to make room for others.",
    "records_total": "Rows judged.",
    "outliers_total": "Rows with a score above 1.",
    "late_records_total": "Rows that were not learned, since their stamp was late or leapt ahead.",
    "retrains_total": "Newly fitted models that took over.",
    "failed_fits_total": "Fits that timed out, crashed or gave no model.",
    "state": "The last row's state: 0 warming up, 1 monitoring, 2 stopped, 3 no data.",
    "score": "The last row's score. Above 1, the row is an outlier.",
    "model_version": "The version of the model that serves.",
    "drifting": "1 while a quality measure has been past its limit long enough to retrain.",
    "last_record_timestamp_seconds": "The time stamped on the asset's latest row.",
    "sensor_reading": "A `channel`'s latest reading. `level` and `angle` say where it is.",
    "sensor_deviation": "A reading minus its expected value, divided by its usual scatter.",
    "sensors_left_out": "Sensors that have no series, because `exported_sensors` is reached.",
    "item_start_timestamp_seconds": "When each of the 200 newest unresolved items began.",
    "inspections_open": "Items that are neither resolved nor shelved, by `queue` and `severity`.",
    "inspections_unacknowledged": "Open items that nobody has acknowledged.",
    "notifications_total": "Items for a `receiver`, by `result`: sent, or the reason why not.",
    "notification_failures_total": "Messages that a `receiver` did not take. They are tried again.",
    "notifications_overdue": "Items that a `receiver` should have had two minutes ago.",
    "output_waiting_records": "Records that wait in the store for their `topic` to take them.",
    "output_dropped_records_total": "Verdicts and dead letters that never reach their `topic`.",
}
_QUEUES: list[tuple[str, int]] = list(product(get_args(Queue), range(len(SEVERITIES))))
_RESULTS = (notifications.SENT, *get_args(Reason))
_NEWEST_ITEMS = sa.select(incidents).where(UNRESOLVED).order_by(incidents.c.start.desc()).limit(200)
_OVERDUE_MS = 2 * MINUTE_MS
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_SHOWN_STRAYS = 200
_Pairs = tuple[tuple[str, str], ...]
_Assets = Mapping[tuple[str, str], AssetStatus]  # by monitor and name
Sample = tuple[str, float | None, str]  # the name, the value, and the labels as they are written


class Exporter:
    def __init__(self, config: Config, store: Store, status: Status) -> None:
        self._store, self._status = store, status
        self._receivers, self._outputs = [it.name for it in config.notify], config.outputs()
        self._console, self._most_sensors = config.http.link(""), config.exported_sensors
        self._channels = {
            monitor: tuple(_channel_labels(*it) for it in settings.channels.items())
            for monitor, settings in config.monitors.items()
        }
        self._kinds = {name: watcher_type(it.kind) for name, it in config.monitors.items()}
        of_kinds = {name: text for it in self._kinds.values() for name, text in it.metrics.items()}
        self._help, self._version = of_kinds | HELP, version("furnacewatch")
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)

    def scrape(self) -> bytes:
        """Prometheus's text format. The library would escape an asset's labels for each series."""
        families: dict[str, list[str]] = defaultdict(list)
        for name, value, labels in self._samples():
            if value is not None:
                number = floatToGoString(value)  # type: ignore[no-untyped-call]
                families[name].append(f"{PREFIX}{name}{labels} {number}\n")
        text = "".join(self._heading(name) + "".join(lines) for name, lines in families.items())
        return generate_latest(self._process) + text.encode()

    def _heading(self, name: str) -> str:
        metric_type = "counter" if name.endswith("_total") else "gauge"
        return f"# HELP {PREFIX}{name} {self._help[name]}\n# TYPE {PREFIX}{name} {metric_type}\n"

    def _samples(self) -> Iterator[Sample]:
        yield from self._daemon_samples()
        yield from self._sending_samples()
        assets = self._status.assets.copy()
        shown = _without_most_strays(assets)
        for (monitor, name), asset in shown.items():
            yield from self._asset_samples(monitor, name, asset)
        yield from self._sensor_samples(assets)
        with suppress(sa.exc.SQLAlchemyError):  # `ready` tells of the outage
            yield from self._queue_samples(assets, shown)
            yield from self._item_samples(assets)
            yield from self._overdue_samples()

    def _daemon_samples(self) -> Iterator[Sample]:
        status = self._status
        yield "build_info", 1, _labels(version=self._version)
        yield "console_info", 1, _labels(console=self._console)
        yield "ready", not status.not_ready(), ""
        yield "recoveries_total", status.recoveries, ""
        topics = {"consumer_lag_records": status.lag, "partitions_owned": status.partitions}
        for name, figures_by_topic in topics.items():
            for (monitor, topic), value in figures_by_topic.copy().items():
                yield name, value, _labels(monitor=monitor, topic=topic)
        for monitor in self._kinds:
            yield "expired_records_total", status.skipped[monitor], _labels(monitor=monitor)
            yield "forgotten_assets_total", status.forgotten[monitor], _labels(monitor=monitor)
            for reason in (*REASONS, SPLIT_ASSET):
                labels = _labels(monitor=monitor, reason=reason)
                yield "rejected_records_total", status.rejected[monitor, reason], labels
            for anomaly in ANOMALIES:
                labels = _labels(monitor=monitor, anomaly=anomaly)
                yield "stream_anomalies_total", status.anomalies[monitor, anomaly], labels

    def _sending_samples(self) -> Iterator[Sample]:
        status = self._status
        for topic in sorted(self._outputs):
            yield "output_waiting_records", status.unsent.get(topic, 0), _labels(topic=topic)
            yield "output_dropped_records_total", status.dropped[topic], _labels(topic=topic)
        for name in self._receivers:
            yield "notification_failures_total", status.failed_sends[name], _labels(receiver=name)
            for result in _RESULTS:
                labels = _labels(receiver=name, result=result)
                yield "notifications_total", status.notified[name, result], labels

    def _overdue_samples(self) -> Iterator[Sample]:
        if self._receivers:
            with self._store.read() as connection:
                overdue = notifications.count_overdue(connection, wall_millis() - _OVERDUE_MS)
            for name in self._receivers:
                yield "notifications_overdue", overdue.get(name, 0), _labels(receiver=name)

    def _asset_samples(self, monitor: str, name: str, asset: AssetStatus) -> Iterator[Sample]:
        place = {"monitor": monitor, "asset": name}
        labels = _labels(**place)
        yield "records_total", asset.records, labels
        yield "outliers_total", asset.outliers, labels
        yield "late_records_total", asset.late, labels
        yield "retrains_total", asset.retrains, labels
        yield "failed_fits_total", asset.failed_fits, labels
        yield "state", asset.state, labels
        yield "score", asset.score, labels
        yield "model_version", asset.model_version, labels
        yield "drifting", asset.drifting, labels
        yield "last_record_timestamp_seconds", asset.last_time and asset.last_time / 1000, labels
        exported = self._kinds[monitor].metrics.keys() - {it.name for it in asset.gauges}
        for measure in asset.measures.keys() & exported:
            yield measure, asset.measures[measure], labels
        for gauge in asset.gauges:
            own = _labels(**{**place, **gauge.labels}) if gauge.labels else labels
            yield gauge.name, gauge.value, own

    def _sensor_samples(self, owned: _Assets) -> Iterator[Sample]:
        known = {place: it for place, it in self._status.sensors.copy().items() if place in owned}
        left_out = sum(len(it.readings) for it in known.values())
        for (monitor, asset), sensors in within(self._most_sensors, known):
            left_out -= len(sensors.readings)
            series = _sensor_labels(monitor, asset, self._channels[monitor])
            for name, values in zip(("sensor_reading", "sensor_deviation"), sensors, strict=True):
                for value, labels in zip(
                    () if values is None else values.tolist(), series, strict=False
                ):
                    if math.isfinite(value):
                        yield name, value, labels
        yield "sensors_left_out", left_out, ""

    def _item_samples(self, owned: _Assets) -> Iterator[Sample]:
        with self._store.read() as connection:
            items = connection.execute(_NEWEST_ITEMS).all()
        for item in items:
            if (item.monitor, item.owner) in owned:
                labels = _labels(
                    monitor=item.monitor,
                    asset=item.asset,
                    item=item.id,
                    kind=item.kind,
                    severity=SEVERITIES[item.severity],
                    channel=item.channels.partition(";")[0],
                )
                yield "item_start_timestamp_seconds", item.start / 1000, labels

    def _queue_samples(self, owned: _Assets, shown: _Assets) -> Iterator[Sample]:
        """Each asset's items are exported by its owner alone, and start at zero."""
        with self._store.read() as connection:
            counted = count_unresolved(connection)
        active = Counter({(*asset, *queue): 0 for asset in shown for queue in _QUEUES})
        unacknowledged = active.copy()
        for row in counted:
            if (row.monitor, row.owner) in owned and row.status != "shelved":
                place = (row.monitor, row.asset, row.queue, row.severity)
                active[place] += row.items
                unacknowledged[place] += row.items if row.status == "open" else 0
        for place, items in active.items():
            monitor, asset, queue, level = place
            labels = _labels(monitor=monitor, asset=asset, queue=queue, severity=SEVERITIES[level])
            yield "inspections_open", items, labels
            yield "inspections_unacknowledged", unacknowledged[place], labels


def _without_most_strays(assets: _Assets) -> _Assets:
    """A name with a row or two may be a typo, and each asset shown takes over twenty series."""
    strays = [at for at, it in assets.items() if it.model_version is None and it.records < FEW_ROWS]
    hidden = set(strays[_SHOWN_STRAYS:])
    return {place: it for place, it in assets.items() if place not in hidden}


def _channel_labels(name: str, channel: Channel) -> _Pairs:
    position = {"level": channel.level, "angle": channel.angle}.items()
    return ("channel", name), *((label, f"{at:g}") for label, at in position if at is not None)


@lru_cache(1 << 10)
def _sensor_labels(monitor: str, asset: str, channels: tuple[_Pairs, ...]) -> list[str]:
    return [_labels(monitor=monitor, asset=asset, **dict(channel)) for channel in channels]


@lru_cache(1 << 14)  # each scrape has the same series as the last
def _labels(**labels: str) -> str:
    pairs = [f'{name}="{labels[name].translate(_ESCAPES)}"' for name in sorted(labels)]
    return "{" + ",".join(pairs) + "}"
