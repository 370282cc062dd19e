"""The figures of docs/methods/detector.md: python -m benchmarks.detection [PART...] [--data DIR].

The monitor runs through `replay`, with default settings but for those named here.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from benchmarks import detection_peers as peers
from benchmarks import planted as real
from benchmarks.slow_walls import WALLS
from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.connectors.simulator.wall_events import DAY, SENSOR_FAILURES
from furnacewatch.daemon.engine.replay import replay
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load
from tests.monitors.harness import Driver, batch_of
from tests.monitors.walls import WARMUP, count_events, incidents_of, outliers_of, plain, watch

SHAPES = {32: {}, 400: {"levels": 16, "per_level": 25}}
ON_BLAST = 185_000


def runs_in(flags):
    return int((np.diff(flags.astype(int), prepend=0) == 1).sum())


def furnace(options):
    chosen = ["running.channel=CB_FLOW", f"running.above={ON_BLAST}"]
    settings, recording = load(options.data / "furnace-10min/bf3.csv", FileOptions(set=chosen))
    rows, untouched = recording.rows, replay(recording, settings)
    running = np.flatnonzero(rows.values[:, 0] > ON_BLAST)
    judged = (untouched.judged.sort("row")["state"] == "monitoring").to_numpy()
    days, process = judged.sum() / 144, (untouched.incidents["queue"] == "process").sum()
    flagged = outliers_of(untouched)[judged].mean()
    instrument = len(untouched.incidents) - process
    print(
        f"furnacewatch: {flagged:.2%} flagged, {process / days:.2f} "
        f"process and {instrument / days:.2f} instrument incidents a day, "
        f"{judged.mean():.1%} of rows judged, {count_events(untouched, 'retrained')} retrains"
    )
    flags = peers.sliding_mahalanobis(rows.values[running], 2016)[2016:] > 1
    print(f"sliding Mahalanobis: {flags.mean():.2%}, {runs_in(flags) * 144 / len(flags):.2f} a day")
    stays = untouched.verdicts["profile"].drop_nulls().rle().struct.unnest()
    print(
        f"{stays['value'].filter(stays['value'] > 0).n_unique()} profiles, {len(stays)} stays, "
        f"of {stays['len'].median() / 6:.1f} hours at the median"
    )


def show(name, figures):
    print(f"{name}: {', '.join(f'{value:.3g} {what}' for what, value in figures.items())}")


def planted(options):
    for detect in (real.furnacewatch, real.baseline)[: 1 if options.alone else None]:
        rows = {it: real.measure(it(options.data), range(3), detect) for it in real.PLANTS}
        for plant, figures in rows.items():
            show(f"{detect.__name__}, {plant.__name__}", figures)
        show("  mean", pl.DataFrame(list(rows.values())).mean().row(0, named=True))


def slow_walls(options):
    for name, wall in WALLS.items():
        show(name, wall.measure(range(5)))


def skab_figures(data, detect=None):
    """`detect` flags rows as a peer would. Without it the monitor does."""
    truth, flags = [], []
    for path in sorted((data / "skab").glob("*.csv")):
        chosen = FileOptions(ignore=["anomaly", "changepoint"], set=["warmup=400"])
        settings, recording = load(path, chosen)
        truth += (pl.read_csv(path, separator=";")["anomaly"][400:] > 0).to_list()
        found = (
            detect(recording.rows.values) if detect else outliers_of(replay(recording, settings))
        )
        flags += found[400:].tolist()
    truth, flags = np.array(truth), np.array(flags)
    f1 = 2 * (flags & truth).sum() / (flags.sum() + truth.sum())
    return {"F1": f1, "% false alarms": 100 * flags[~truth].mean()}


def skab(options):
    show("furnacewatch", skab_figures(options.data))
    residual = skab_figures(options.data, lambda rows: peers.channel_residual(rows, 400) > 1)
    show("per-channel residual", residual)
    show("always alarming", skab_figures(options.data, lambda rows: np.ones(len(rows), bool)))


def frozen_monitor(rows, warmup):
    return plain(rows, warmup=warmup, learn=False).verdicts["score"].fill_null(0).to_numpy()


def tep_figures(data, peer=None):
    """A peer's limit is chosen afterwards, for 1% false alarms. The monitor has its own."""
    training = np.loadtxt(data / "tep/d00.dat").T
    runs = (np.loadtxt(data / f"tep/d{fault:02}_te.dat") for fault in range(11))
    normal, *faulty = (
        (peer or frozen_monitor)(np.vstack([training, it]), 500)[500:] for it in runs
    )
    limit = np.quantile(normal, 0.99) if peer else 1
    caught = [(scores[160:] > limit).mean() for scores in faulty]
    false = 100 * (normal > limit).mean()
    return {"flagged": np.mean(caught), "of fault 10": caught[-1], "% false alarms": false}


def tep(options):
    show("furnacewatch", tep_figures(options.data))
    others = (peers.smoothed_mahalanobis, peers.centre_distance, peers.half_space_trees)
    for peer in () if options.alone else others:
        show(peer.__name__, tep_figures(options.data, peer))


def hot_spots(options):
    for sensors, shape in SHAPES.items():
        for size in (None, 5.0):
            ours, theirs = [], []
            for seed in options.seeds:
                wall = Wall(seed, **shape)
                starts = range(WARMUP + 200, 11_000, 250)
                spots = [wall.place("hot_spot", start, size=size) for start in starts]
                chunk, replayed = watch(wall, 11_200)
                flags, incidents = outliers_of(replayed), incidents_of(replayed, "process")
                peer = peers.nearest_centre_residuals(chunk.values, WARMUP, len(wall.shapes))
                for spot in spots:
                    early, name = slice(spot.start, spot.start + 5), wall.channels[spot.sensors[0]]
                    during = [it for it in incidents if spot.start - 5 <= it.start < spot.stop]
                    ours.append(flags[early].any() and any(it.channels[0] == name for it in during))
                    worst = peer[early].max(axis=0)
                    theirs.append(worst.max() > 1 and worst.argmax() == spot.sensors[0])
            print(
                f"{sensors} sensors, {len(ours)} hot spots of {size or '5 to 30'} deviations: "
                f"furnacewatch {np.mean(ours):.1%}, nearest centre {np.mean(theirs):.1%}"
            )


def steady(options):
    for sensors, shape in SHAPES.items():
        false, peer, retrains, agreement, given_k = 0, 0, 0, [], []
        for seed in options.seeds:
            wall = Wall(seed, **shape)
            chunk, replayed = watch(wall, WARMUP + 30_000)
            false += len(replayed.incidents)
            retrains += count_events(replayed, "retrained")
            truth, k = chunk.profiles[WARMUP:], len(wall.shapes)
            agreement.append(adjusted_rand_score(truth, replayed.verdicts["profile"][WARMUP:]))
            model = KMeans(k, n_init=3, random_state=0).fit(chunk.values[:WARMUP])
            given_k.append(adjusted_rand_score(truth, model.predict(chunk.values[WARMUP:])))
            flags = peers.nearest_centre_residuals(chunk.values, WARMUP, k).max(axis=1) > 1
            peer += runs_in(flags[1:] & flags[:-1])
        spans = 3 * len(options.seeds)
        print(
            f"{sensors} sensors: {false / spans:.2f} false incidents in 10,000 rows (peer "
            f"{peer / spans:.2f}), {retrains} retrains; lowest adjusted Rand index "
            f"{min(agreement):.3f} (k-means with k given {min(given_k):.3f})"
        )


def changes(options):
    retrains, agreement, late = [], [], []
    for seed in options.seeds:
        wall = Wall(seed)
        wall.place("shift", 3000)
        retrains.append(count_events(watch(wall, 15_000)[1], "retrained"))
        chunk, replayed = watch(Wall(seed, tour=False), WARMUP + 30_000)
        found = replayed.verdicts["profile"][WARMUP:]
        agreement.append(adjusted_rand_score(chunk.profiles[WARMUP:], found))
        late.append(len(replayed.incidents))
    print(f"retrains after a uniform shift: {min(retrains)} to {max(retrains)}")
    print(
        f"profiles missing from the warm-up: lowest adjusted Rand index {min(agreement):.3f}, "
        f"{np.mean(late):.1f} incidents in 30,000 rows"
    )


def failures(options):
    for sensors, shape in SHAPES.items():
        right = {kind: [] for kind in (*SENSOR_FAILURES, "short", "reversed")}
        for seed in options.seeds:
            wall = Wall(seed, **shape)
            events = [wall.place(kind, 1200 + 1000 * n) for n, kind in enumerate(right)]
            replayed = watch(wall, 1200 + 1000 * len(right))[1]
            for event in events:
                names = {wall.channels[sensor] for sensor in event.sensors}
                during = [
                    it
                    for it in incidents_of(replayed)
                    if event.start - 5 <= it.start < event.stop + 50
                ]
                queues = {it.queue for it in during if names & set(it.channels)}
                right[event.kind].append(queues == {"instrument"})
        told = ", ".join(f"{kind} {sum(hits)}/{len(hits)}" for kind, hits in right.items())
        print(f"{sensors} sensors, in the instrument queue alone: {told}")


def names(options):
    meant = {"peel_off": "hot_spot", "scaffold": "cold_patch", "leak": "cold_patch"}
    for sensors, shape in SHAPES.items():
        told = []
        for kind in ("peel_off", "scaffold", "leak", "channeling", "ring_shift"):
            found = []
            for seed in options.seeds:
                wall = Wall(seed, **shape)
                event = wall.place(kind, 1500)
                incidents = incidents_of(watch(wall, min(event.stop + 100, 3000))[1], "process")
                found.append({it.kind for it in incidents if it.start >= 1495})
            named = sum(meant.get(kind, kind) in kinds for kinds in found)
            told.append(f"{kind} {sum(map(bool, found))} found, {named} named")
        print(f"{sensors} sensors, of {len(options.seeds)} each: {'; '.join(told)}")


def creep(options):
    for sensors, shape in SHAPES.items():
        days, standing = [], 0
        for seed in options.seeds:
            wall = Wall(seed, **shape)
            name = wall.channels[wall.place("creep", 2000).sensors[0]]
            own = [
                it for it in incidents_of(watch(wall, 2000 + 30 * DAY)[1]) if it.channels[0] == name
            ]
            days.append(min((it.start - 2000 for it in own), default=np.inf) / DAY)
            standing += any(it.kind == "creep" and it.end is None for it in own)
        print(
            f"{sensors} sensors: an incident after {np.median(days):.1f} days, {max(days):.1f} at "
            f"most; still open after 30 days in {standing} of {len(days)}"
        )


def speed(options):
    for sensors, shape in SHAPES.items():
        wall = Wall(options.seeds[0], **shape)
        driver = Driver({"kind": "profile", "channels": wall.geometry()})
        batch = batch_of(wall.take(WARMUP + 100_000).values)
        driver.feed(batch.take(slice(2 * WARMUP)))
        pipeline = driver.pipeline
        polls = [batch.take(slice(at, at + 125)) for at in range(2 * WARMUP, len(batch), 125)]
        start = time.process_time()
        for poll in polls:
            pipeline.process(pipeline.group(poll))
        each = (time.process_time() - start) / (125 * len(polls))
        watcher, start = driver.watcher(), time.process_time()
        watcher.fit(watcher.settings, watcher.training(), 0)
        print(
            f"{sensors} sensors: {each * 1e6:.2f} us a row through the pipeline, 125 rows a call; "
            f"a fit takes {(time.process_time() - start) * 1e3:.0f} ms"
        )


PARTS = (planted, slow_walls, furnace, skab, tep)
PARTS += (hot_spots, steady, changes, failures, names, creep, speed)


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--walls", type=int, default=10)
    parser.add_argument("--alone", action="store_true", help="leave out the slow peers")
    options = parser.parse_args()
    options.seeds = range(options.first_seed, options.first_seed + options.walls)
    warnings.filterwarnings("ignore", module="benchmarks.detection_peers")
    for name in options.parts or parts:
        print(f"== {name}")
        parts[name](options)


if __name__ == "__main__":
    main()
