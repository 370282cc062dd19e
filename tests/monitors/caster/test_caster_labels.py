"""Slabs out of order, the random sample, and results that change."""

import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.packing import pack
from furnacewatch.daemon.engine.inbox import LULL
from furnacewatch.daemon.engine.replay import replay
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load
from tests.monitors.caster.casting import HOUR, SMALL, Line
from tests.monitors.harness import MINUTE, START, Driver, batch_of, differences


def two_strands(count):
    """Each pair of slabs comes swapped. Labels follow up to half an hour later, or come early."""
    rng, order = np.random.default_rng(0), np.arange(count).reshape(-1, 2)[:, ::-1].ravel()
    values, times = rng.normal(size=(count, 2)), START + MINUTE * order
    ids, delays = [f"S{it}" for it in order], MINUTE * rng.integers(-2, 30, count)
    return batch_of(values, times, ids), batch_of(values[:, 1] > 1, times + delays, ids)


def queued_slab(line):
    line.cast(100, labelled=True)
    line.cast(100)
    item = [it for it in line.incidents("defect_risk") if it.finding.channels][-1]
    return item, item.finding.evidence["slab"]


def test_slabs_out_of_order_are_kept_and_queued_but_not_those_sent_again():
    driver, (slabs, labels) = Driver(SMALL), two_strands(1200)
    driver.label(labels)
    verdicts = driver.feed(slabs)
    again = driver.feed(slabs.take(slice(1100, 1198)))
    counts = driver.watcher().view()["labels"]
    assert driver.watcher().memory.slabs.total == counts["joined"] + counts["waiting"] == 1200
    assert counts["waiting"] < 30
    assert min(verdicts["inspect"][strand::2].sum() for strand in (0, 1)) > 15
    assert not again["inspect"].any()


def test_labels_taken_with_their_rows_give_what_they_give_one_by_one():
    (slabs, labels), results = two_strands(700), []
    for size in (700, 1):
        driver = Driver(SMALL | {"history": 200, "label_wait": "1h", "budget": 0.2})
        driver.label(labels)
        # Corrections for slabs that are just about to leave the history, or have just left it.
        lateness = MINUTE * np.random.default_rng(1).integers(195, 205, 700)
        driver.label(batch_of(1 - labels.values, slabs.times + lateness, labels.texts))
        verdicts = [driver.feed(slabs.take(slice(it, it + size))) for it in range(0, 700, size)]
        watcher, changes = driver.watcher(), driver.changes
        told = changes.incidents, changes.answers, changes.corrections, set(changes.events)
        results.append((pl.concat(verdicts), told, pack(watcher.model), watcher.memory))
    whole, single = results
    assert whole[0].equals(single[0])
    assert whole[1:3] == single[1:3]
    assert differences(whole[3], single[3]) == []
    assert min(whole[3].slabs.tally.corrected, whole[3].slabs.tally.unmatched) > 100


def inspect_only_the_queue(**settings):
    """Defects follow the swing. After the first slabs, low speed causes them too."""
    line = Line(budget=0.2, **settings)
    line.cast(300, labelled=True)
    defects = (line.values[:, 1] > 1) | (line.values[:, 0] < -1)
    queued = []
    for _ in range(27):
        verdicts = line.cast(100)
        queued += verdicts["inspect"].to_list()
        for slab in verdicts.filter("inspect")["slab"]:
            line.label(slab, defects[int(slab[1:])])
    return line, defects[300:], np.array(queued)


def test_a_random_sample_finds_what_the_model_misses_and_estimates_its_recall():
    line, defects, queued = inspect_only_the_queue()
    items = {it.finding.evidence["slab"]: it.finding for it in line.incidents("defect_risk")}
    drawn = np.array(
        [
            "random" in getattr(items.get(f"S{it}"), "evidence", {}).get("summary", "")
            for it in range(300, 3000)
        ]
    )
    assert queued.mean() <= 0.2
    assert 0.03 < drawn.mean() <= 0.04
    speed, swing = line.values[300:].T
    assert (drawn & (speed < -1) & (swing < 1)).sum() > 5
    measures = line.driver.watcher().measure(None)
    assert measures["recall_low"] < (queued & ~drawn)[defects].mean() < measures["recall_high"]
    assert measures["recall_high"] - measures["recall_low"] < 0.3


def test_without_the_sample_no_recall_is_claimed():
    line = inspect_only_the_queue(sample_share=0, refit_share=100)[0]
    assert "recall_at_budget" not in line.driver.watcher().measure(None)


def test_resolving_again_after_an_undo_counts_and_teaches_once():
    once, twice = Line(), Line()
    for line, rounds in ((once, 1), (twice, 3)):
        item, _ = queued_slab(line)
        for _ in range(rounds):
            line.driver.command("undo", incident=item.id)
            line.driver.resolve(item, "confirmed")
    assert once.labels == twice.labels
    assert once.labels["joined"] == 101
    assert once.cast(5).equals(twice.cast(5))


@pytest.mark.parametrize(
    ("inspector", "results", "outcomes", "taught"),
    [
        (None, [0, 0], [], False),
        (None, [0, 1], ["confirmed"], True),
        (None, [1, -1], [None], None),
        (None, [1, -1, 0], [None, "false_alarm"], False),
        ("confirmed", [1], [], True),
        ("confirmed", [0], ["false_alarm"], False),
        ("confirmed", [-1], [], True),
    ],
)
def test_a_queued_slabs_item_and_the_model_agree_on_the_latest_word(
    inspector, results, outcomes, taught
):
    line = Line()
    item, slab = queued_slab(line)
    if inspector:
        line.driver.resolve(item, inspector)
    for value in results:
        line.label(slab, value)
    corrections = line.driver.changes.corrections
    assert [(it.incident, it.outcome) for it in corrections] == [(item.id, it) for it in outcomes]
    assert all(("overrules" in it.why) == bool(inspector) for it in corrections)
    assert line.taught.get(int(slab[1:])) == taught


def test_a_label_newer_than_the_last_slab_joins_without_waiting_for_another():
    line = Line()
    line.driver.label(batch_of([1, 1], [START + HOUR] * 2, ["S3", "S4"]))
    line.cast(10)
    line.driver.label(batch_of([0, 1, 1], [START + 2 * HOUR] * 3, ["S3", "S5", "S11"]))
    assert (line.taught, line.labels["waiting"]) == ({3: False, 5: True}, 2)
    line.driver.command(LULL)
    assert (line.taught, line.labels["waiting"]) == ({3: False, 4: True, 5: True}, 1)


def test_a_new_label_for_an_id_that_is_used_again_waits_for_its_turn():
    driver = Driver(SMALL)
    slabs = batch_of(np.ones((6, 2)), texts=list("ABABAB"))
    driver.feed(slabs.take(slice(4)))
    driver.label(batch_of([1], [START + 4 * MINUTE], ["A"]))
    driver.feed(slabs.take(slice(4, 6)))
    assert driver.watcher().training().numbers.tolist() == [4]


@pytest.mark.parametrize(
    ("channel", "reading", "kind"),
    [
        (0, 567, "typing_error"),
        (0, 15670, "typing_error"),
        (0, 156.7, "typing_error"),
        (0, 8_473_135, "typing_error"),
        (0, 1467, "outlier"),
        (1, 0, "outlier"),
        (1, 40, "outlier"),
    ],
)
def test_a_typing_error_goes_to_the_instrument_queue_and_an_upset_does_not(channel, reading, kind):
    line = Line()
    line.values = line.values * [6, 0.3] + [1567, 12]
    line.values[400, channel] = reading
    line.cast(410)
    (item,) = (
        it for it in line.driver.changes.incidents.values() if it.start == START + 400 * MINUTE
    )
    assert (item.finding.kind, item.finding.queue == "instrument") == (kind, kind != "outlier")


def test_a_typing_error_hides_no_upset_in_the_same_record():
    line = Line()
    line.values = line.values * [6, 0.3] + [1567, 12]
    line.values[400] = 15670, 18
    line.cast(410)
    (item,) = (it for it in line.incidents("outlier") if it.start == START + 400 * MINUTE)
    assert (item.finding.queue, item.finding.channels) == ("process", ["swing"])


def test_a_column_of_serial_numbers_is_a_category_and_opens_no_item(tmp_path):
    rng = np.random.default_rng(0)
    sleeves = np.repeat([30012903, 30012904, 30014810, 83898, 30014821], [300, 100, 100, 20, 80])
    table = {
        "sleeve": sleeves,
        "pascals": rng.integers(10**6, 2 * 10**6, 600),
        "speed": rng.normal(size=600),
    }
    pl.DataFrame(table).write_csv(tmp_path / "casts.csv")
    settings, recording = load(tmp_path / "casts.csv", FileOptions(kind="caster"))
    assert (list(settings.channels), settings.categories) == (["pascals", "speed"], ["sleeve"])
    assert any("serial numbers" in note for note in recording.notes)
    assert "high" not in replay(recording, settings).incidents["severity"]
