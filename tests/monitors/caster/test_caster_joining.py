import numpy as np
import pytest

from furnacewatch.daemon.monitors.caster import slabs as slab_table
from tests.monitors.caster.casting import HOUR, SMALL, Line
from tests.monitors.harness import MINUTE, START, Driver, batch_of


def test_an_uninspected_slab_is_unknown_and_the_latest_label_holds():
    line = Line()
    line.cast(20)
    for slab, value in [("S3", 1), ("S3", 1), ("S5", 2), ("S7", 1), ("S7", 0), ("S9", -1)]:
        line.label(slab, value)
    assert line.taught == {3: True, 5: True, 7: False}
    assert [line.labels[it] for it in ("joined", "corrected", "invalid")] == [3, 1, 1]


def test_a_label_waits_for_its_slab_and_is_then_counted():
    line = Line(label_wait="1h")
    line.cast(10)
    line.label("S30", 1)
    line.label("S100", 1)
    assert line.labels["waiting"] == 2
    line.cast(100)
    assert line.taught == {30: True}
    assert (line.labels["waiting"], line.labels["unmatched"]) == (0, 1)


def test_the_first_slab_after_a_long_stop_is_kept_and_so_is_a_late_one():
    line = Line()
    line.cast(10)
    line.count += 2000
    line.cast(3)
    line.driver.feed(batch_of(line.values[:1], [START], ["late"]))
    for slab in ("S2010", "late"):
        line.label(slab, 1)
    assert line.taught == {10: True, 13: True}


@pytest.mark.parametrize(("history", "queued"), [(5000, 1), (200, 0)])
def test_a_slab_that_is_days_late_is_queued_unless_it_may_have_been_sent_before(history, queued):
    line = Line(budget=0.2, history=history)
    line.cast(400, labelled=True)
    line.count += 2000
    line.cast(5)
    verdicts = line.driver.feed(batch_of([[0, 3]], [START + HOUR], ["late"]))
    assert verdicts["inspect"].sum() == queued


def test_one_wrong_stamp_costs_no_slab_and_no_waiting_label():
    line = Line()
    line.cast(10)
    line.label("S12", 1)
    line.driver.feed(batch_of(line.values[:1], [START + 1000 * HOUR], ["misdated"]))
    line.cast(5)
    line.label("misdated", 0)
    assert line.taught == {10: False, 13: True}


def test_a_queued_slab_whose_label_came_before_it_needs_no_inspection():
    line = Line(budget=0.2)
    line.cast(400, labelled=True)
    line.driver.changes.clear()
    line.values[400] = 0, 3
    line.label("S400", 1)
    line.cast(1)
    (queued,) = line.incidents("defect_risk")
    assert line.driver.changes.answers[queued.id] == "confirmed"


def test_waiting_labels_are_bounded(monkeypatch):
    monkeypatch.setattr(slab_table, "MOST_WAITING", 5)
    line = Line()
    line.cast(10)
    for number in range(8):
        line.label(f"other {number}", 0)
    assert (line.labels["waiting"], line.labels["unmatched"]) == (5, 3)


def test_without_an_id_labels_join_the_rows_of_their_time():
    driver = Driver(SMALL | {"id": None})
    times = START + HOUR * np.array([0, 0, 1, 1, 1, 2])
    driver.label(batch_of([1, 0, 1, 0], times[1:5]))
    driver.feed(batch_of(np.ones((6, 2)), times))
    assert driver.watcher().training().defects.tolist() == [True, True, False, True, False]


def test_a_label_goes_to_the_last_earlier_slab_with_its_id():
    driver = Driver(SMALL)
    driver.feed(batch_of(np.ones((5, 2)), texts=["A", "B", "A", "C", "A"]))
    driver.label(batch_of([1], [START + 3 * MINUTE], ["A"]))
    assert driver.watcher().training().numbers.tolist() == [2]


@pytest.mark.parametrize("count", [3, 64, 200, 333, 400])
def test_labels_find_their_slabs_however_full_the_history_is(count):
    line = Line(history=200)
    line.cast(count)
    for number in (0, count // 2 + 1, count - 1):
        line.label(f"S{number}", 0)
    assert set(line.taught) == {count // 2 + 1, count - 1} | ({0} if count <= 200 else set())
