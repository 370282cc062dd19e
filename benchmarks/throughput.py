"""Records per CPU-second of `furnacewatch run`, beside the peer loops, on simulated walls."""

import threading
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.load import PARTITIONS, Load, broker, pump
from benchmarks.peers import FASTEST, PEERS
from benchmarks.processes import start_peer, usual_daemon
from benchmarks.timing import Timing, in_turns

RECORDS = 80_000  # in a turn, at up to 32 channels
TURNS = 4  # in a round. Short turns cancel the drift of the machine's speed.
QUIX = ["quix", "quix-river"]  # it needs a real broker's topic administration
MONITORS, SCRAPES = 16, 3  # a second
SHAPES = [
    Load(channels=8),
    Load(channels=400),
    Load(assets=1),
    Load(assets=1000),
    Load(untidy=True),
    Load(channels=400, untidy=True),
]


def standard(rounds):
    with broker(apache=False) as kafka:
        yield from measure(kafka, Load(), rounds, [it for it in PEERS if it not in QUIX])


def apache(rounds):
    with broker(apache=True) as kafka:
        remark = ", on Apache Kafka"
        yield from measure(kafka, Load(), rounds, [FASTEST, *QUIX], remark)
        yield from measure(kafka, Load(assets=1000), rounds, [FASTEST], remark)


def shapes(rounds):
    with broker(apache=False) as kafka:
        for load in SHAPES:
            yield from measure(kafka, load, rounds, [FASTEST])


def monitors(rounds):
    """Each monitor has a topic of its own. The peer has a model for each, and serves no metrics."""
    load, size, warm = Load(assets=4), RECORDS // MONITORS, 4 * 2000
    records = load.records((warm + rounds * TURNS * size) // load.assets)
    with broker(apache=False) as kafka, ExitStack() as stack:
        turns = {}
        for name in ("ours", FASTEST):
            topics, outputs = (
                [kafka.create_topic(PARTITIONS) for _ in range(MONITORS)] for _ in "io"
            )
            pairs = list(zip(topics, outputs, strict=True))
            if name == "ours":
                walls = {f"wall{at}": load.monitor(*pair) for at, pair in enumerate(pairs)}
                daemon = stack.enter_context(usual_daemon(stack, kafka.properties(), walls))
                process = daemon.wait_ready().process
            else:
                places = [kafka.bootstrap, ",".join(topics), ",".join(outputs)]
                process = start_peer(stack, "peers", name, *places, *load.wall(0).channels)
            pumps = [stack.enter_context(pump(kafka, *pair, process)) for pair in pairs]
            _push_to_all(pumps, iter([records[:warm]]))
            slices = (records[first : first + size] for first in range(warm, len(records), size))
            turns[name] = partial(_push_to_all, pumps, slices)
        _scrape(stack, daemon)
        taken = in_turns(turns, rounds * TURNS)
    ours, theirs = (np.reshape(it, (rounds, TURNS)).mean(axis=1) for it in taken.values())
    job = f"{MONITORS} monitors of {load}, scraped {SCRAPES} times a second"
    yield Timing("Kafka", job, ours, "betula and MiniBatchKMeans per monitor", theirs, RECORDS)


def _push_to_all(pumps, slices):
    records, before = next(slices), pumps[0].cpu()
    for running in pumps:
        running.send(records)
    for running in pumps:
        running.wait()
    return pumps[0].cpu() - before


def _scrape(stack, daemon):
    def scrape():
        while not done.wait(1 / SCRAPES):
            daemon.get("/metrics").raise_for_status()

    done, thread = threading.Event(), threading.Thread(target=scrape)
    thread.start()
    stack.callback(thread.join)
    stack.callback(done.set)


def measure(kafka, load, rounds, peers, remark=""):
    """The contenders take turns on the same slices of the stream."""
    size = RECORDS * 32 // max(load.channels, 32)
    warm_rows = 2000 if load.assets < 1000 else 1100  # past the first fit and every import
    records = load.records(warm_rows + -(-rounds * TURNS * size // load.assets))
    warm = warm_rows * load.assets
    with ExitStack() as stack:
        pumps = {name: start(stack, kafka, load, name) for name in ["ours", *peers]}
        for name, running in pumps.items():
            running.push(records[: warm if name == "ours" else 200 * load.assets])
        turns = {}
        for name, running in pumps.items():
            share = 10 if name in peers and PEERS[name].slow else 1
            firsts = range(warm, warm + rounds * TURNS * size, size)
            slices = iter([records[first : first + size // share] for first in firsts])
            turns[name] = partial(_turn, running, slices, share)
        taken = in_turns(turns, rounds * TURNS)
    seconds = {name: np.reshape(it, (rounds, TURNS)).mean(axis=1) for name, it in taken.items()}
    for name in peers:
        peer, megabytes = PEERS[name].title, max(pumps["ours"].resident)
        job = f"{load}{remark}"
        yield Timing("Kafka", job, seconds["ours"], peer, seconds[name], size, megabytes=megabytes)


def start(stack, kafka, load, contender):
    topic, output = kafka.create_topic(PARTITIONS), kafka.create_topic(PARTITIONS)
    if contender == "ours":
        daemon = usual_daemon(stack, kafka.properties(), {"wall": load.monitor(topic, output)})
        process = stack.enter_context(daemon).wait_ready().process
    else:
        arguments = [contender, kafka.bootstrap, topic, output, *load.wall(0).channels]
        process = start_peer(stack, PEERS[contender].module, *arguments)
    return stack.enter_context(pump(kafka, topic, output, process))


def _turn(running, slices, share):
    """A slow peer gets a share of the records, and its seconds are scaled to all of them."""
    return share * running.push(next(slices))
