"""Coils as arrays, and as the rows that are clustered."""

import zlib
from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.scaler import Scaler

NO_TEXT = -1
_LEVEL_SHARE, _MOST_LEVELS = 0.03, 12  # rarer values of a category are not inputs
_LEVEL_STEP = 0.3  # small enough that a category alone, such as the shift, splits no cluster


def codes_of(texts: Array) -> Ints:
    """Texts as numbers that need no vocabulary."""
    codes = [
        NO_TEXT if text is None else zlib.crc32(text.encode(errors="replace"))
        for text in texts.ravel().tolist()
    ]
    return np.array(codes, np.int64).reshape(texts.shape)


@dataclass(slots=True)
class Coils:
    values: Floats
    categories: Ints  # coils x categories, as codes
    grades: Ints  # the declared grade's code

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: slice | Array) -> "Coils":
        return Coils(self.values[rows], self.categories[rows], self.grades[rows])


@dataclass(slots=True)
class CoilEncoder:
    """Turns coils into the rows that are clustered."""

    scaler: Scaler
    levels: list[Ints]  # each category's common values

    @classmethod
    def fit(cls, coils: Coils) -> "CoilEncoder":
        levels = []
        for column in coils.categories.T:
            codes, counts = np.unique(column[column != NO_TEXT], return_counts=True)
            common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
            levels.append(codes[common[counts[common] >= _LEVEL_SHARE * len(column)]])
        return cls(Scaler.fit(coils.values), levels)

    def __call__(self, coils: Coils) -> Floats:
        """A missing value stays NaN."""
        pairs = zip(coils.categories.T, self.levels, strict=True)
        marks = [_LEVEL_STEP * (column[:, None] == levels) for column, levels in pairs]
        return np.hstack([self.scaler(coils.values), *marks])
