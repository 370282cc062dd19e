"""What a good engineer would write for each record kind, with scikit-learn and river.

Each judges a whole poll at once, and refits about as often as furnacewatch does. None tries rival
models, explains a verdict, checks for drift, or keeps a checkpoint or an inspection queue.

    python -m benchmarks.kind_peers kafka SETTINGS_JSON BOOTSTRAP
    python -m benchmarks.kind_peers file SETTINGS_JSON OUT ROWS_CSV [LABELS_CSV]
"""

import heapq
import itertools
import sys
from collections import defaultdict, deque
from pathlib import Path

import numpy as np
import orjson
import sklearn

POLL = 2000


class Normal:
    """Mahalanobis distance, as a share of that which one row in 200 exceeds."""

    def __init__(self, rows):
        from sklearn.covariance import OAS

        self.centre, self.scale = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0) + 1e-9
        self.covariance = OAS().fit(self.scaled(rows))
        self.limit = np.quantile(self.covariance.mahalanobis(self.scaled(rows)), 0.995)

    def scaled(self, rows):
        return np.nan_to_num((rows - self.centre) / self.scale)

    def score(self, rows):
        scaled = self.scaled(rows)
        return np.sqrt((scaled @ self.covariance.precision_ * scaled).sum(axis=1) / self.limit)


class Peer:
    """One asset. `judge` returns the verdicts' columns, and `learn` then takes the same rows."""

    history, warmup = 2000, 200

    def __init__(self, settings):
        self.settings, self.labels, self.numbers = settings, [], itertools.count()
        self.rows, self.seen, self.fitted_at = deque(maxlen=self.history), 0, 0
        self.normal = None

    def post(self, label):
        heapq.heappush(self.labels, (label["ts"], next(self.numbers), label))

    def labels_before(self, time):
        while self.labels and self.labels[0][0] < time:
            yield heapq.heappop(self.labels)[2]

    def take(self, records):
        names = self.settings["channels"]
        rows = np.array([[record.get(name) for name in names] for record in records], float)
        columns = self.judge(records, rows)
        self.rows.extend(rows)
        self.seen += len(rows)
        if self.seen - self.fitted_at >= self.patience():
            self.fitted_at = self.seen
            self.refit(np.array(self.rows))
        return columns

    def patience(self):
        return self.warmup

    def refit(self, rows):
        self.normal = Normal(rows)

    def scores(self, rows):
        return self.normal.score(rows) if self.normal else np.full(len(rows), np.nan)


class Silicon(Peer):
    """The mean of an online regression and boosted trees, with an interval from recent errors."""

    rates = np.array([[0.5], [0.2], [0.08], [0.02]])

    def __init__(self, settings):
        from river import linear_model, optim

        super().__init__(settings)
        self.online, self.trees = linear_model.LinearRegression(optim.SGD(0.002)), None
        self.assays, self.averages = deque([0.45] * 6, 6), 0.0
        self.examples, self.errors = deque(maxlen=16_000), deque([0.0], 500)
        self.standing, self.learned, self.grown_at = None, 0, 0

    def judge(self, records, rows):
        scaled = self.normal.scaled(rows) if self.normal else np.zeros_like(rows)
        inputs, checks = [], []
        for record, row in zip(records, scaled, strict=True):
            for label in self.labels_before(record["ts"] - 40 * 60_000):
                if self.standing and 0 < label["si"] < 6:
                    self.learn(label["si"])
                    checks.append((len(inputs) - 1, label["si"]))
            self.averages += self.rates * (row - self.averages)
            last = self.assays[-1]
            features = [it - last for it in self.assays] + (row - self.averages).ravel().tolist()
            self.standing = last, features, dict(enumerate(features))
            inputs.append([last, self.online.predict_one(self.standing[2]), *features])
        inputs = np.array(inputs)
        change = inputs[:, 1]
        if self.trees:
            change = (change + self.trees.predict(inputs[:, 2:])) / 2
        forecast = inputs[:, 0] + change
        low, high = np.quantile(self.errors, [0.05, 0.95])
        self.errors.extend(assay - forecast[row] for row, assay in checks if row >= 0)
        if self.learned - self.grown_at >= np.clip(0.4 * self.grown_at, 30, 1000):
            self.grow()
        interval = {"low": forecast + low, "high": forecast + high}
        return {"score": self.scores(rows), "forecast": forecast, **interval}

    def learn(self, assay):
        last, features, named = self.standing
        self.online.learn_one(named, assay - last)
        self.examples.append([assay - last, *features])
        self.assays.append(assay)
        self.learned += 1

    def grow(self):
        from sklearn.ensemble import HistGradientBoostingRegressor

        examples, self.grown_at = np.array(self.examples), self.learned
        trees = HistGradientBoostingRegressor(max_iter=60, max_depth=4, early_stopping=False)
        self.trees = trees.fit(examples[:, 1:], examples[:, 0])


class Caster(Peer):
    """Extra trees on the latest labelled slabs, with the good ones thinned to 3,000."""

    def __init__(self, settings):
        super().__init__(settings)
        self.codes, self.unlabelled = defaultdict(itertools.count().__next__), {}
        self.examples, self.risks = deque(maxlen=20_000), deque([1.0], 500)
        self.forest, self.learned, self.grown_at = None, 0, 0

    def judge(self, records, rows):
        codes = [[self.codes[it[name]] for name in self.settings["categories"]] for it in records]
        features, risks = np.hstack([np.nan_to_num(rows), codes]), np.full(len(rows), np.nan)
        if self.forest:
            good, bad = self.forest.predict_proba(features).T
            risks = bad * self.kept / (bad * self.kept + good)
            self.risks.extend(risks)
        self.unlabelled |= zip((record["slab"] for record in records), features, strict=True)
        for label in self.labels_before(records[-1]["ts"]):
            if (slab := self.unlabelled.pop(label["slab"], None)) is not None:
                self.examples.append((slab, label["defect"]))
                self.learned += 1
        if self.learned - self.grown_at >= np.clip(0.25 * self.grown_at, 200, 5000):
            self.grow()
        inspect = risks > np.quantile(self.risks, 0.95)
        return {"score": self.scores(rows), "risk": risks, "inspect": inspect}

    def grow(self):
        from sklearn.ensemble import ExtraTreesClassifier

        X, y = map(np.array, zip(*self.examples, strict=True))
        self.kept, self.grown_at = min(3000 / len(y), 1), self.learned
        kept = (y == 1) | (np.random.default_rng(0).random(len(y)) < self.kept)
        if y.any():
            leaf = int(np.clip(kept.sum() // 300, 2, 10))
            forest = ExtraTreesClassifier(250, min_samples_leaf=leaf, max_features=0.3)
            self.forest = forest.fit(X[kept], y[kept])


class Strip(Peer):
    """Kernel PCA through Nystrom's approximation, then the k-means of best silhouette."""

    history, warmup = 5000, 300

    def patience(self):
        return np.clip(self.fitted_at, self.warmup, self.history)

    def refit(self, rows):
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA
        from sklearn.kernel_approximation import Nystroem
        from sklearn.metrics import silhouette_score
        from sklearn.pipeline import make_pipeline

        super().refit(rows)
        self.embed = make_pipeline(Nystroem(n_components=200, random_state=0), PCA(10))
        points = self.embed.fit_transform(self.normal.scaled(rows))
        self.means = max(
            (KMeans(k, n_init=3, random_state=0).fit(points) for k in range(2, 11)),
            key=lambda it: silhouette_score(points, it.labels_, sample_size=1000, random_state=0),
        )
        labels = self.means.labels_
        self.normals = [Normal(rows[labels == label]) for label in np.unique(labels)]

    def judge(self, records, rows):
        if self.normal is None:
            return {"score": self.scores(rows)}
        clusters = self.means.predict(self.embed.transform(self.normal.scaled(rows)))
        scores = np.min([normal.score(rows) for normal in self.normals], axis=0)
        return {"score": scores, "cluster": clusters, "test": scores > 0.9}


class Fleet(Peer):
    """PCA and the Gaussian mixture of best BIC. Furnaces are ranked every eighth report."""

    history, warmup = 7200, 1000

    def __init__(self, settings):
        super().__init__(settings)
        self.recent, self.ranks, self.ranked_at = defaultdict(lambda: deque(maxlen=24)), {}, 0

    def patience(self):
        return self.warmup if not self.fitted_at else 3 * 300 * len(self.recent)

    def refit(self, rows):
        from sklearn.decomposition import PCA
        from sklearn.mixture import GaussianMixture

        super().refit(rows)
        self.embed = PCA(4).fit(self.normal.scaled(rows))
        points = self.embed.transform(self.normal.scaled(rows))
        mixtures = (GaussianMixture(k, random_state=0).fit(points) for k in range(2, 9))
        self.mixture = min(mixtures, key=lambda mixture: mixture.bic(points))

    def judge(self, records, rows):
        scaled = self.normal.scaled(rows) if self.normal else np.zeros_like(rows)
        standings = []
        for number, (record, row) in enumerate(zip(records, scaled, strict=True), self.seen):
            standings.append(self.ranks.get(record["asset"], (0, 0)))
            self.recent[record["asset"]].append(row)
            if self.normal and number - self.ranked_at >= 8 * len(self.recent):
                self.ranked_at = number
                self.rank()
        groups, ranks = np.array(standings).T
        return {"score": self.scores(rows), "group": groups, "rank": ranks}

    def rank(self):
        usual = np.array([np.median(rows, axis=0) for rows in self.recent.values()])
        groups, scores = self.mixture.predict(self.embed.transform(usual)), usual[:, :10].mean(1)
        ranks = 1 + ((groups[:, None] == groups) & (scores > scores[:, None])).sum(axis=1)
        self.ranks = dict(zip(self.recent, zip(groups, ranks, strict=True), strict=True))


PEERS = {"silicon": Silicon, "caster": Caster, "strip": Strip, "fleet": Fleet}


class Plant:
    def __init__(self, settings):
        self.pooled = settings["kind"] == "fleet"
        self.peers = defaultdict(lambda: PEERS[settings["kind"]](settings))

    def post(self, label):
        self.peers[label["asset"]].post(label)

    def verdicts(self, records):
        groups = defaultdict(list)
        for record in records:
            groups["" if self.pooled else record["asset"]].append(record)
        for name, own in groups.items():
            columns = self.peers[name].take(own)
            columns["outlier"] = columns["score"] > 1
            cells = zip(*(column.tolist() for column in columns.values()), strict=True)
            for record, row in zip(own, cells, strict=True):
                time, asset = record["ts"], record["asset"]
                verdict = {"id": f"{asset}:{time}", "time": time, "asset": asset}
                verdict.update(zip(columns, row, strict=True), state="monitoring", model_version=1)
                yield verdict


def on_kafka(settings, bootstrap):
    from benchmarks.peers import connect

    plant, rows = Plant(settings), settings["topic"]
    topics = [rows, *([settings["labels"]["topic"]] if "labels" in settings else [])]
    consumer, producer = connect(bootstrap, *topics)
    while True:
        records = []
        for message in consumer.consume(POLL, 0.05):
            take = records.append if message.topic() == rows else plant.post
            take(orjson.loads(message.value()))
        for verdict in plant.verdicts(records):
            producer.produce(settings["output"], orjson.dumps(verdict), verdict["asset"])
        producer.poll(0)


def on_files(settings, out, rows, labels=None):
    """Chunks grow with the rows seen, so that a short file is not all warm-up."""
    import pandas as pd
    import plotly.graph_objects as go

    plant, table, verdicts = Plant(settings), pd.read_csv(rows), []
    for label in pd.read_csv(labels).to_dict("records") if labels else ():
        plant.post(label)
    while (done := len(verdicts)) < len(table):
        chunk = table[done : done + np.clip(done // 4, 200, POLL)]
        verdicts += plant.verdicts(chunk.to_dict("records"))
    Path(out).mkdir(exist_ok=True)
    verdicts = pd.DataFrame(verdicts)
    verdicts.to_csv(Path(out, "verdicts.csv"), index=False)
    shown = verdicts[:: len(verdicts) // 2000 + 1].set_index("time").select_dtypes("number")
    lines = [go.Scatter(x=shown.index, y=shown[name], name=name) for name in shown]
    go.Figure(lines).write_html(Path(out, "report.html"))


if __name__ == "__main__":
    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    {"kafka": on_kafka, "file": on_files}[sys.argv[1]](orjson.loads(sys.argv[2]), *sys.argv[3:])
