"""Timelines of items and the notifications that they lead to. The clock is the test's."""

import random
import re
import time
from collections import defaultdict
from contextlib import closing
from types import SimpleNamespace

import pytest

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.items import SEVERITIES
from furnacewatch.connectors.store import audit, item_changes, schema
from furnacewatch.connectors.store.database import Store, upsert
from furnacewatch.connectors.store.migrate import prepare
from furnacewatch.daemon.alarms.instruments import SILENCE
from furnacewatch.daemon.alarms.journal import Changes, Finding, Journal
from furnacewatch.daemon.alarms.maintenance import Window
from furnacewatch.daemon.config.loading import Config, validate
from furnacewatch.daemon.live.announcing import announcing
from furnacewatch.daemon.live.ledger import Ledger
from furnacewatch.daemon.live.notify import notifier
from furnacewatch.daemon.live.notify.services import SendError, connect
from furnacewatch.daemon.live.notify.wording import inert
from furnacewatch.daemon.live.pace import Pace
from furnacewatch.daemon.live.status import Status
from tests.servers.receivers import SECRET, Mailbox, Webhook

NOON = 1_800_014_400_000  # 2027-01-15 12:00 UTC
MINUTE = 60_000
WALL = {"kind": "profile", "channels": ["a"], "incidents": {"topic": "items"}}


def configured(*receivers, **more):
    return validate(Config, {"notify": receivers, "monitors": {"wall": WALL, "top": WALL}, **more})


class Site:
    def __init__(self, store, *routes, **more):
        self.store, self.now, self.down, self._journals = store, NOON, False, {}
        self.config = configured(*({"url": "json://127.0.0.1"} | it for it in routes), **more)
        self.sent, self.status, self._paces = [], Status(1), defaultdict(Pace)
        self.send_with(lambda receiver: lambda message: self._take(receiver.name, message))

    def send_with(self, connect):
        parts = self.config, self.store, self.status
        self._notifiers = [notifier.Notifier(it, connect(it), *parts) for it in self.config.notify]

    def report(self, severity="high", asset="BF1", key="hot", *, ago=0, monitor="wall", **finding):
        journal = self._journals.setdefault((monitor, asset), Journal(monitor, asset, Changes()))
        finding = {"evidence": {"summary": "a is 180, above its limit of 150."}} | finding
        score = 2 + SEVERITIES.index(severity)
        found = Finding("hot_spot", score, ["a", "b"], severity=severity, **finding)
        journal.report(key, self.now - ago, found)
        self.commit(journal, ago)
        return journal.open[key].id

    def end(self, ago=0, asset="BF1"):
        self._journals["wall", asset].close("hot", self.now - ago)
        self.commit(self._journals["wall", asset], ago)

    def commit(self, journal=None, ago=0):
        """It stores all changes again, as a recovery would."""
        journal = journal or self._journals["wall", "BF1"]
        place = {"monitor": journal.monitor, "asset": journal.asset, "last_time": self.now - ago}
        pace = self._paces[journal.asset]
        pace.note(self.now - ago, self.now, arrived=True)
        rest = {"rows": 1, "state": "monitoring", "pinned": False, "figures": pace.figures()}
        with self.store.write() as connection:
            with announcing(connection, self.config, journal.monitor, journal.changes):
                ledger = Ledger(journal.monitor, self.config.monitors[journal.monitor])
                ledger.write_changes(connection, journal.changes)
            upsert(connection, schema.assets, [place | rest])

    def decide(self, item, action="acknowledge", **columns):
        with self.store.write() as connection:
            connection.execute(schema.incidents.update().filter_by(id=item), columns)
            audit.record(connection, "ann", action, comment="seen", incident=item)

    def after(self, seconds):
        """The receiver and the title of what is sent at that time."""
        self.now, before = self.now + int(seconds * 1000), len(self.sent)
        for each in self._notifiers:
            while each.work() == 0:
                pass
        return [(name, message.title) for name, message in self.sent[before:]]

    def _take(self, name, message):
        if self.down:
            raise SendError("down")
        self.sent.append((name, message))


@pytest.fixture
def site(tmp_path, monkeypatch):
    def make(*routes, **more):
        made = Site(store, *(routes or [{}]), **more)
        monkeypatch.setattr(time, "time_ns", lambda: made.now * 1_000_000)
        monkeypatch.setattr(notifier, "time", SimpleNamespace(monotonic=lambda: made.now / 1000))
        return made

    with closing(Store(f"sqlite:///{tmp_path}/store.db")) as store:
        prepare(store)
        yield make


def test_an_item_is_told_when_it_opens_and_when_it_rises_and_at_no_other_time(site):
    site = site(http={"timezone": "Asia/Shanghai", "public_url": "https://fw.example/"})
    item = site.report("medium")
    assert site.after(2) == [("json", "Medium: hot spot on BF1")]
    assert site.sent[0][1].body.splitlines() == [
        "a is 180, above its limit of 150.",
        "Where: BF1, monitor wall, process queue",
        "Channels: a, b",
        "Since: 2027-01-15 20:00 Asia/Shanghai",
        f"https://fw.example/queue/{item}",
    ]
    site.commit()
    site.decide(item, acknowledged_severity=1)
    assert site.after(60) == []
    site.report("high")
    assert site.after(2) == [("json", "Now high: hot spot on BF1")]
    site.end()
    assert site.after(60) == []
    with site.store.read() as connection:
        changes = [it.change for it in item_changes.oldest(connection, ["wall"], 99)]
    assert [(it["change"], it["status"], it["severity"], it["user"]) for it in changes] == [
        ("open", "open", "medium", None),
        ("acknowledge", "acknowledged", "medium", "ann"),
        ("raise", "open", "high", None),
        ("end", "open", "high", None),
    ]
    assert changes[-1]["end"] == "2027-01-15T12:01:04Z"


def test_each_receiver_gets_what_its_filters_let_through(site):
    filters = {"severity": "medium", "queue": "instrument", "monitor": "top", "asset": ["BF2"]}
    site = site(*({"name": name, name: value} for name, value in filters.items()))
    for wanted, item in {
        "severity": {"severity": "high"},
        "queue": {"queue": "instrument"},
        "monitor": {"monitor": "top"},
        "asset": {"asset": "BF2"},
    }.items():
        site.report(**{"severity": "low", "key": wanted} | item)
        assert [name for name, _ in site.after(2)] == [wanted]


def test_only_what_stays_unacknowledged_is_escalated(site):
    site = site({"unacknowledged_for": "15m"})
    seen, resolved, _ = (site.report(asset=name) for name in ("BF1", "BF2", "BF3"))
    assert site.after(890) == []
    site.decide(seen, acknowledged_severity=2)
    site.decide(resolved, "resolve", outcome="confirmed", resolved_at=site.now)
    assert site.after(12) == [("json", "Unacknowledged for 15 min: High: hot spot on BF3")]
    assert site.after(3600) == []


def test_a_shelved_item_is_told_only_once_it_is_back(site):
    site = site()
    site.decide(site.report(), "shelve", shelved_until=NOON + 60 * MINUTE, shelved_severity=2)
    assert site.after(2) == site.after(3500) == []
    assert len(site.after(100)) == 1


def test_an_item_in_a_maintenance_window_is_told_only_if_it_outlasts_the_window(site):
    site = site()
    journal = site._journals["wall", "BF1"] = Journal("wall", "BF1", Changes())
    journal.maintenance.windows.append(Window("w", "BF1", [], NOON + 60 * MINUTE, "New stave"))
    site.report()
    assert site.after(2) == site.after(3600) == []
    journal.end_window("w", site.now, "its time is up")
    site.commit()
    assert site.after(2) == [("json", "High: hot spot on BF1")]


def test_a_backlog_pages_only_for_what_still_goes_on_at_its_end(site):
    site = site()
    for asset in ("BF1", "BF2"):
        site.report(asset=asset, ago=300 * MINUTE)
    assert site.after(2) == []
    site.end(ago=200 * MINUTE, asset="BF2")
    site.commit(ago=100 * MINUTE)
    assert site.after(2) == []
    site.commit()
    site.commit(site._journals["wall", "BF2"])
    assert site.after(3) == [("json", "High: hot spot on BF1")]
    assert site.status.notified == {("json", "sent"): 1, ("json", "old"): 1}


@pytest.mark.parametrize(("minutes_read", "told"), [(1, 1), (10, 0)])
def test_a_sender_whose_clock_is_hours_behind_pages_and_a_slow_backlog_does_not(
    site, minutes_read, told
):
    site, ago = site(), 300 * MINUTE
    site.report(ago=ago)
    site.end(ago=ago)
    for _ in range(7):
        site.after(60)
        ago -= (minutes_read - 1) * MINUTE
        site.commit(ago=ago)
    assert len(site.sent) == told
    site.report(key="next", ago=ago)
    assert len(site.after(2)) == told


def test_an_item_about_an_assets_silence_is_told_though_its_last_row_is_old(site):
    site = site()
    for key in (SILENCE, "frozen"):
        site.report(key=key, queue="instrument", ago=45 * MINUTE)
    assert len(site.after(2)) == 1


def test_an_item_that_ends_during_a_long_outage_of_its_receiver_is_still_told(site):
    site = site()
    site.down = True
    site.report()
    site.end()
    assert site.after(2) == site.after(0.1) == site.after(5 * 3600) == []
    assert site.status.failed_sends == {"json": 2}
    site.down = False
    assert len(site.after(120)) == 1


def test_a_flood_is_one_message_and_its_tail_a_summary_that_holds_back_no_other_asset(site):
    site = site()
    for number in range(12):
        site.report("medium", key=f"k{number}")
        assert site.after(0.2) == []
    assert site.after(0.2) == [("json", "Flood of 12 items: 12 medium")]
    for number in range(3):
        site.report("medium", key=f"later{number}")
        assert site.after(10) == []
    assert site.after(30) == [("json", "Flood of 3 items: 3 medium")]
    for news in ({"severity": "medium", "asset": "BF2"}, {"severity": "high", "key": "worse"}):
        site.report(**news)
        assert len(site.after(2)) == 1


def test_text_in_names_adds_no_header_and_no_markup(site):
    name = "B\r\nBcc: x@y.example\n<b>=?utf-8?q?=0A?="
    summary = '<a href="x">a</a> [b](c) <!channel> @here **d** &lt;i&gt; gas_use < 42'
    with Mailbox() as mail, Webhook() as hook:
        site = site({"url": f"{mail.url}&format=html"}, {"url": f"{hook.url}?format=markdown"})
        site.send_with(connect)
        site.report(asset=name, evidence={"summary": summary})
        site.after(2)
    (letter,), (post,) = mail.got, hook.got
    assert (letter.whole.recipients, letter.whole["bcc"]) == (["shift@plant.example"], None)
    html = letter.whole.get_body(("html",)).get_content()
    assert set(re.findall(r"<(\w+)", html)) == {"br"}
    for text in (letter.title, letter.body, post.title, post.body):
        assert not re.search(r"<[a-z!/]|\]\(|@|\*\*d|=\?|^Bcc", text, re.MULTILINE)
    assert "gas_use < 42" in " ".join(letter.body.split())


def test_any_text_becomes_one_short_line_without_markup():
    chance = random.Random(0)
    for _ in range(2000):
        text = "".join(chance.choices("<>[]()@*_`&#;=?!/ab1 \r\n\0\x85\u2028\u202e", k=40))
        line = inert(text, 30)
        assert len(line) <= 30
        assert line.isprintable()
        assert not re.search(r"<[a-z!/#?]|\]\(|[@`]|=\?|&#?\w+;", line), line


@pytest.mark.parametrize(
    ("receivers", "words"),
    [
        ([{"url": SECRET}], "starts with its service"),
        ([{"url": f"nothing://{SECRET}"}], "not one URL that Apprise can use"),
        ([{"url": f"tgram://{SECRET}"}], "not one URL that Apprise can use"),
        ([{"url": "json://127.0.0.1", "monitor": "wal"}], "there is no monitor wal"),
        ([{"url": "json://127.0.0.1", "name": "a"}] * 2, "two receivers have the name a"),
    ],
)
def test_a_bad_receiver_is_refused_without_its_url(receivers, words, caplog, capsys):
    with pytest.raises(InputError, match=words) as refusal:
        connect(configured(*receivers).notify[0])
    assert SECRET not in f"{refusal.value}{caplog.text}{capsys.readouterr()}"
