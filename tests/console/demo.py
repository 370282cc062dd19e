"""`furnacewatch demo` as a real process."""

import contextlib
import os
import subprocess

import httpx

from tests.daemon_process import COMMAND
from tests.servers.process import free_port, wait_until

RUSHED_ROWS = 5900  # of a furnace, after which the demo slows down


@contextlib.contextmanager
def started_demo(folder):
    """Yields a function that waits until the first days are rushed through, for its address."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    demo = subprocess.Popen(
        [*COMMAND, "demo", "--port", str(port)],
        stdout=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(folder)},
    )

    def rushed():
        assert demo.poll() is None, "the demo has exited"
        with contextlib.suppress(httpx.TransportError):
            assets = client.get("/api/v1/assets").json()["items"]
            modelled = {it["kind"] for it in assets if it["model_version"]}
            return len(modelled) == 5 and assets[0]["rows"] >= RUSHED_ROWS

    def address():
        wait_until(rushed, "the demo's first days", 240)
        return url

    try:
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            yield address
    finally:
        demo.terminate()
        demo.wait(60)


@contextlib.contextmanager
def running_demo(folder):
    with started_demo(folder) as address:
        yield address()
