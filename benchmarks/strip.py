"""The figures of docs/strip.md: python -m benchmarks.strip [PART...] [--data DIR]."""

import argparse
import itertools
import resource
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.simulator.strip import GRADES, INPUTS, PAPER_SIZES, roll
from furnacewatch.daemon.monitors.strip.compare import label_by_each
from furnacewatch.models import KECAClustering
from furnacewatch.models.clustering.agreement import matched_accuracy
from tests.monitors.harness import batch_of, replay_arrays

FIVE_ELEMENTS = ["C", "Si", "Mn", "P", "S"]
CHEMISTRY = [*FIVE_ELEMENTS, "AlT", "Nb", "V", "Ti", "Ni", "Cu", "Cr", "Mo"]
ROLLING = ["出炉温度", "精轧开轧温度", "终轧温度", "板坯厚度", "中间坯厚度", "成品厚度"]
GRADE, RESULTS = "牌号", ["实验屈服值", "实验抗拉值", "实验伸长率"]  # yield, strength, elongation


def scale(_):
    coils = roll([round(size * 100_000 / sum(PAPER_SIZES)) for size in PAPER_SIZES])
    start = time.process_time()
    keca = KECAClustering().fit(coils.values)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    right = matched_accuracy(coils.grades, keca.labels_)
    print(f"{len(coils.values)} coils: {seconds:.1f} CPU s, {peak:.0f} MB, accuracy {right:.1%}")


def accuracy(_):
    for sizes in (PAPER_SIZES[:3], PAPER_SIZES):
        results, counts = [], []
        for seed in range(100, 110):
            coils = roll(sizes, seed)
            keca = KECAClustering().fit(coils.values)
            rows = keca.scaler_(coils.values)
            labels = label_by_each(rows, np.ones(len(rows), bool), keca.map_, len(sizes), seed)
            mixture = GaussianMixture(len(sizes), covariance_type="tied", n_init=5, random_state=0)
            labels["Gaussian mixture"] = mixture.fit_predict(rows)
            results.append(
                {name: matched_accuracy(coils.grades, it) for name, it in labels.items()}
            )
            counts.append(keca.n_clusters_)
        print(f"{sizes}, ten seeds; KECA's cluster counts {counts}")
        for column in pl.DataFrame(results):
            print(f"  {column.name:28} mean {column.mean():.1%}  worst {column.min():.1%}")


def nystrom(_):
    agreements = []
    for seed in range(100, 105):
        values = roll([2 * size for size in PAPER_SIZES], seed).values
        exact = KECAClustering(n_landmarks=len(values)).fit_predict(values)
        agreements.append(matched_accuracy(exact, KECAClustering().fit_predict(values)))
    print(f"Nystrom agrees with exact: mean {np.mean(agreements):.2%}, worst {min(agreements):.2%}")


def screening(_):
    for grade in ("grade", None):
        caught = planted = flagged = judged = 0
        for seed in range(100, 105):
            coils = roll([5 * size for size in PAPER_SIZES], seed, off_grade=0.02)
            texts = np.array(GRADES)[coils.grades].tolist() if grade else None
            settings = {"kind": "strip", "channels": list(INPUTS), "grade": grade}
            verdicts = replay_arrays(settings, batch_of(coils.values, texts=texts)).verdicts
            seen = (verdicts["state"] == "monitoring").to_numpy()
            tested, off = verdicts["test"].fill_null(False).to_numpy(), seen & (coils.faults >= 0)
            caught, planted = caught + (tested & off).sum(), planted + off.sum()
            flagged, judged = flagged + tested.sum(), judged + seen.sum()
        print(
            f"{'With' if grade else 'Without'} the declared grade: {caught} of {planted} off-grade "
            f"coils ({caught / planted:.1%}) among the {flagged / judged:.1%} flagged"
        )


def _read_plates(data):
    files = sorted((data / "plate-grades").glob("*.csv"))
    tables = [pl.read_csv(file, infer_schema_length=None)[:, 1:] for file in files]
    return pl.concat(tables, how="vertical_relaxed")


def tensile(data):
    """Whether flagged plates test more unusually for their grade than a random sample does."""
    if data is None:
        print("The plates need --data")
        return
    # The plates have no times. Their slabs' numbers stand in, and plates of one test count once.
    table = _read_plates(data).sort("材料").unique("试批号", keep="first", maintain_order=True)
    offsets = pl.col(RESULTS) - pl.col(RESULTS).median().over(GRADE)
    deviations = offsets.abs() / (1.4826 * offsets.abs().median().over(GRADE))
    table = table.with_columns(deviations).with_columns(known=pl.len().over(GRADE) >= 30)
    odd = table.select(pl.max_horizontal(RESULTS) > 2.5).to_series().to_numpy()
    grades, random = table[GRADE].to_numpy(), np.random.default_rng(0)
    inputs = {"5 elements and rolling": FIVE_ELEMENTS + ROLLING, "every input": table.columns[7:-1]}
    print("Plates with a test result more than 2.5 deviations from their grade's median")
    for (name, columns), seed in itertools.product(inputs.items(), range(3)):
        settings = {"kind": "strip", "channels": columns, "grade": "grade", "seed": seed}
        rows = batch_of(table[columns].to_numpy(), texts=grades.tolist())
        tests = replay_arrays(settings, rows).verdicts["test"]
        judged = (tests.is_not_null() & table["known"]).to_numpy()
        flagged, drawn = tests.fill_null(False).to_numpy() & judged, np.zeros(9999)
        for grade in np.unique(grades[flagged]):  # a random sample has as many of each grade
            own = judged & (grades == grade)
            drawn += random.hypergeometric(*((own & it).sum() for it in (odd, ~odd, flagged)), 9999)
        chance = (1 + (drawn >= odd[flagged].sum()).sum()) / 10_000
        print(
            f"  {name}, seed {seed}: {odd[flagged].mean():.1%} of the {flagged.sum()} flagged "
            f"among {judged.sum()}; random samples {drawn.mean() / flagged.sum():.1%}; p = {chance}"
        )


def plates(data):
    if data is None:
        print("The plates need --data")
        return
    table = _read_plates(data)[:, 6:]
    inputs = {
        "C, Si, Mn, P, S": FIVE_ELEMENTS,
        "13 elements": CHEMISTRY,
        "5 elements and rolling": FIVE_ELEMENTS + ROLLING,
        "13 elements and rolling": CHEMISTRY + ROLLING,
        "every input": table.columns[1:],
    }
    print(f"{len(table)} plates: adjusted Rand index against the steel code, thirty seeds")
    for name, columns in inputs.items():
        values, codes = table[columns].to_numpy(), table["钢种"].to_numpy()
        standard = (values - values.mean(axis=0)) / values.std(axis=0)
        keca = [
            adjusted_rand_score(codes, KECAClustering(random_state=seed).fit_predict(values))
            for seed in range(30)
        ]
        rivals = {
            k: np.mean(
                [
                    adjusted_rand_score(
                        codes, KMeans(k, n_init=10, random_state=seed).fit_predict(standard)
                    )
                    for seed in range(5)
                ]
            )
            for k in (3, 4, 6)
        }
        print(
            f"  {name:24} KECA {np.mean(keca):.2f} ({min(keca):.2f} to {max(keca):.2f});",
            "k-means",
            ", ".join(f"k={k}: {index:.2f}" for k, index in rivals.items()),
        )


def main():
    parts = {part.__name__: part for part in (scale, accuracy, nystrom, screening, plates, tensile)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.parts or parts:
            parts[name](arguments.data)


if __name__ == "__main__":
    main()
