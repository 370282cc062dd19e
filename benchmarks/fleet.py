"""The figures of docs/methods/fleet.md, all simulated: python -m benchmarks.fleet [PART...]."""

import argparse
import resource
import time
from collections import Counter

import numpy as np
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from furnacewatch.connectors.durations import HOUR_MS
from furnacewatch.connectors.simulator.fleet import Fleet
from furnacewatch.daemon.config.loading import monitor_settings
from furnacewatch.daemon.monitors.fleet.model import describe, fit
from furnacewatch.models.fleet.reports import Reports
from tests.monitors.harness import START, batch_of, replay_arrays

PAPER_HOURS = 420_000 // 24


def _settings(fleet, **more):
    return {"kind": "fleet", "channels": fleet.indicators, "furnaces": fleet.places(), **more}


def _fitted(fleet, rows, **more):
    reports = Reports(rows.values, rows.furnaces, fleet.names)
    model = fit(monitor_settings(_settings(fleet, **more)), reports, 0)
    return model, adjusted_rand_score(rows.groups, model.assign(reports))


def _replayed(fleet, *parts):
    times, furnaces, values = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("times", "furnaces", "values")
    )
    rows = batch_of(values, times, assets=np.array(fleet.names)[furnaces])
    return replay_arrays(_settings(fleet), rows)


def scale():
    fleet = Fleet(100)
    rows = fleet.take(PAPER_HOURS)
    start = time.process_time()
    model, index = _fitted(fleet, rows)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{rows.values.shape} fitted and assigned: {seconds:.0f} CPU s, {peak / 1024:.0f} MB")
    print(f"  ARI {index:.3f}; {describe(model)}")


def methods():
    for method in ("autoencoder", "pca", "best"):
        fleets = [Fleet(seed) for seed in range(100, 110)]
        models, indices = zip(
            *(_fitted(it, it.take(300), method=method) for it in fleets), strict=True
        )
        counts = [len(model.grouping) for model in models]
        print(f"{method:12} ARI {np.mean(indices):.3f}, worst {min(indices):.3f}; groups {counts}")


def populations():
    """The groups in the verdicts of a monitor's first model, that of its warm-up."""

    def found(fleet):
        groups = _replayed(fleet, fleet.take(48)).verdicts["group"][-len(fleet.names) :]
        return groups.n_unique(), adjusted_rand_score(fleet.groups, groups)

    for indicators in (10, 20, 40, 101):
        plain, planted = (
            np.array([found(Fleet(seed, 24, indicators, groups)) for seed in range(200, 215)])
            for groups in (1, 4)
        )
        print(
            f"{indicators:3} indicators: one population is one group in {sum(plain[:, 0] == 1)} of "
            f"15; four are four in {sum(planted[:, 0] == 4)}, with ARI {planted[:, 1].mean():.3f}"
        )


def slow_falls():
    for days in (10, 40):
        shares, others = [], 0
        for seed in range(100, 110):
            fleet = Fleet(seed, indicators=30)
            parts = [fleet.take(200)]
            for _ in range(days):
                fleet.skills[1] -= 2 / days
                parts.append(fleet.take(24))
            falls = _replayed(fleet, *parts, fleet.take(48)).incidents.filter(kind="rank_fall")
            own = falls.filter(asset="BF02")["start"].dt.epoch("ms")
            shares += (((own - START) / HOUR_MS - 200) / (24 * days))[:1].to_list()
            others += len(falls) - len(own)
        print(
            f"The same fall over {days} days: {len(shares)} of 10 reported, a median of "
            f"{np.median(shares):.0%} of the way down; {others} falls of other furnaces"
        )


def changes():
    delays, others = {"group_change": [], "rank_fall": []}, []
    for seed in range(100, 110):
        fleet = Fleet(seed)
        before = fleet.take(200)
        fleet.groups[0] = (fleet.groups[0] + 1) % 4
        fleet.skills[1] -= 2
        replayed = _replayed(fleet, before, fleet.take(217))
        moved = replayed.verdicts.filter(asset="BF01")["group"][200:]
        delays["group_change"] += (moved != moved[0]).arg_true()[:1].to_list()
        for asset, kind, start in replayed.incidents["asset", "kind", "start"].rows():
            hours = (start.timestamp() * 1000 - START) / HOUR_MS - 200
            if (asset, kind) == ("BF02", "rank_fall") and hours >= 0:
                delays[kind].append(hours)
            elif asset not in ("BF01", "BF02") or hours < 0:
                others.append(kind)
    for kind, hours in delays.items():
        print(f"{kind}: {len(hours)} of 10 reported, after a median of {np.median(hours):.0f} rows")
    print(f"Other incidents in 100,080 rows: {Counter(others).most_common()}")


def faults():
    """One indicator of each furnace goes wrong, by so many of its own deviations."""
    for name, size, rise in (("Step of 3", 3, 1), ("Step of 5", 5, 1), ("Ramp to 5", 5, 100)):
        for age in (60, 400):
            found = 0
            for seed in (100, 101):
                fleet = Fleet(seed)
                rows, count = fleet.take(age + rise + 24), len(fleet.names)
                table = rows.values.reshape(-1, count, len(fleet.indicators))
                columns = np.random.default_rng(seed).choice(table.shape[2], count, replace=False)
                own = table[:, np.arange(count), columns]
                low, high = np.nanquantile(own, [0.16, 0.84], axis=0)
                course = ((np.arange(len(table)) - age + 1) / rise).clip(0, 1)[:, None]
                table[:, np.arange(count), columns] += course * size * (high - low) / 2
                items = _replayed(fleet, rows).incidents.filter(kind="outlier")
                planted = dict(zip(fleet.names, np.take(fleet.indicators, columns), strict=True))
                named = (
                    asset
                    for asset, start, channels in items["asset", "start", "channels"].rows()
                    if start.timestamp() * 1000 >= START + age * HOUR_MS
                    and planted[asset] in channels.split(";")
                )
                found += len(set(named))
            print(f"{name} after {age} rows: {found} of {2 * count} reported")


def stream():
    fleet = Fleet(100)
    rows = fleet.take(PAPER_HOURS)
    replayed = _replayed(fleet, rows)
    groups = replayed.verdicts["group"]
    index = adjusted_rand_score(rows.groups[groups.is_not_null()], groups.drop_nulls())
    print(f"{len(groups)} rows replayed: ARI {index:.3f}")
    print(" ", replayed.events["event"].value_counts().rows())
    print(" ", replayed.incidents["kind"].value_counts().rows())


def main():
    every = (scale, populations, methods, changes, slow_falls, faults, stream)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    with threadpool_limits(1):
        for name in parser.parse_args().parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()
