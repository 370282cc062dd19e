"""`furnacewatch run` as a real process, for tests and benchmarks."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import sqlalchemy as sa
import yaml
from prometheus_client.parser import text_string_to_metric_families

from furnacewatch.connectors.store.database import Store
from tests.servers.process import free_port, wait_until

COMMAND = [sys.executable, "-m", "furnacewatch.daemon"]


class Daemon:
    """Use it in a `with` block. `config` adds to the top level of the config file."""

    def __init__(self, folder, kafka, monitors, *, env=None, command=COMMAND, **config):
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.config = {
            "kafka": kafka,
            "store": f"sqlite:///{folder}/store.db",
            "http": {"host": "127.0.0.1", "port": self.port},
            "commit_interval": "200ms",
            "snapshot_interval": "1s",
            "monitors": monitors,
        } | config
        self.config_file, self.log_file = folder / "config.yaml", folder / "log"
        self.env, self.command = env or {}, command
        self.process = None
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{self.port}", trust_env=False, timeout=60
        )

    def __enter__(self):
        return self.start()

    def __exit__(self, error, *_):
        self.kill()
        if error:
            print(self.log()[-5000:])

    def write_config(self):
        self.config_file.write_text(yaml.safe_dump(self.config, sort_keys=False))

    def start(self):
        self.write_config()
        with self.log_file.open("ab") as log:
            command = [*self.command, "run", "--config", self.config_file]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | self.env)
        return self

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def log(self):
        return self.log_file.read_text()

    def get(self, path):
        """The response, or None while nothing listens."""
        assert self.process.poll() is None, f"the daemon has exited:\n{self.log()[-5000:]}"
        try:
            return self.http.get(path)
        except httpx.TransportError:
            return None

    def problems(self):
        response = self.get("/readyz")
        return response.json()["problems"] if response else ["not listening"]

    def wait_ready(self, timeout=120):
        wait_until(lambda: not self.problems(), "the daemon to be ready", timeout)
        return self

    def metrics(self):
        """Every sample, by name without the prefix."""
        response, samples = self.get("/metrics"), {}
        for family in text_string_to_metric_families(response.text if response else ""):
            for sample in family.samples:
                samples.setdefault(sample.name.removeprefix("furnacewatch_"), []).append(sample)
        return samples

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = self.metrics().get(name, [])
        return sum(it.value for it in samples if labels.items() <= it.labels.items())

    def query(self, sql):
        store = Store(self.config["store"])
        try:
            with store.read() as connection:
                return connection.execute(sa.text(sql)).all()
        finally:
            store.close()

    def stored_rows(self, monitor):
        """How many of a monitor's rows have been judged and committed."""
        try:
            found = self.query(f"SELECT sum(rows) FROM assets WHERE monitor = '{monitor}'")
        except sa.exc.DatabaseError:
            return 0
        return int(found[0][0] or 0)

    def wait_for_rows(self, monitor, count, timeout=180):
        def reached():
            assert self.process.poll() is None, f"the daemon has exited:\n{self.log()[-5000:]}"
            return self.stored_rows(monitor) >= count

        wait_until(reached, f"{count} rows of {monitor}", timeout)
