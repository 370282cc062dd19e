"""What a forecast is made from, and the assays that it was later checked against."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.ring import Ring

CANDIDATES = ("last_assay", "online", "ridge", "trees", "mlp", "lstm")
LAST_ASSAY, ONLINE, RIDGE, TREES, MLP, LSTM = range(len(CANDIDATES))
SERVED = len(CANDIDATES)  # the column of the blend, after the candidates'
WEEK_MEAN = SERVED + 1  # an example also notes this baseline


@dataclass(slots=True)
class ForecastInputs:
    """One row per forecast, holding only what was known when it was issued."""

    assays: Array  # a summary from `AssayLog`
    moves: Array  # from `ProcessAverages`, channel by channel
    sequences: Array  # rows x hours x inputs, for the LSTM; no hours without it
    online: Array  # the online regression's forecast

    def __len__(self) -> int:
        return len(self.assays)

    def take(self, rows: slice | Array) -> "ForecastInputs":
        return ForecastInputs(
            self.assays[rows], self.moves[rows], self.sequences[rows], self.online[rows]
        )


@dataclass(slots=True)
class Examples:
    """Assays in order of arrival."""

    times: Ints
    samples: Ints  # tell apart the assays of one time
    actual: Floats
    forecasts: Array  # each candidate's, the served one and the week's mean; NaN for none
    inputs: ForecastInputs

    def __len__(self) -> int:
        return len(self.times)

    def take(self, rows: slice | Array) -> "Examples":
        return Examples(
            self.times[rows],
            self.samples[rows],
            self.actual[rows],
            self.forecasts[rows],
            self.inputs.take(rows),
        )


@dataclass(slots=True)
class ExampleRing:
    """The latest examples. Narrow floats keep a year of them to a few megabytes."""

    columns: list[Ring]

    def __post_init__(self) -> None:
        if (forecasts := self.columns[3]).cells.shape[-1] == WEEK_MEAN:  # as release 0.2.0 stored
            forecasts.rearrange(np.array([*range(WEEK_MEAN), -1]))

    @classmethod
    def blank(cls, capacity: int) -> "ExampleRing":
        return cls([Ring(capacity) for _ in range(8)])

    @classmethod
    def of(cls, examples: Examples, capacity: int) -> "ExampleRing":
        ring = cls.blank(capacity)
        if len(examples):
            ring.add(examples)
        return ring

    @property
    def total(self) -> int:
        return self.columns[0].total

    def add(self, examples: Examples) -> None:
        inputs = examples.inputs
        cells: tuple[Array, ...] = (
            examples.times,
            examples.samples,
            examples.actual,
            examples.forecasts.astype(np.float32),
            inputs.assays.astype(np.float32),
            inputs.moves.astype(np.float16),
            inputs.sequences.astype(np.float16),
            inputs.online.astype(np.float32),
        )
        for column, cell in zip(self.columns, cells, strict=True):
            column.append(cell)

    def correct(self, time: int, sample: int, actual: float) -> bool:
        """Replace an example's assay, or withdraw it with NaN. False if there is none."""
        times, samples, values = self.columns[:3]
        numbers = times.find(time)
        numbers = numbers[samples.get(numbers) == sample]
        values.put(numbers, actual)
        return len(numbers) > 0

    def scores(self, count: int) -> tuple[Floats, Array]:
        """The latest assays that had a forecast, by sample time, and the forecasts for them."""
        times, _, actual, forecasts = (it.last(count) for it in self.columns[:4])
        forecasts, order = forecasts.reshape(-1, WEEK_MEAN + 1), times.argsort(kind="stable")
        order = order[~np.isnan(actual + forecasts[:, SERVED])[order]]
        return actual[order], forecasts[order]

    def last(self, count: int | None = None) -> Examples:
        times, samples, actual, forecasts, *inputs = (it.last(count) for it in self.columns)
        examples = Examples(
            times, samples, actual, forecasts.reshape(-1, WEEK_MEAN + 1), ForecastInputs(*inputs)
        )
        return examples.take(~np.isnan(actual))
