"""The demo's plant on topics of its own."""

import itertools
from collections import Counter, defaultdict
from contextlib import closing

from furnacewatch.connectors.store.database import Store
from furnacewatch.daemon.config.kinds import part
from tests.faults.calm import Stage
from tests.faults.comparison import Comparison
from tests.monitors.harness import START
from tests.servers.kafka import Sender
from tests.servers.process import wait_until


def _knowledge(reloads):
    """So that faults also fall in the middle of spans, rules and modes. `warming` never changes."""
    slope = f"slope(mean(like('L*')), {1 + reloads % 2}h)"
    return {
        "derived": {"pace": {"formula": "slope(mean(like('L*')), 2h)"}}
        | ({"other_pace": {"formula": slope}} if reloads % 3 else {}),
        "rules": {
            "warming": {"when": "pace > 0", "for": "20m"},
            f"falling_{reloads // 2}": {"when": f"pace < -0.{reloads % 4}", "for": "10m"},
        },
        "modes": {"cooling": {"when": "pace < 0"}},
    }


class Plant:
    def __init__(self, kafka, kinds, seed=0, partitions=4):
        self.kafka, self.monitors = kafka, {}
        self.sent = defaultdict(list)  # by topic
        self.broken = Counter()  # by monitor
        self._feeds = [part(kind, "demo").feed(START, seed) for kind in kinds]
        self.earlier = defaultdict(list)  # by monitor: a Stage for each reload
        self._topics, self._sender = {}, Sender(kafka.bootstrap)
        for feed in self._feeds:
            settings = self.monitors[feed.name] = feed.settings
            settings |= _knowledge(0) if settings["kind"] == "profile" else {}
            # A fleet's result depends on the order of its rows, which one partition makes known.
            count = 1 if settings["kind"] == "fleet" else partitions
            for source in filter(None, (settings, settings.get("labels"))):
                self._topics[source["topic"]] = source["topic"] = kafka.create_topic(count)
            settings["output"] = kafka.create_topic(partitions)

    def advance(self, minutes, *, labels=True, broken=False):
        by_topic = defaultdict(list)
        for feed in self._feeds:
            for topic, _, record in itertools.chain(*itertools.islice(feed.minutes, minutes)):
                by_topic[self._topics[topic]].append(record)
        inputs = {settings["topic"]: name for name, settings in self.monitors.items()}
        for topic, records in by_topic.items():
            if labels or topic in inputs:
                self.sent[topic] += records
                extra = [b'{"ts": 17'] if broken and topic in inputs else []
                self.broken[inputs.get(topic)] += len(extra)
                self._sender.produce(topic, records + extra, key=_key)

    def rows(self, monitor):
        return self.sent[self.monitors[monitor]["topic"]]

    def labels(self, monitor):
        return self.sent[self.monitors[monitor].get("labels", {}).get("topic")]

    def wait_for(self, daemon, timeout=400):
        """Until every row is judged, every label is in its place, and no fit is overdue."""
        for name in self.monitors:
            daemon.wait_for_rows(name, len(self.rows(name)), timeout)
        labels = sum(len(self.labels(name)) for name in self.monitors)
        placed = "SELECT count(seen_at) FROM inbox WHERE kind = 'label'"
        wait_until(lambda: daemon.query(placed)[0][0] >= labels, "the labels", timeout)
        waiting = "SELECT 1 FROM unsent UNION SELECT 1 FROM item_changes"
        wait_until(lambda: not daemon.query(waiting), "the output", timeout)

    def change_rules(self):
        """Give the profile monitors other rules and formulas. Call `note_reload` once they hold."""
        for name, settings in self.monitors.items():
            if settings["kind"] == "profile":
                self.earlier[name].append(Stage(dict(settings), {}))
                settings |= _knowledge(len(self.earlier[name]))

    def note_reload(self, daemon):
        """Read from the store where each asset left the settings before."""
        for name, stages in self.earlier.items():
            own = f"WHERE monitor = '{name}'"
            told = f"SELECT asset, reason FROM events {own} AND event = 'reloaded'"
            for asset, reason in daemon.query(told):
                row = int(reason.rpartition(" ")[2].replace(",", ""))
                stages[-1].last_rows[asset] = max(row, stages[-1].last_rows.get(asset, 0))
            ((head,),) = daemon.query(f"SELECT coalesce(max(sequence), 0) FROM inbox {own}")
            stages[-1].last_item = head

    def check(self, store_url):
        """Call this once the daemons have stopped cleanly. Returns the verdicts checked."""
        with closing(Store(store_url)) as store, store.read() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            return sum(Comparison(self, name, connection).check() for name in self.monitors)


def _key(record):
    return record["asset"] if isinstance(record, dict) else "broken"
