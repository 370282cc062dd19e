"""Each asset keeps its own time, and no reading gets past the limits by coming late or briefly."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from furnacewatch.connectors.batch import Layout
from furnacewatch.connectors.formats import limits, wall_clock
from furnacewatch.daemon.live.relay import Relay, unpack_rows
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load
from tests.formats.test_assembly import random_readings, reading, steady, tags
from tests.formats.wire import MINUTE, START, Topic, interleaved, numbered, sent

HOUR = 60 * MINUTE


def plant(partitions=1):
    return tags(("a", "b"), partitions, pattern="{asset}.{channel}")


def scans(asset, minutes, places=(0, 0), **more):
    channels = list(zip("ab", places, strict=True))
    return [reading(n, n, f"{asset}.{c}", place, **more) for n in minutes for c, place in channels]


def values_of(topic, asset):
    return [values for _, name, *values in topic.rows if name == asset]


@pytest.mark.parametrize("places", [((0, 0), (0, 0)), ((0, 0), (1, 1)), ((0, 1), (2, 0))])
@pytest.mark.parametrize("story", ["asset after asset", "outage", "fast clock"])
def test_gateways_that_share_a_topic_lose_nothing(story, places):
    start, topic = (int(time.time()) // 60 - 61) * MINUTE, plant(3)
    lead = 50 * MINUTE * (story == "fast clock")
    for minute in range(60):
        topic.send(*scans("X", [minute], places[0], start=start + lead))
        if story == "fast clock" or (story == "outage" and not 10 <= minute <= 50):
            topic.send(*scans("Y", [minute], places[1], start=start))
        elif (story, minute) == ("outage", 50):
            topic.send(*scans("Y", range(10, 51), places[1], start=start))
        topic.wait(60)
    if story == "asset after asset":
        topic.send(*scans("Y", range(60), places[1], start=start))
    topic.wait()
    assert values_of(topic, "X") == values_of(topic, "Y") == [[n, n] for n in range(60)]
    assert (topic.backfill, topic.rejects) == ([], [])


def test_an_asset_is_judged_while_the_other_partitions_are_busy_with_other_assets():
    topic = plant(2)
    for minute in range(30):
        topic.send(*scans("X", [minute]), *scans("Y", [minute], (1, 1))).wait(0.5)
    assert min(len(values_of(topic, asset)) for asset in "XY") >= 22


def test_a_backlog_too_long_to_wait_for_flows_on_and_loses_nothing(monkeypatch):
    monkeypatch.setattr(limits, "CROWDED_BYTES", 20_000)
    monkeypatch.setattr(limits, "MAX_WAITING_BYTES", 60_000)
    topic = plant(2)
    for first in range(0, 2000, 50):
        minutes = range(first, first + 50)
        topic.send(*scans("X", minutes), *scans("Y", minutes, (1, 1))).wait(0.01, at_end=set())
    assert len(topic.rows) > 3600
    assert values_of(topic.wait(), "Y") == [[n, n] for n in range(2000)]
    assert (topic.backfill, topic.rejects) == ([], [])


def test_a_second_gateways_backlog_comes_as_rows_of_its_own():
    topic = tags(("a", "b", "c")).send(*steady(range(60))).wait()
    topic.send(reading(20.25, 439, "b"), reading(20.25, 7, "c"), reading(21, 440, "b"))
    topic.send(reading(22, "Bad Input", "b")).wait(0)
    assert topic.backfilled == [(20.25, None, 439, 7), (21, None, 440, None)]
    topic.wait().send(*steady([60])).wait()  # they have closed no frame
    assert topic.minutes == [(n, n, None, None) for n in range(61)]


def test_a_backlog_of_too_many_stamps_keeps_its_extremes_in_fewer_rows(monkeypatch):
    monkeypatch.setattr(limits, "BACKFILL_VALUES", 20)
    topic = tags().send(*steady(range(60))).wait()
    topic.send(*(reading(n / 60, 999 if n == 1234 else 50) for n in range(3000))).wait()
    greatest = {time: peaks[0][1] for _, _, time, peaks in topic.sequence[60:]}
    assert 10 < len(greatest) <= 20
    assert [(time - START) / MINUTE for time, it in greatest.items() if it != 50] == [20]


def test_twenty_seconds_show_in_a_frames_peaks():
    topic = tags().send(reading(0, 60), reading(0.5, 210), reading(5 / 6, 60), reading(1, 61))
    topic.send(reading(2, 5), reading(2, 62)).wait()
    assert topic.minutes == [(0, 110), (1, 61), (2, 62)]
    assert [peaks for *_, peaks in topic.sequence] == [[[60, 210]], [[61, 61]], [[5, 62]]]


@pytest.mark.parametrize("seed", range(10))
def test_every_good_reading_lies_within_the_peaks_of_a_row_at_its_time(seed):
    rng = np.random.default_rng(seed)
    readings = random_readings(rng, delay=900)
    records = numbered(reading(s / 60, v, tag, int(rng.integers(3))) for s, tag, v in readings)
    topic = plant(3)
    for first in range(0, len(records), 20):
        topic.read(records[first : first + 20]).wait(float(rng.choice([0, 3, 100]))).restart()
    topic.send(*scans("X", range(999, 1009)), *scans("Y", range(999, 1009))).wait().wait()
    assert len(topic.backfill) > 20
    for second, tag, value in readings:
        spans = [
            peaks["ab".index(tag[2])]
            for asset, _, time, peaks in topic.sequence
            if asset == tag[0] and time in (START + second * 1000, START + second // 60 * MINUTE)
        ]
        assert value is None or any(low is not None and low <= value <= high for low, high in spans)


@pytest.mark.parametrize("format", ["json", "tags"])
@pytest.mark.parametrize("size", [1, 7, 500])
def test_a_future_stamp_is_rejected_again_when_its_time_has_come(monkeypatch, format, size):
    def record(time, partition):
        return sent(
            {"tag": "a", "ts": time, "value": 1, "a": 1, "unit": partition}, None, partition
        )

    times = [START + n * MINUTE + 2 * HOUR * (20 <= n < 26) for n in range(-40, 60)]
    records = numbered(record(time, partition) for time in times for partition in (0, 1))
    live, again = (Topic(format, time="ts", asset="unit", partitions=2) for _ in range(2))
    snapshot = live.decoder.snapshot()
    monkeypatch.setattr(wall_clock, "wall_millis", lambda: START + HOUR)
    live.read(records, 9).wait()

    monkeypatch.setattr(wall_clock, "wall_millis", lambda: START + 5 * HOUR)
    again.start(snapshot, live.marks)
    records = interleaved(records, np.random.default_rng(size))
    again.read(records[:30], size).restart().read(records[30:], size)
    assert live.reasons == ["future"] * 12
    assert (set(again.rejects), sorted(again.rows)) == (set(live.rejects), sorted(live.rows))


def test_a_stream_that_is_not_ahead_of_the_clock_stores_no_marks():
    assert Topic(time="ts").send({"ts": START, "a": 1}).marks == []


def test_a_long_table_and_a_fleets_relay_keep_the_peaks(tmp_path):
    readings = [(0, "a", 60), (0, "b", 1), (30, "a", 210), (50, "a", 60), (60, "b", 2)]
    lines = [f"{START + 1000 * second},{tag},{value}" for second, tag, value in readings]
    (tmp_path / "long.csv").write_text("\n".join(["time,tag,value", *lines]))
    layout = Layout("time", None, ("b", "a"))
    options = FileOptions(set=["format.every=1m", "channels=[b, a]"])
    batch = load(tmp_path / "long.csv", options)[1].rows
    assert batch.greatest().tolist() == [[1, 210], [2, 60]]

    batch.backfill = np.array([False, True])
    packed = Relay._pack_rows(SimpleNamespace(decoder=SimpleNamespace(layout=layout)), batch)
    settings = SimpleNamespace(layout=lambda: Layout("time", None, ("a",)))
    relayed = unpack_rows(SimpleNamespace(settings=settings), packed, 2, {})
    assert (relayed.greatest().tolist(), relayed.backfill.tolist()) == ([[210], [60]], [0, 1])
