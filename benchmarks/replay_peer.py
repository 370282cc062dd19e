"""The script that `replay` is timed against: pandas, Birch and MiniBatchKMeans.

    python -m benchmarks.replay_peer WAY FILE OUT

It is told how the file is written, and writes a verdict for each row and a page of plots.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from sklearn.cluster import Birch, MiniBatchKMeans
from sklearn.metrics import davies_bouldin_score
from sklearn.preprocessing import StandardScaler

_WARMUP, _CHUNK = 1000, 2000


def read(way: str, path: str) -> pd.DataFrame:
    options = {
        "german": {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"},
        "untidy": {"na_values": ["Bad Input"]},
    }
    table = pd.read_csv(path, parse_dates=["time"], index_col="time", **options.get(way, {}))
    if way == "long":
        return table.pivot(columns="tag", values="value")
    return table.sort_index() if way == "untidy" else table


def judge(asset: str, table: pd.DataFrame) -> tuple[pd.DataFrame, list[float]]:
    """Score each chunk, then learn it. The threshold keeps Birch to a few hundred leaves."""
    scaler = StandardScaler().fit(table.iloc[:_WARMUP].to_numpy())
    rows = np.nan_to_num(scaler.transform(table.to_numpy()))
    kmeans = MiniBatchKMeans(5, n_init=3, random_state=0).fit(rows[:_WARMUP])
    distances = kmeans.transform(rows[:_WARMUP]).min(axis=1)
    limit = np.quantile(distances, 0.995)
    tree = Birch(threshold=np.median(distances), n_clusters=None, compute_labels=False)
    scores, profiles, quality = np.full(len(rows), np.nan), np.full(len(rows), -1), []
    for start in range(_WARMUP, len(rows), _CHUNK):
        part = slice(start, start + _CHUNK)
        to_centres = kmeans.transform(rows[part])
        scores[part], profiles[part] = to_centres.min(axis=1) / limit, to_centres.argmin(axis=1)
        if len(set(profiles[part])) > 1:
            quality.append(davies_bouldin_score(rows[part], profiles[part]))
        tree.partial_fit(rows[part])
        kmeans.partial_fit(rows[part])
    columns = {"asset": asset, "score": scores, "outlier": scores > 1, "profile": profiles}
    return pd.DataFrame(columns, table.index), quality


def main(way: str, path: str, out: str) -> None:
    table = read(way, path)
    assets = table.groupby(table.pop("unit").array) if "unit" in table else [("default", table)]
    verdicts, qualities = zip(*(judge(*asset) for asset in assets), strict=True)
    Path(out).mkdir(exist_ok=True)
    pd.concat(verdicts).to_csv(Path(out, "verdicts.csv"))
    shown = verdicts[0].iloc[:: max(1, len(verdicts[0]) // 2000)]
    lines = [go.Scatter(x=shown.index, y=shown[name]) for name in ("score", "profile")]
    go.Figure([*lines, go.Scatter(y=qualities[0], xaxis="x2")]).write_html(Path(out, "report.html"))


if __name__ == "__main__":
    main(*sys.argv[1:])
