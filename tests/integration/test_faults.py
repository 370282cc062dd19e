"""The short form of the fault campaign, and fits that go wrong."""

from contextlib import ExitStack

import pytest

from furnacewatch.daemon.config.kinds import KINDS
from tests.daemon_process import Daemon
from tests.faults import saboteur
from tests.faults.campaign import Campaign
from tests.faults.plant import Plant
from tests.integration.streams import QUICK_GROUP
from tests.servers.process import wait_until


def test_one_daemon_on_sqlite_survives_each_fault(own_kafka):
    faults = ["receiver_fails", "reload_and_kill", "kill_at_step", "damaged_snapshot", "full_disk"]
    faults += ["failed_deliveries", "broker_restart"]
    with ExitStack() as stack:
        campaign = Campaign(stack, own_kafka, None, ["profile", "caster"], seed=1, minutes=300)
        assert campaign.run(faults) > 7000
    assert campaign.decisions
    assert campaign.notified["items notified"] > 20
    assert campaign.notified["items withheld by windows"]


def test_workers_on_postgresql_share_all_five_kinds_through_faults(own_kafka, postgres):
    faults = ["worker_leaves_or_joins", "worker_frozen", "store_restart", "reload"]
    with ExitStack() as stack:
        campaign = Campaign(
            stack,
            own_kafka,
            postgres,
            KINDS,
            seed=2,
            minutes=400,
            scale_out=True,
            client=QUICK_GROUP,
        )
        assert campaign.run(faults) > 7000


@pytest.mark.parametrize(
    ("act", "reason"),
    [("hang", "the fit was stopped after 8 s"), ("kill", "the fit process died with exit code -9")],
)
def test_a_fit_that_hangs_or_crashes_is_an_event_and_the_incumbent_serves(
    kafka, tmp_path, act, reason
):
    plant = Plant(kafka, ["strip"])
    (settings,) = plant.monitors.values()
    settings["fit_timeout"] = "8s"
    sabotage = {"command": saboteur.COMMAND, "env": {"SABOTAGE": f"fit:before:2:{act}"}}
    with Daemon(tmp_path, kafka.properties(), plant.monitors, **sabotage) as daemon:
        plant.advance(6000)
        plant.wait_for(daemon)
        assert daemon.metric("failed_fits_total") >= 1
    failures = daemon.query("SELECT reason, model_version FROM events WHERE event = 'fit_failed'")
    assert (reason, 1) in failures
    assert kafka.read_json(settings["output"])[-1]["state"] == "monitoring"


def test_a_fit_that_outlasts_the_poll_interval_stalls_no_other_monitor(kafka, postgres, tmp_path):
    plant = Plant(kafka, ["strip", "profile"])
    client = kafka.properties() | {"max.poll.interval.ms": 6000, "session.timeout.ms": 6000}
    sabotage = {"command": saboteur.COMMAND, "env": {"SABOTAGE": "fit:before:1:dawdle"}}
    config = {"store": postgres.url(), "scale_out": True}
    with Daemon(tmp_path, client, plant.monitors, **sabotage, **config) as daemon:
        plant.advance(3000)
        daemon.wait_for_rows("wall", 6000)
        slow = next(iter(plant.monitors))
        wait_until(lambda: daemon.stored_rows(slow), "the rows before the fit")
        assert daemon.stored_rows(slow) < len(plant.rows(slow))
        plant.wait_for(daemon)
        assert daemon.stop() == 0
    assert plant.check(config["store"]) > 6000
