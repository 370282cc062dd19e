"""The figures of docs/clustering.md: python -m benchmarks.clustering [PART...] [--data DIR].

Times are CPU seconds on one thread, with the peer run in turn in the same process.
"""

import argparse
import multiprocessing
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.models.clustering.indices import dunn_index
from furnacewatch.models.clustering.kmeans import nearest

TREE_ROWS, DUNN_ROWS = 200_000, 31_986


def race(*runs, rounds=7):
    """For each run, its last result and its seconds in each round after a warm-up."""
    seconds, results = np.empty((len(runs), rounds + 1)), [None] * len(runs)
    for turn in range(rounds + 1):
        for index, run in enumerate(runs):
            start = time.process_time()
            results[index] = run()
            seconds[index, turn] = time.process_time() - start
    return results, seconds[:, 1:]


def lead(ours, theirs):
    ratios = theirs / ours
    return f"{np.median(ratios):.1f} times ({ratios.min():.1f} to {ratios.max():.1f})"


def generated(kind, rows, channels):
    random = np.random.default_rng(101)
    if kind == "wall":
        values = Wall(101, per_level=channels // 8).take(rows).values
    else:
        values = random.normal(size=(rows, channels))
    if kind == "blobs":
        values += random.normal(0, 3, (6, channels))[random.integers(6, size=rows)]
    if kind == "random walk":
        values = values.cumsum(axis=0)
    return (values - values.mean(axis=0)) / values.std(axis=0)


def tree(_):
    """Error is the mean squared distance from a row to the nearest leaf."""
    from betula_cluster import Betula

    from furnacewatch.models import CFTree

    cases = [("blobs", 8, 512), ("wall", 8, 512), ("random walk", 8, 256)]
    for kind, channels, budget in [
        *cases,
        ("blobs", 32, 256),
        ("wall", 32, 256),
        ("wall", 400, 256),
    ]:
        rows = generated(kind, TREE_ROWS // (4 if channels > 32 else 1), channels)
        (ours, *peers), seconds = race(
            lambda rows=rows, budget=budget: CFTree(max_leaves=budget).partial_fit(rows),
            *(
                lambda rows=rows, budget=budget, width=width: Betula(
                    max_leaves=budget, branching=width, leaf_cap=width
                ).partial_fit(rows)
                for width in (8, 32)
            ),
        )
        error = nearest(rows[::10], ours.subcluster_centers_)[1].mean()
        speed = len(rows) / np.median(seconds[0]) / 1e6
        print(f"{kind}, {channels} channels, {budget} leaves: {speed:.1f} million rows/s")
        for width, peer, theirs in zip((8, 32), peers, seconds[1:], strict=True):
            share = error / nearest(rows[::10], peer.microcluster_centers_)[1].mean()
            print(f"  betula, branching {width}: {lead(seconds[0], theirs)}, {share:.2f} its error")


def _dunn_peak_megabytes(rows, labels):
    dunn_index(rows, labels)
    status = Path("/proc/self/status").read_text()  # getrusage would include the parent's peak
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def dunn(_):
    from genieclust.cluster_validity import generalised_dunn_index
    from sklearn.cluster import KMeans

    for kind in ("wall", "blobs", "one cloud"):
        rows = generated(kind, DUNN_ROWS, 8)
        labels = KMeans(6, random_state=0).fit_predict(rows)
        (ours, theirs), seconds = race(
            lambda rows=rows, labels=labels: dunn_index(rows, labels),
            lambda rows=rows, labels=labels: generalised_dunn_index(rows, labels, 1, 1),
            rounds=2,
        )
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            peak = fresh.apply(_dunn_peak_megabytes, (rows, labels))
        print(
            f"{kind}: {ours:.9f} in {seconds[0].mean():.3f} s, genieclust {theirs:.9f} in "
            f"{seconds[1].mean():.2f} s: {lead(*seconds)}; the whole process {peak:.0f} MB"
        )


def sets(data):
    """S1, S3 and Unbalance (Fränti and others), in file order and nine shuffles."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score

    from furnacewatch.models import CFTree, TwoStep

    if data is None:
        print("left out: name the folder that holds clusters/ with --data")
        return
    for name in ("s1", "s3", "unbalance"):
        rows = np.loadtxt(data / "clusters" / f"{name}.data.gz")
        truth = np.loadtxt(data / "clusters" / f"{name}.labels0.gz")
        k = len(np.unique(truth))
        shuffles = (np.random.default_rng(seed).permutation(len(rows)) for seed in range(9))
        orders = [np.arange(len(rows)), *shuffles]
        print(f"{name}, {k} clusters: mean and least adjusted Rand index")
        for model in (
            KMeans(k, n_init=10, random_state=0),
            TwoStep(k),
            TwoStep(k, refine=False),
            TwoStep(k, noise=0.25),
            CFTree(k),
            TwoStep(),
            CFTree(),
        ):
            found = [(truth[order], model.fit_predict(rows[order])) for order in orders]
            scores = [adjusted_rand_score(*pair) for pair in found]
            counts = sorted({int(labels.max()) + 1 for _, labels in found})
            print(f"  {np.mean(scores):.4f}  {min(scores):.4f}  k {counts}  {model}")


def walls(_):
    """How often each automatic choice finds the number of profiles."""
    from sklearn.metrics import adjusted_rand_score

    from furnacewatch.models import CFTree, TwoStep

    for levels, per_level in ((8, 4), (16, 25)):
        scores = {CFTree: [], TwoStep: []}
        for seed in range(1000, 1040):
            wall = Wall(seed, levels=levels, per_level=per_level)
            chunk = wall.take(3000)
            for estimator, results in scores.items():
                model = estimator().fit(chunk.values / wall.deviations)
                right = model.n_clusters_ == len(wall.shapes)
                results.append((right, adjusted_rand_score(chunk.profiles, model.labels_)))
        for estimator, results in scores.items():
            right, agreement = np.array(results).T
            print(
                f"{levels * per_level} sensors, {estimator.__name__}: the right count on "
                f"{right.sum():.0f} of {len(right)}; adjusted Rand index {agreement.mean():.3f}"
            )


def main():
    parts = {part.__name__: part for part in (tree, dunn, sets, walls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part is called {unknown.pop()}")
    import sklearn.cluster  # noqa: F401  # the limit reaches only thread pools that are loaded

    with threadpool_limits(1):
        for name in arguments.parts or parts:
            print(f"\n{name}")
            parts[name](arguments.data)


if __name__ == "__main__":
    main()
