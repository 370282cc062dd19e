"""Run the daemon through seeded faults on Apache Kafka, then compare it with an undisturbed run.

python -m tests.faults.campaign [--kills 200] [--rebalances 50] [--seed 0] [--only RUN]
"""

import argparse
import itertools
import random
import resource
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx
import sqlalchemy as sa
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from furnacewatch.connectors.store import schema
from furnacewatch.connectors.store.database import Store, matching
from furnacewatch.daemon.config.kinds import KINDS
from tests.daemon_process import Daemon
from tests.faults import saboteur
from tests.faults.comparison import check_notifications
from tests.faults.plant import Plant
from tests.integration.streams import QUICK_GROUP
from tests.servers.kafka import Broker
from tests.servers.postgres import Postgres
from tests.servers.process import wait_until
from tests.servers.receivers import Webhook

KILL_STEPS = [step for step in saboteur.STEPS if step not in ("fit", "judge")]
OUTCOMES = ("confirmed", "false_alarm", "new_normal")


class Campaign:
    """`postgres` is None for SQLite. Rows, labels, decisions and windows go on in each fault."""

    def __init__(
        self, stack, kafka, postgres, kinds, seed, *, minutes, scale_out=False, client=None
    ):
        self.kafka, self.postgres, self.minutes = kafka, postgres, minutes
        self.chance, self.plant = random.Random(seed), Plant(kafka, kinds, seed)
        self.faults, self.decisions, self.resumptions = Counter(), {}, []
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.store = postgres.url() if postgres else f"sqlite:///{folder}/store.db"
        client = kafka.properties() | (client or {})
        config = {"store": self.store, "scale_out": scale_out, "command": saboteur.COMMAND}
        self.hook = stack.enter_context(Webhook())
        config["notify"] = [{"url": self.hook.url}]
        for settings in self.plant.monitors.values():
            settings["incidents"] = settings.get("incidents", {}) | {"topic": kafka.create_topic()}
        self.workers = [
            Daemon(folder / str(number), client, self.plant.monitors, **config)
            for number in range(2 if scale_out else 1)
        ]
        for worker in self.workers:  # the plant's clock is in the past, and its items must be news
            worker.config["http"]["stale_after"] = dict.fromkeys(self.plant.monitors, "9000d")
            stack.enter_context(worker)
        steps = list(itertools.product(KILL_STEPS, ("before", "after")))
        self._steps = itertools.cycle(self.chance.sample(steps, len(steps)))

    @property
    def daemon(self):
        return self.workers[0]

    def run(self, faults):
        self.plant.advance(1200)
        self.plant.wait_for(self.daemon)
        for fault in self.chance.sample(faults, len(faults)):
            self.plant.advance(self.minutes, broken=True)
            self.operate()
            self.maintain()
            getattr(self, fault)()
            self.faults[fault] += 1
        self.plant.advance(self.minutes)
        self.plant.wait_for(self.daemon)
        return self.check()

    def operate(self):
        """Acknowledge or resolve one item. A decision counts only if the daemon confirmed it."""
        with suppress(httpx.TransportError):
            items = self.daemon.http.get("/api/v1/inspections").json().get("items", [])
            if undecided := [it["id"] for it in items if it["id"] not in self.decisions]:
                item, outcome = self.chance.choice(undecided), self.chance.choice([None, *OUTCOMES])
                action, body = ("resolve", {"outcome": outcome}) if outcome else ("acknowledge", {})
                if self.daemon.http.post(
                    f"/api/v1/inspections/{item}/{action}", json=body
                ).is_success:
                    self.decisions[item] = outcome

    def maintain(self):
        """Begin a window for an asset or half of its channels, or end the one that is on."""
        http = self.daemon.http
        if windows := http.get("/api/v1/maintenance").json()["items"]:
            http.post(f"/api/v1/maintenance/{windows[0]['id']}/end").raise_for_status()
        elif not self.faults["windows"] or self.chance.random() < 0.5:
            monitors = list(self.plant.monitors)
            name = self.chance.choice(monitors) if self.faults["windows"] % 2 else monitors[0]
            channels = list(self.plant.monitors[name]["channels"])
            outage = {"reason": "A trial.", "hours": 24}
            outage["channels"] = channels[::2] if self.faults["windows"] % 3 else []
            asset = {"asset": self.chance.choice(self.plant.rows(name)[:100])["asset"]}
            path = f"/api/v1/monitors/{name}/maintenance"
            http.post(path, params=asset, json=outage).raise_for_status()
            self.faults["windows"] += 1

    def check(self):
        self._wait_for_commands()
        time.sleep(1)
        waiting = "SELECT 1 FROM notifications WHERE settled IS NULL"
        waiting += " UNION SELECT 1 FROM item_changes"
        wait_until(lambda: not self.daemon.query(waiting), "the notifications", 400)
        assert [worker.stop() for worker in self.workers] == [0] * len(self.workers)
        assert not [worker.log() for worker in self.workers if "Traceback" in worker.log()]
        stored = self.daemon.query("SELECT id, outcome, acknowledged_severity FROM incidents")
        kept = {(item, outcome) for item, outcome, _ in stored if outcome}
        kept |= {(item, None) for item, _, level in stored if level is not None}
        assert self.decisions.items() <= kept, "an operator's action was undone"
        self.notified = check_notifications(self.daemon, self.hook, self.decisions)
        return self.plant.check(self.store)

    def reload(self):
        """Change rules and formulas. Workers reload one by one, so their rows pause for it."""
        self._wait_for_commands()
        if len(self.workers) > 1:
            self.plant.wait_for(self.daemon)
        self.plant.change_rules()
        for worker in self.workers:
            before = worker.wait_ready().log().count('"changed":')
            worker.write_config()
            worker.http.post("/api/v1/reload").raise_for_status()
            wait_until(lambda: worker.log().count('"changed":') > before, "the reload")  # noqa: B023
        self.plant.note_reload(self.daemon)

    def reload_and_kill(self):
        self.reload()
        self.kill()

    def receiver_fails(self):
        """Its notifications must outlast a kill."""
        self.hook.status = 503
        self.plant.advance(self.minutes)
        self.kill()
        self.hook.status = 200

    def kill(self):
        time.sleep(self.chance.uniform(0, 0.6))
        self.daemon.kill()
        self._restart()

    def kill_at_step(self):
        step, when = next(self._steps)
        self.daemon.kill()
        self.daemon.env = {"SABOTAGE": f"{step}:{when}:{self.chance.randint(1, 2)}:kill"}
        self.daemon.start()
        self.daemon.env, deadline = {}, time.monotonic() + 12
        while self.daemon.process.poll() is None and time.monotonic() < deadline:
            self.plant.advance(self.minutes // 4 + 1)
            with suppress(subprocess.TimeoutExpired):
                self.daemon.process.wait(0.5)
        self.faults["steps hit"] += self.daemon.process.poll() is not None
        self.daemon.kill()
        self._restart()

    def damaged_snapshot(self):
        own = {"monitor": next(iter(self.plant.monitors)), "role": "rows", "shard": -1}
        stored = sa.select(schema.checkpoints.c.generation).where(
            matching(schema.checkpoints, **own)
        )
        for _ in range(2):  # so that there is one to fall back on
            self.plant.advance(1)
            self.plant.wait_for(self.daemon)
            self.daemon.stop()
            self.daemon.start().wait_ready()
        self.daemon.kill()
        with closing(Store(self.store)) as store, store.write() as connection:
            newest = matching(schema.snapshots, **own, generation=max(connection.scalars(stored)))
            connection.execute(schema.snapshots.update().where(newest).values(state=b"damaged"))
        self._restart()
        assert self.daemon.metric("stream_anomalies_total", anomaly="damaged_snapshot") == 1

    def broker_restart(self):
        self.kafka.kill()
        self._outage("Kafka")
        self.kafka.start()
        self.daemon.wait_ready()

    def store_restart(self):
        self.postgres.kill()
        self._outage("store")
        self.postgres.start()
        self.daemon.wait_ready()

    def full_disk(self):
        limit, unlimited = resource.RLIMIT_FSIZE, resource.RLIM_INFINITY
        resource.prlimit(self.daemon.process.pid, limit, (0, unlimited))
        self.plant.advance(self.minutes)
        self._outage("store")
        resource.prlimit(self.daemon.process.pid, limit, (unlimited, unlimited))
        self.daemon.wait_ready()

    def failed_deliveries(self):
        self._limit_output(10)
        wait_until(lambda: self.plant.advance(5) or self.daemon.problems(), "a failed delivery")
        self._outage("cannot write to topic")
        self._limit_output(1_000_000)
        self.daemon.wait_ready()

    def worker_leaves_or_joins(self):
        other = self.workers[1]
        other.wait_ready()
        self.chance.choice([other.stop, other.kill])()
        self._time_resumption()
        other.start().wait_ready()
        self._wait_for_a_share(other)

    def worker_frozen(self):
        other = self.workers[1]
        self._wait_for_a_share(other)
        other.process.send_signal(signal.SIGSTOP)
        self._time_resumption()
        other.process.send_signal(signal.SIGCONT)
        self._wait_for_a_share(other)

    def _wait_for_commands(self):
        unread = "SELECT 1 FROM inbox WHERE kind = 'command' AND seen_at IS NULL"
        wait_until(lambda: not self.daemon.query(unread), "the commands")

    def _restart(self):
        self.daemon.start()
        self._time_resumption()
        self.daemon.wait_ready()

    def _time_resumption(self):
        """Until rows that are sent now have been judged and committed."""
        began, first = time.monotonic(), next(iter(self.plant.monitors))
        self.plant.advance(2)
        self.daemon.wait_for_rows(first, len(self.plant.rows(first)))
        self.resumptions.append(time.monotonic() - began)

    def _wait_for_a_share(self, worker):
        wait_until(lambda: worker.metric("partitions_owned"), "the worker to get partitions")

    def _outage(self, words):
        wait_until(lambda: words in " ".join(self.daemon.problems()), f"/readyz to say {words}")
        assert self.daemon.get("/healthz").status_code == 200

    def _limit_output(self, size):
        topic, admin = next(iter(self.plant.monitors.values()))["output"], self.kafka.admin()
        entry = ConfigEntry(
            "max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET
        )
        change = ConfigResource("topic", topic, incremental_configs=[entry])
        admin.incremental_alter_configs([change])[change].result(30)


def plans(kills, rebalances):
    """For each run: whether it uses PostgreSQL, whether it scales out, and its faults."""
    # Half of the kills fall to each store, and a kill at a step takes two.
    kill = ["kill", "reload_and_kill", "receiver_fails", "kill_at_step"] * -(-kills // 10)
    common = ["damaged_snapshot", "broker_restart", "failed_deliveries"]
    # A worker that goes and comes back causes two rebalances.
    moves = ["worker_leaves_or_joins"] * 4 + ["worker_frozen", "reload"]
    return {
        "SQLite": (False, False, [*kill, *common, "full_disk"]),
        "PostgreSQL": (True, False, [*kill, *common, "store_restart"]),
        "scale-out": (
            True,
            True,
            [*moves * -(-rebalances // 10), "store_restart", "broker_restart"],
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rebalances", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--only", choices=plans(0, 0))
    options = parser.parse_args()
    with Broker() as kafka, Postgres() as postgres:
        for name, (shared, scale_out, faults) in plans(options.kills, options.rebalances).items():
            if options.only not in (None, name):
                continue
            with ExitStack() as stack:
                arguments = (kafka, postgres if shared else None, options.kinds, options.seed)
                minutes = 6000 // len(faults) + 1
                began, client = time.monotonic(), QUICK_GROUP if scale_out else None
                campaign = Campaign(
                    stack, *arguments, minutes=minutes, scale_out=scale_out, client=client
                )
                verdicts, waits = campaign.run(faults), campaign.resumptions
            print(
                f"{name}, in {(time.monotonic() - began) / 60:.1f} min: {dict(campaign.faults)}\n"
                f"  {verdicts:,} verdicts and {len(campaign.decisions)} decisions are as in the "
                f"undisturbed run; {dict(campaign.notified)}; work resumed "
                f"in {statistics.median(waits):.1f} s (median), {max(waits):.1f} s at worst",
                flush=True,
            )


if __name__ == "__main__":
    main()
