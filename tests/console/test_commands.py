"""The operators' and the administrators' commands."""

import json
import os
import subprocess
from importlib.metadata import version

import pytest
import yaml
from typer.testing import CliRunner

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.cli import app
from furnacewatch.daemon.console.accounts import Accounts
from tests.console.plant import Site
from tests.daemon_process import COMMAND
from tests.servers.process import free_port, wait_until


def test_the_release_and_the_way_to_a_first_config_are_told(tmp_path):
    assert (
        CliRunner().invoke(app, ["--version"]).output == f"furnacewatch {version('furnacewatch')}\n"
    )
    assert "inspections" in CliRunner().invoke(app, ["-h"]).output
    arguments = ["users", "list", "--config", str(tmp_path / "none.yaml")]
    assert "furnacewatch init" in str(CliRunner().invoke(app, arguments).exception)


def test_accounts_queue_and_models_from_the_command_line(tmp_path, monkeypatch):
    site = Site(f"sqlite:///{tmp_path}/store.db", require_login=True).learn()
    config, secret = tmp_path / "config.yaml", tmp_path / "password"
    config.write_text(yaml.safe_dump(site.document, sort_keys=False))
    secret.write_text("correct horse\n")

    def say(words):
        arguments = [*words.split(), "--config", str(config)]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    add = f"users add ann --role admin --password-file {secret}"
    assert "Added" in say(add)
    assert "already" in say(f"{add} --if-missing")
    for words, why in [
        (add, "already"),
        ("users remove bo", "not among"),
        ("models list", "reach"),
    ]:
        with pytest.raises(InputError, match=why):
            say(words)
    say("users role ann viewer")
    assert "viewer" in say("users list")
    with site.serving():
        assert site.post("/login", name="ann", password="correct horse").status_code == 200
        with pytest.raises(InputError, match="FURNACEWATCH_TOKEN"):
            say("inspections list")
        token = say("tokens add script --role admin").strip()
        monkeypatch.setenv("FURNACEWATCH_TOKEN", token)
        id = json.loads(say("inspections list --json"))["items"][0]["id"]
        assert "is acknowledged" in say(f"inspections acknowledge {id}")
        assert id in say("inspections list")
        assert "was expected" in say("inspections list")
        assert say("inspections list --status shelved") == "None.\n"
        say(f"inspections assign {id} fitters")
        assert id in say("inspections list --search FITTER")
        say(f"inspections unassign {id}")
        assert say("inspections list --search FITTER") == "None.\n"
        assert "is shelved" in say(f"inspections shelve {id} --reason later --hours 2")
        assert "is open" in say(f"inspections unshelve {id}")
        assert "is resolved" in say(f"inspections resolve {id} --outcome false_alarm")
        with pytest.raises(InputError, match="token script has resolved it as false alarm"):
            say(f"inspections resolve {id} --outcome confirmed")
        say(f"inspections undo {id}")
        for words in (
            "retrain wall",
            "pin wall",
            "unpin wall",
            "rollback wall 1",
            "rename wall 1 A",
        ):
            say(f"models {words}")
        actions = " ".join(it.action for it in site.commands())
        assert actions == "feedback undo retrain pin unpin rollback rename"
        say("models retire wall")
        assert site.commands()[-1].action == "retire"
        assert "warmed up" in say("models versions wall")
        assert "trained" in say("models events wall")
        assert "Profile 1" in say("models profiles wall")
        assert "BF1" in say("models list")
        stored = b"".join(file.read_bytes() for file in tmp_path.glob("store.db*"))
        assert token.encode() not in stored
        assert b"correct horse" not in stored


def test_commands_find_the_daemon_of_the_config_in_their_folder(tmp_path, monkeypatch):
    site = Site(f"sqlite:///{tmp_path}/store.db")
    secret = {"store": "${NOT_SET}", "http": {"port": "${PORT}", "scrape_token": "${NOT_SET}"}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(site.document | secret))
    monkeypatch.setenv("PORT", str(site.config.http.port))
    monkeypatch.setattr("furnacewatch.daemon.cli.remote.DEFAULT_URL", "not an address")
    monkeypatch.chdir(tmp_path)
    with site.serving():
        assert CliRunner().invoke(app, ["inspections", "list"]).output == "None.\n"
        assert "has no config file" in str(CliRunner().invoke(app, ["reload"]).exception)


def test_accounts_are_added_on_a_sqlite_that_has_no_returning(tmp_path):
    site, said = Site(f"sqlite:///{tmp_path}/store.db"), []
    with site.store.write() as connection:
        connection.connection.driver_connection.set_trace_callback(said.append)
    Accounts(site.store).add_token("script", "viewer")
    site.store.close()
    assert "INSERT INTO tokens" in " ".join(said)
    assert "RETURNING" not in " ".join(said)


def test_the_demo_stops_while_it_compiles_and_leaves_nothing(tmp_path):
    cache, scratch = tmp_path / "cache", tmp_path / "scratch"
    scratch.mkdir()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "TMPDIR": str(scratch)}
    command = [*COMMAND, "demo", "--port", str(free_port())]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as demo:
        try:
            wait_until(lambda: any(cache.rglob("*.nbi")), "the first kernel", 120)
            demo.terminate()
            assert demo.wait(8) == 0
        finally:
            demo.kill()
    assert not any(scratch.glob("furnacewatch-demo-*"))
