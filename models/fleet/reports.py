"""The rows that a fleet is grouped on."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.fleet.peer_groups import Preparation
from furnacewatch.models.ranking import medians_of_sets

_CHUNK_ROWS = 20_000


@dataclass(slots=True)
class Reports:
    """Rows of several furnaces, in time order."""

    values: Array
    owners: Ints  # indices into `furnaces`
    furnaces: list[str]

    def __len__(self) -> int:
        return len(self.values)

    def usual(self, columns: Ints, latest: int | None = None) -> Floats:
        """Furnaces x columns: the medians of each one's rows, or of its latest."""
        counts, order = np.bincount(self.owners), self.owners.argsort(kind="stable")
        back = np.arange(-min(counts.max(), latest or len(self)), 0)
        places = np.maximum(counts.cumsum()[:, None] + back, 0)
        sets = np.where(-back <= counts[:, None], order[places], -1)
        table = np.full((len(self) + 1, len(columns)), np.nan, np.float32)
        table[:-1] = self.values.take(columns, axis=1)
        return medians_of_sets(table, sets, np.arange(len(columns)))

    def thinned(self, most: int, seed: int) -> "Reports":
        kept = np.sort(np.random.default_rng(seed).permutation(len(self))[:most])
        return Reports(self.values[kept].astype(np.float64), self.owners[kept], self.furnaces)

    def prepared(self, preparation: Preparation) -> Floats:
        usual, pieces = self.usual(preparation.columns), len(self) // _CHUNK_ROWS + 1
        chunks = (np.array_split(column, pieces) for column in (self.values, self.owners))
        return np.vstack([preparation(rows, usual, own) for rows, own in zip(*chunks, strict=True)])
