"""From a row in Kafka to a real mail server, a webhook and `incidents.topic`."""

import json
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, closing

import httpx

from furnacewatch.connectors.store.database import Store
from furnacewatch.connectors.store.migrate import prepare
from furnacewatch.daemon.console.accounts import Accounts
from tests.daemon_process import COMMAND, Daemon
from tests.integration.streams import QUICK_GROUP, limited, now
from tests.servers.nginx import Nginx
from tests.servers.process import free_port, wait_until
from tests.servers.receivers import SECRET, Mailbox, Webhook

OPERATOR = {"name": "ann", "password": "the password of a test"}


def test_no_item_is_lost_or_held_up_and_a_flood_is_one_message(kafka, tmp_path):
    settings = limited(kafka, incidents={"topic": kafka.unique("items")})
    topic = settings["topic"]
    with ExitStack() as stack:
        mail, hook = stack.enter_context(Mailbox()), stack.enter_context(Webhook())
        mute = stack.enter_context(socket.create_server(("127.0.0.1", 0)))  # it never answers
        notify = [
            {"url": f"json://127.0.0.1:{mute.getsockname()[1]}/{SECRET}?rto=1", "name": "mute"},
            {"url": mail.url, "severity": "high"},
            {"url": hook.url, "severity": "high"},
        ]
        config = {"notify": notify, "commit_interval": "1s", "snapshot_interval": "1h"}
        daemon = Daemon(tmp_path, kafka.properties(), {"wall": settings}, **config)
        kafka.produce(topic, now("OLD", 180, 180, 180, hours_ago=5) + now("BF1", 60, 60))
        stack.enter_context(daemon).wait_for_rows("wall", 5)

        kafka.produce(topic, now("BF1", 180, 180, 180))
        began = time.monotonic()
        delays = [receiver.wait_for("BF1").time - began for receiver in (mail, hook)]
        print("seconds from row to receiver:", delays)
        assert max(delays) < 5
        ((item,),) = daemon.query("SELECT id FROM incidents WHERE asset = 'BF1'")
        for words in ("180", "150", f"http://127.0.0.1:{daemon.port}/queue/{item}"):
            assert words in mail.got[0].body
            assert words in hook.got[0].body
        daemon.http.post(f"/api/v1/inspections/{item}/acknowledge", json={"comment": "On it."})

        hook.status = 503
        kafka.produce(topic, [row for n in range(120) for row in now(f"F{n}", 180, 180, 180)])
        mail.wait_for("Flood of 120 items")
        wait_until(lambda: daemon.metric("notification_failures_total", receiver="json"), "503")
        assert daemon.metric("notification_failures_total", receiver="mute")
        wait_until(lambda: daemon.metric("notifications_total", receiver="mailto") == 121, "it")
        overdue = {it.labels["receiver"] for it in daemon.metrics()["notifications_overdue"]}
        assert overdue == {"mute", "mailto", "json"}
        shown = [daemon.get(path).text for path in ("/metrics", "/readyz", f"/queue/{item}")]
        daemon.kill()
        hook.status = 200
        daemon.start()
        hook.wait_for("Flood of 120 items")
        wait_until(lambda: daemon.metric("records_total") == 368, "the rows to be read again")
        wait_until(lambda: not daemon.query("SELECT 1 FROM item_changes"), "the topic")
        assert (len(mail.got), len(hook.got)) == (2, 2)
        daemon.kill()
        command = [*COMMAND, "check", "--notify", "--wait", "0"]
        checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert [len(it.about("Test: nothing is wrong")) for it in (mail, hook)] == [1, 1]
    assert "FAIL  receiver mute" in checked.stdout
    assert "HTTP status 503" in daemon.log()
    assert SECRET not in "".join([daemon.log(), checked.stdout, checked.stderr, *shown])
    records = [
        (it.key(), json.loads(it.value())) for it in kafka.read_all(settings["incidents"]["topic"])
    ]
    assert all(key.decode() == change["id"] for key, change in records)
    changes = list({it["change_id"]: it for _, it in records}.values())
    assert sum(it["change"] == "open" for it in changes) == 122
    told = [(it["change"], it["comment"]) for it in changes if it["id"] == item]
    assert (told[0], told[-1]) == (("open", ""), ("acknowledge", "On it."))


def test_two_daemons_behind_nginx_and_pgbouncer_work_one_item_and_lose_none_in_a_rebalance(
    kafka, pgbouncer, tmp_path
):
    settings = limited(kafka, 2, incidents={"topic": kafka.create_topic()})
    topic, url, port = settings["topic"], pgbouncer.url(), free_port()
    with closing(Store(url)) as store:
        prepare(store)
        Accounts(store).add_user(OPERATOR["name"], "operator", OPERATOR["password"])
        token = Accounts(store).add_token("bob", "operator")
    with ExitStack() as stack:
        hook, client = stack.enter_context(Webhook()), kafka.properties() | QUICK_GROUP
        config = {"store": url, "scale_out": True, "notify": [{"url": hook.url}]}
        one, other = (Daemon(tmp_path / it, client, {"wall": settings}, **config) for it in "ab")
        for daemon in (one, other):
            daemon.config["http"] |= {
                "behind_proxy": True,
                "public_url": f"https://127.0.0.1:{port}",
            }
            daemon.http.headers["Authorization"] = f"Bearer {token}"
            stack.enter_context(daemon)
        nginx = stack.enter_context(Nginx(one.port, port))
        trust = ssl.create_default_context(cafile=nginx.certificate)
        headers = {"Origin": nginx.url}
        ann = httpx.Client(base_url=nginx.url, verify=trust, trust_env=False, headers=headers)
        stack.callback(ann.close)
        ann.timeout = 60
        wait_until(lambda: all(it.metric("partitions_owned") == 1 for it in (one, other)), "shares")

        kafka.produce(topic, now("BF1", 180, 180, 180), partition=0)
        link = hook.wait_for("BF1").body.splitlines()[-1]
        assert "/login" in ann.get(link).headers["location"]
        login = ann.post("/api/v1/login", json=OPERATOR).raise_for_status()
        assert "secure" in login.headers["set-cookie"].lower()
        assert "BF1" in ann.get(link).raise_for_status().text
        item = f"/api/v1/inspections/{link.rpartition('/')[2]}"
        other.http.post(f"{item}/acknowledge").raise_for_status()
        assert ann.get(item).json()["status"] == "acknowledged"
        ann.post(f"{item}/resolve", json={"outcome": "confirmed"}).raise_for_status()
        assert (
            other.http.post(f"{item}/resolve", json={"outcome": "false_alarm"}).status_code == 409
        )

        hook.status = 503
        for partition in (0, 1):
            kafka.produce(topic, now(f"BEFORE{partition}", 180, 180, 180), partition=partition)
        one.wait_for_rows("wall", 9)
        other.kill()
        for partition in (0, 1):
            kafka.produce(topic, now(f"AFTER{partition}", 180, 180, 180), partition=partition)
        hook.status = 200
        wait_until(lambda: len(hook.got) >= 5, "every item")
        wait_until(lambda: not one.query("SELECT 1 FROM item_changes"), "the topic")
    assets = ["AFTER0", "AFTER1", "BEFORE0", "BEFORE1", "BF1"]
    assert sorted(it.title.split()[-1] for it in hook.got) == assets
    changes = {it["change_id"]: it for it in kafka.read_json(settings["incidents"]["topic"])}
    actions = [(it["change"], it["user"]) for it in changes.values() if it["user"]]
    assert [(change, user[-3:]) for change, user in actions] == [
        ("acknowledge", "bob"),
        ("resolve", "ann"),
    ]
