"""Simulated slabs, and a small caster to drive by hand."""

import itertools
from functools import cache

import numpy as np

from furnacewatch.connectors.simulator.caster import CATEGORIES, CHANNELS, Caster
from tests.monitors.harness import MINUTE, START, Driver, batch_of, replay_arrays

PLANT = {
    "kind": "caster",
    "id": "slab",
    "channels": list(CHANNELS),
    "categories": list(CATEGORIES),
    "labels": {"target": "defect"},
    "refit_share": 1,
}
SMALL = PLANT | {"channels": ["speed", "swing"], "categories": [], "warmup": 50}
HOUR = 60 * MINUTE


@cache
def simulate(count, **options):
    return list(itertools.islice(Caster(3, log_odds=-4.2, **options), count))


def rows_of(slabs):
    values = np.array([list(map(it.readings.get, CHANNELS)) for it in slabs], float)
    texts = [[*it.categories.values(), it.id] for it in slabs]
    return batch_of(values, [it.time for it in slabs], texts)


def labels_for(slabs):
    slabs = [it for it in slabs if it.label_time]
    times = [it.label_time for it in slabs]
    return batch_of([it.defect for it in slabs], times, [it.id for it in slabs])


def run(slabs, **settings):
    return replay_arrays(PLANT | settings, rows_of(slabs), labels_for(slabs))


class Line:
    """A small caster with one slab a minute. A swing above 1 is a defect."""

    def __init__(self, **settings):
        self.driver = Driver(SMALL | settings)
        self.values = np.random.default_rng(0).normal(size=(3000, 2))
        self.count = 0

    def cast(self, count, labelled=False):
        numbers = np.arange(self.count, self.count + count)
        self.count += count
        times, ids = START + MINUTE * numbers, [f"S{number}" for number in numbers]
        if labelled:
            self.driver.label(batch_of(self.values[numbers, 1] > 1, times, ids))
        return self.driver.feed(batch_of(self.values[numbers], times, ids))

    def label(self, slab, value):
        self.driver.label(batch_of([value], [START + MINUTE * (self.count - 2)], [slab]))

    def incidents(self, kind):
        return [it for it in self.driver.changes.incidents.values() if it.finding.kind == kind]

    @property
    def labels(self):
        return self.driver.watcher().view()["labels"]

    @property
    def taught(self):
        training = self.driver.watcher().training()
        return dict(zip(training.numbers.tolist(), training.defects.tolist(), strict=True))
