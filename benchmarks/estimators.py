"""The speed suite's part for the Python interface: each estimator and function beside a peer.

Both sides run in this process on one thread, after one call that is not timed. The rows are
simulated.
"""

import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial

import fast_mine
import numpy as np
from betula_cluster import Betula
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from benchmarks.clustering import generated
from benchmarks.timing import Timing, in_turns
from furnacewatch.connectors.simulator.strip import roll
from furnacewatch.models import CFTree, KECAClustering, TwoStep, dunn_index, mic

LEAST_SECONDS = 0.2  # a quick job is repeated for this long
K = 5


def timings(rounds: int) -> Iterator[Timing]:
    with threadpool_limits(1):
        for jobs in (tree_jobs, clustering_jobs, dunn_jobs, mic_jobs):
            for job, ours, peer, theirs in jobs():
                ours(), theirs()
                both = {"ours": partial(per_call, ours), "theirs": partial(per_call, theirs)}
                seconds = in_turns(both, rounds)
                yield Timing("Python", job, seconds["ours"], peer, seconds["theirs"])
    yield first_answer(rounds)


def per_call(run):
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < LEAST_SECONDS:
        run()
        calls += 1
    return spent / calls


def betula(**options):
    """At our budget, with the branching at which it is fastest."""
    return Betula(K, **{"max_leaves": 256, "branching": 8, "leaf_cap": 8} | options)


def feed(make, pieces):
    model = make()
    for piece in pieces:
        model.partial_fit(piece)


def tree_jobs():
    """Both trees keep a variance for each channel."""
    sizes = (200_000, 8), (200_000, 32), (50_000, 400), (2000, 32)
    for count, channels, calls in [*((*size, 1) for size in sizes), (200_000, 32, 2000)]:
        pieces = np.split(generated("wall", count, channels), calls)
        job = f"`CFTree.partial_fit`, {count:,} x {channels}" + " in hundreds" * (calls > 1)
        yield job, partial(feed, CFTree, pieces), "betula-cluster", partial(feed, betula, pieces)


def clustering_jobs():
    rows = generated("wall", 200_000, 32)
    ours, theirs = CFTree(K), betula(method="kmeans")
    for method in ("fit_predict", "predict"):
        our_call, their_call = (partial(getattr(it, method), rows) for it in (ours, theirs))
        yield f"`CFTree.{method}`, 200,000 x 32", our_call, "betula-cluster", their_call
        theirs.fit(rows)
    yield (
        "`TwoStep.fit_predict`, 20,000 x 32",
        partial(TwoStep(K).fit_predict, rows[:20_000]),
        "betula-cluster with Ward merging, a simpler distance",
        partial(betula(method="ward", max_leaves=512).fit_predict, rows[:20_000]),
    )
    coils = roll().values
    yield (
        f"`KECAClustering`, the paper's search, {len(coils)} x 11",
        partial(KECAClustering(scaling="standard", search="paper").fit_predict, coils),
        "a numpy and scikit-learn script",
        partial(keca_script, coils),
    )


def keca_script(rows):
    distances = pdist((rows - rows.mean(axis=0)) / rows.std(axis=0))
    squares, found = squareform(distances**2), []
    for sigma in np.median(distances) * np.linspace(0.1, 0.2, 5):
        values, vectors = np.linalg.eigh(np.exp(np.maximum(squares / (-2 * sigma**2), -200)))
        best = np.argsort(-values * vectors.sum(axis=0) ** 2)[:6]
        for count in range(2, 7):
            points = vectors[:, best[:count]] * np.sqrt(values[best[:count]])
            points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-100)
            model = KMeans(count, n_init=1, random_state=0).fit(points)
            sizes = np.bincount(model.labels_, minlength=count)
            sums, same = model.cluster_centers_ * sizes[:, None], sizes @ sizes
            within, total = (sums**2).sum(), (sums.sum(axis=0) ** 2).sum()
            across = (total - within) / (len(rows) ** 2 - same)
            found.append(((within - len(rows)) / (same - len(rows)) - across, model.labels_))
    return max(found, key=lambda scored: scored[0])[1]


def dunn_jobs():
    for kind, count, channels in ("wall", 31_986, 8), ("one cloud", 4000, 400):
        rows = generated(kind, count, channels)
        labels = KMeans(6, random_state=0).fit_predict(rows)
        ours, theirs = partial(dunn_index, rows, labels), partial(dunn_script, rows, labels)
        np.testing.assert_allclose(ours(), theirs())
        yield f"`dunn_index`, {kind}, {count:,} x {channels}", ours, "a numpy script", theirs


def dunn_script(rows, labels, block=256):
    """All pairs by matrix products, which is faster than genieclust."""
    groups = [rows[labels == label] for label in np.unique(labels)]
    norms, gap, diameter = [(group**2).sum(axis=1) for group in groups], np.inf, 0.0
    for a, b in zip(*np.tril_indices(len(groups)), strict=True):
        for start in range(0, len(groups[a]), block):
            these, those = slice(start, start + block), slice(start + block if a == b else None)
            squares = -2 * groups[a][these] @ groups[b][those].T
            squares += norms[b][those]
            if a == b:
                diameter = max(diameter, (squares.max(axis=1) + norms[a][these]).max())
            else:
                gap = min(gap, (squares.min(axis=1) + norms[a][these]).min())
    return np.sqrt(gap / diameter)


def mic_jobs():
    random = np.random.default_rng(0)
    x = random.normal(size=5916)
    y = np.sin(3 * x) + random.normal(size=len(x))
    for job, pair in {
        "two numbers, 500 rows": (x[:500], y[:500]),
        "a number and a label, 5,916 rows": (x, (y > 0).astype(float)),
    }.items():
        np.testing.assert_allclose(mic(*pair), mine(*pair))
        yield f"`mic`, {job}", partial(mic, *pair), "fast-mine", partial(mine, *pair)


def mine(x, y):
    problem = fast_mine.MineProblem(x, y, len(x))
    return fast_mine.mine_mic(fast_mine.mine_compute_score(problem, fast_mine.MineParameter()))


def first_answer(rounds):
    """Nearly all of ours goes to importing scikit-learn and numba."""

    def seconds(module, name):
        rows = "numpy.random.default_rng(0).normal(size=(1000, 8))"
        code = f"import numpy; from {module} import {name}; {name}().fit({rows})"
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run([sys.executable, "-c", code], check=True)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    ours = partial(seconds, "furnacewatch.models", "CFTree")
    taken = in_turns({"ours": ours, "theirs": partial(seconds, "betula_cluster", "Betula")}, rounds)
    job = "A new process imports `CFTree` and fits 1,000 x 8"
    return Timing("Python", job, taken["ours"], "betula-cluster", taken["theirs"])
