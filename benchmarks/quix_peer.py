"""The peers of `benchmarks.peers` that are Quix Streams applications, tuned like the others.

They take the same arguments. Quix commits offsets every five seconds. The models stay in a dict,
since its state store would serialise one for each record.
"""

import sys
from collections import defaultdict

from quixstreams import Application
from river.cluster import KMeans

from benchmarks.peers import CLUSTERS, FETCHING, SENDING, tune


def main(name, bootstrap, topic, output, *channels):
    models = defaultdict(lambda: KMeans(CLUSTERS, seed=0))

    def verdict(row):
        asset, time, profile = row["asset"], row["ts"], 0
        if name == "quix-river":
            readings = {channel: (row.get(channel) or 0) / 300 for channel in channels}
            profile = models[asset].learn_predict_one(readings)
        return {
            "id": f"{asset}:{time}",
            "time": time,
            "asset": asset,
            "state": "monitoring",
            "score": 0.0,
            "outlier": False,
            "model_version": 1,
            "profile": profile,
        }

    application = Application(
        bootstrap,
        consumer_group=output,
        auto_offset_reset="earliest",
        consumer_extra_config=FETCHING,
        producer_extra_config=SENDING | {"enable.idempotence": False},
        loglevel="WARNING",
    )
    rows = application.dataframe(application.topic(topic))
    rows.apply(verdict).to_topic(application.topic(output))
    tune()
    application.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
