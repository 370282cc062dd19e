"""Try everything that a config points at, and change nothing."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import polars as pl

from furnacewatch.connectors.batch import Layout, Records
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.formats.decoder import make_decoder
from furnacewatch.connectors.formats.patterns import compile_pattern
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.survey import guess, survey
from furnacewatch.connectors.kafka.cluster import Cluster
from furnacewatch.connectors.kafka.sample import sample
from furnacewatch.connectors.store.accounts import has_accounts
from furnacewatch.connectors.store.database import Store, plain_errors
from furnacewatch.connectors.tables.table import listed, offer
from furnacewatch.daemon.config.loading import Config
from furnacewatch.daemon.config.notify import Receiver
from furnacewatch.daemon.config.settings import MonitorSettings
from furnacewatch.daemon.connect import topics
from furnacewatch.daemon.live.notify.services import SendError, connect
from furnacewatch.daemon.live.notify.wording import trial

_SHOWN_ROWS, _SHOWN_COLUMNS = 5, 9


@dataclass(frozen=True, slots=True)
class CheckResult:
    level: Literal["ok", "note", "FAIL"]
    text: str
    rows: pl.DataFrame | None = None


def check(config: Config, wait: float, *, notify: bool = False) -> Iterator[CheckResult]:
    yield from _check_store(config)
    yield from (_check_receiver(config, it, send=notify) for it in config.notify)
    kafka, monitors = config.kafka_properties(), config.monitors
    named = [
        (m.topic, m.output, m.dead_letter, m.incidents.topic, m.labels and m.labels.topic)
        for m in monitors.values()
    ]
    try:
        cluster = topics.reach(kafka, {topic for each in named for topic in each if topic})
    except InputError as error:
        yield CheckResult("FAIL", str(error))
        return
    yield CheckResult("ok", f"Kafka at {kafka['bootstrap.servers']} answers")
    for name, monitor in monitors.items():
        for result in _check_monitor(monitor, cluster, kafka, wait):
            yield CheckResult(result.level, f"{name}: {result.text}", result.rows)


def _check_store(config: Config) -> Iterator[CheckResult]:
    """And the console, whose accounts are there."""
    try:
        with closing(Store(config.store.get_secret_value())) as store:
            file, accounts = Path(store.url.database or ""), False
            if store.is_sqlite and not os.access(file if file.exists() else file.parent, os.W_OK):
                raise InputError(f"store {store.name} cannot be written by this user")
            if store.is_sqlite and not file.exists():
                yield CheckResult("ok", f"store {store.name} will be made by the first run")
            else:
                with plain_errors(store), store.read() as connection:
                    accounts = has_accounts(connection)
                yield CheckResult("ok", f"store {store.name} answers")
        config.http.require_protection(has_accounts=accounts)
    except InputError as error:
        yield CheckResult("FAIL", str(error))


def _check_receiver(config: Config, receiver: Receiver, *, send: bool) -> CheckResult:
    try:
        deliver = connect(receiver)
        if send:
            deliver(trial(config.http))
    except (InputError, SendError) as error:
        return CheckResult("FAIL", f"receiver {receiver.name}: {error}")
    done = "took a test message" if send else "has a valid URL; --notify sends it a test"
    return CheckResult("ok", f"receiver {receiver.name} {done}")


def _check_monitor(
    monitor: MonitorSettings, cluster: Cluster, kafka: Mapping[str, str], wait: float
) -> Iterator[CheckResult]:
    inputs = [(monitor.topic, monitor.format, monitor.layout(), True)]
    if monitor.labels:
        inputs.append((monitor.labels.topic, monitor.labels.format, monitor.label_layout(), False))
    for topic, format, layout, main in inputs:
        assert topic is not None
        try:
            partitions = topics.partitions_of(topic, cluster, kafka)
            oldest = topics.starts_with_births(format.preset, format.encoding)
            records = sample(kafka, topic, partitions, wait=wait if main else 0, oldest=oldest)
            if records is None:
                yield CheckResult("FAIL" if main else "note", f"topic {topic} holds no records")
            else:
                yield from _check_sample(topic, format, layout, records, monitor if main else None)
        except InputError as error:
            yield CheckResult("FAIL", str(error))
    for topic in (monitor.output, monitor.dead_letter, monitor.incidents.topic):
        if topic in cluster.problems:
            yield CheckResult(
                "note", f"{cluster.problems[topic]}; the daemon will try to create it"
            )


def _check_sample(
    topic: str, format: Format, layout: Layout, records: Records, monitor: MonitorSettings | None
) -> Iterator[CheckResult]:
    rows, rejects = topics.decode(format, layout, records)
    silent = [name for name in layout.channels if not rows[name].count()]
    usable = len(silent) < len(layout.channels)
    if usable:
        yield CheckResult(
            "ok", _summary(topic, records, rows), rows.tail(_SHOWN_ROWS)[:, :_SHOWN_COLUMNS]
        )
    else:
        yield CheckResult("FAIL", f"{len(records):,} records of {topic} gave no reading")
    for line in topics.reject_lines(rejects):
        yield CheckResult("FAIL" if len(rejects) > len(records) / 2 else "note", line)
    if format.assembles and (late := topics.count_backfill(format, layout, records)):
        yield CheckResult(
            "note",
            f"{late:,} rows came after their frames had closed, so they meet only the limits: "
            "see format.lateness",
        )
    if silent and (advice := _why_silent(silent, format, layout, records)):
        yield CheckResult("note", advice)
    if usable and monitor and monitor.running and monitor.running.channel in layout.channels:
        channel, above = monitor.running.channel, monitor.running.above
        running = int((rows[channel] > above).sum())
        told = f"{channel} is above {above:g} in {running:,} of {len(rows):,} rows"
        yield CheckResult("ok" if running else "FAIL" if channel in silent else "note", told)
    if usable and monitor and (scattered := _scattered(format, layout, records)):
        yield CheckResult(
            "FAIL", f"{listed(scattered)} on several partitions: key the records by asset"
        )


def _summary(topic: str, records: Records, rows: pl.DataFrame) -> str:
    latest: datetime = rows[-1, 0]
    hours = (datetime.now(UTC) - latest).total_seconds() / 3600
    age = f"; is `timezone` right? That is {-hours:.1f} hours ahead" if hours < -0.25 else ""
    assets = listed(rows.to_series(1).unique().sort(), 5)
    return (
        f"{len(records):,} records of {topic} gave {len(rows):,} rows of {assets}, "
        f"the last at {latest:%Y-%m-%d %H:%M:%S} UTC{age}"
    )


def _why_silent(silent: list[str], format: Format, layout: Layout, records: Records) -> str:
    lacking = f"no reading of {listed(silent)}"
    other = (
        guess(records)
        if len(silent) == len(layout.channels) and format.encoding != "avro"
        else None
    )
    if other and (other.encoding, other.each, other.tag) != (
        format.encoding,
        format.each,
        format.tag,
    ):
        return (
            f"{lacking}; the records look like another format, which `furnacewatch init` can write"
        )
    found = list(survey(format, records, layout).names)
    if format.assembles:
        matches = map(compile_pattern(format.pattern or "{channel}").fullmatch, found)
        channels = sorted({match["channel"] for match in matches if match})
        if found and not channels:
            return f"{lacking}; format.pattern fits none of the tags {listed(found, 3)}"
        found = channels
    if silent[0] in found:
        return f"{lacking}; {silent[0]!r} is there, but is no number or has a bad quality"
    unused = [name for name in found if name not in layout.channels]
    return f"{lacking}; {offer(silent[0], unused, 'the topic')}" if unused else lacking


def _scattered(format: Format, layout: Layout, records: Records) -> list[str]:
    """The assets whose rows lie on more than one partition, where their order is lost."""
    if format.assembles:
        return []
    batch = make_decoder(format, layout).decode(records)
    pairs = pl.DataFrame({"asset": batch.assets, "partition": batch.partitions}).unique()
    codes = pairs.filter(pl.col("asset").is_duplicated())["asset"].unique().sort()
    return [batch.asset_names[code] for code in codes]
