"""Consumer loops that a good engineer would write with other libraries.

Each reads the same rows and writes one verdict per record. None has a checkpoint, an inspection
queue or a drift check. Usage: python -m benchmarks.peers PEER BOOTSTRAP TOPICS OUTPUTS CHANNEL...
"""

import gc
import operator
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from furnacewatch.connectors.kafka.properties import for_consumer

POLL, CLUSTERS, LEAVES = 2000, 5, 256
FETCHING = {
    name: it for name, it in for_consumer({}).items() if "fetch" in name or "queued" in name
}
SENDING = {"queue.buffering.max.messages": 0, "delivery.report.only.error": True}


class Minibatch:
    """A CF-tree and minibatch k-means, both updated with each poll."""

    def __init__(self, tree):
        from sklearn.cluster import MiniBatchKMeans

        self.tree = tree
        self.means = MiniBatchKMeans(CLUSTERS, compute_labels=False, random_state=0)
        self.early, self.scale = [], None

    def judge(self, rows):
        if self.scale is None:
            self.early.append(rows)
            if sum(map(len, self.early)) < 100:
                return [0] * len(rows), [0.0] * len(rows)
            first = np.vstack(self.early)
            self.centre, self.scale = np.nanmean(first, axis=0), np.nanstd(first, axis=0) + 1e-9
            self.means.partial_fit(np.nan_to_num((first - self.centre) / self.scale))
        scaled = (rows - self.centre) / self.scale
        scaled[np.isnan(scaled)] = 0
        distances = self.means.transform(scaled)
        self.tree.partial_fit(scaled)
        self.means.partial_fit(scaled)
        scores = distances.min(axis=1) / (1.5 * np.sqrt(rows.shape[1]))
        return distances.argmin(axis=1).tolist(), scores.tolist()


def betula():
    from betula_cluster import Betula

    return Minibatch(Betula(CLUSTERS, max_leaves=LEAVES, branching=8, leaf_cap=8, method="kmeans"))


def birch():
    from sklearn.cluster import Birch

    return Minibatch(Birch(threshold=4.0, n_clusters=None, compute_labels=False))


class River:
    def __init__(self):
        from river import anomaly, cluster

        self.means = cluster.KMeans(CLUSTERS, seed=0)
        self.trees = anomaly.HalfSpaceTrees(seed=0)

    def judge(self, rows):
        profiles, scores = [], []
        for row in np.nan_to_num(rows / 300).tolist():
            features = dict(enumerate(row))
            scores.append(self.trees.score_one(features))
            self.trees.learn_one(features)
            profiles.append(self.means.learn_predict_one(features))
        return profiles, scores


class Peer(NamedTuple):
    title: str
    make: Callable | None
    per_asset: bool = True
    slow: bool = False
    module: str = "peers"


FASTEST = "betula-shared"  # one model for all does less than furnacewatch
PEERS = {
    FASTEST: Peer("betula and MiniBatchKMeans, one model for all", betula, per_asset=False),
    "betula": Peer("betula and MiniBatchKMeans per asset", betula),
    "birch": Peer("Birch and MiniBatchKMeans per asset", birch, slow=True),
    "river": Peer("river's KMeans and HalfSpaceTrees per asset", River, slow=True),
    "quix": Peer("Quix Streams with no model", None, module="quix_peer"),
    "quix-river": Peer(
        "Quix Streams with river's KMeans per asset", None, slow=True, module="quix_peer"
    ),
}


def matrix(records, channels, pick):
    rows = []
    for record in records:
        try:
            rows.append(pick(record))
        except KeyError:
            rows.append([record.get(name) for name in channels])
    return np.array(rows, float)


def tune():
    """What the daemon does for itself. Call it once the libraries are loaded."""
    import sklearn

    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def connect(bootstrap, *topics):
    """A consumer of every partition of the topics, and a producer."""
    tune()
    broker = {"bootstrap.servers": bootstrap}
    consumer = Consumer(broker | FETCHING | {"group.id": "peer", "enable.auto.commit": False})
    consumer.assign([TopicPartition(it, at, OFFSET_BEGINNING) for it in topics for at in range(4)])
    return consumer, Producer(broker | SENDING)


def send_verdicts(producer, output, times, assets, profiles, scores):
    for time, asset, profile, score in zip(times, assets, profiles, scores, strict=True):
        verdict = {
            "id": f"{asset}:{time}",
            "time": time,
            "asset": asset,
            "state": "monitoring",
            "score": score,
            "outlier": score > 1,
            "model_version": 1,
            "profile": profile,
        }
        producer.produce(output, orjson.dumps(verdict), asset)


def main(name, bootstrap, topics, outputs, *channels):
    """With several topics, each stands for a monitor and has its own models and output."""
    peer, pick = PEERS[name], operator.itemgetter(*channels)
    output_of = dict(zip(topics.split(","), outputs.split(","), strict=True))
    models, _ = defaultdict(peer.make), peer.make()  # the latter loads its libraries
    consumer, producer = connect(bootstrap, *output_of)
    per_asset, only = peer.per_asset, topics if len(output_of) == 1 else None
    while True:
        groups = defaultdict(lambda: defaultdict(list))
        for message in consumer.consume(POLL, 0.05):
            record = orjson.loads(message.value())
            groups[only or message.topic()][record["asset"] if per_asset else ""].append(record)
        for topic, by_asset in groups.items():
            for group, records in by_asset.items():
                judged = models[topic, group].judge(matrix(records, channels, pick))
                times, assets = (map(operator.itemgetter(key), records) for key in ("ts", "asset"))
                send_verdicts(producer, output_of[topic], times, assets, *judged)
        producer.poll(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
