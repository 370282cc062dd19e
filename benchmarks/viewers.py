"""What ten open consoles cost a running daemon, and how long they wait while it catches up."""

import argparse
import threading
import time
from collections import defaultdict
from contextlib import contextmanager

import httpx
import numpy as np

from benchmarks.load import Load, broker, running
from tests.console.plant import API

QUIET_SECONDS, WARM_ROWS, BACKLOG = 21, 1200, 1_000_000


def _asked_by(viewer):
    """Addresses, each with the number of polls between two requests, as the pages' script asks."""
    figures = f"{API}/monitors/wall/figures/{{}}?asset=BF{viewer}".format
    furnace = {f"/monitors/wall?asset=BF{viewer}": 1, figures("wall"): 1, figures("period"): 7}
    overviews = [{"/": 1, "/metrics": 5}, {"/": 1}, {"/queue": 1}, {"/handover": 1}]
    return overviews[viewer] if viewer < len(overviews) else furnace


@contextmanager
def watching(url):
    """Yields each address's waits, in seconds."""
    stop, waits = threading.Event(), defaultdict(list)

    def view(viewer):
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            turn = 0
            while not stop.wait(3 if turn else viewer * 0.3):
                for address, every in _asked_by(viewer).items():
                    if turn % every == 0:
                        taken = client.get(address).raise_for_status().elapsed
                        waits[address.partition("?")[0]].append(taken.total_seconds())
                turn += 1

    threads = [threading.Thread(target=view, args=(viewer,)) for viewer in range(10)]
    for thread in threads:
        thread.start()
    try:
        yield waits
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _share_of_a_core(pump, chunks):
    """While each asset gets a row a second."""
    before, began = pump.cpu(), time.monotonic()
    for second in range(QUIET_SECONDS):
        pump.push(next(chunks))
        time.sleep(max(began + second + 1 - time.monotonic(), 0))
    return (pump.cpu() - before) / (time.monotonic() - began)


def measure(pump, url, load):
    records = load.records(WARM_ROWS + 2 * QUIET_SECONDS + BACKLOG // load.assets)
    rows = iter(records[at : at + load.assets] for at in range(0, len(records), load.assets))
    pump.push([record for _ in range(WARM_ROWS) for record in next(rows)])
    alone, memory = _share_of_a_core(pump, rows), pump.process.memory_info().rss
    with watching(url):
        time.sleep(9)  # opening a console costs more than keeping it open
        watched = _share_of_a_core(pump, rows)
    grown = (pump.process.memory_info().rss - memory) / 1e6
    print(f"Ten consoles take {watched - alone:.1%} of a core and {grown:.0f} MB.")
    with watching(url) as waits:
        pump.push([record for row in rows for record in row])
    print("Waits while the daemon works off a backlog, median and longest:")
    for address, seconds in sorted(waits.items()):
        print(f"{1000 * np.median(seconds):7.0f} ms {1000 * max(seconds):7.0f} ms  {address}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=32, help="10 or more")
    load = Load(assets=parser.parse_args().assets)
    with broker(apache=False) as kafka, running(kafka, load) as (daemon, pump):
        measure(pump, str(daemon.http.base_url), load)


if __name__ == "__main__":
    main()
