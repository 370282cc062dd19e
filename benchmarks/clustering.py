"""For docs/methods/clustering.md: python -m benchmarks.clustering [PART...] [--data DIR]."""

import argparse
from pathlib import Path

import numpy as np
from betula_cluster import Betula
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.models import CFTree, TwoStep
from furnacewatch.models.clustering.kmeans import nearest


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
    for kind in ("wall", "blobs", "random walk"):
        for count, channels in (2000, 32), (200_000, 8), (200_000, 32), (50_000, 400):
            rows = generated(kind, count, channels)
            ours = CFTree(max_leaves=256).partial_fit(rows).subcluster_centers_
            theirs = Betula(max_leaves=256, branching=8, leaf_cap=8).partial_fit(rows)
            errors = [nearest(rows, it)[1].mean() for it in (ours, theirs.microcluster_centers_)]
            print(f"{kind}, {count} x {channels}: {errors[0] / errors[1]:.2f} of betula's error")


def sets(data):
    """S1, S3 and Unbalance (Fränti and others), in file order and nine shuffles."""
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
    parts = {part.__name__: part for part in (tree, sets, walls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part is called {unknown.pop()}")
    with threadpool_limits(1):
        for name in arguments.parts or parts:
            print(f"\n{name}")
            parts[name](arguments.data)


if __name__ == "__main__":
    main()
