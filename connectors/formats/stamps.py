"""Finds the time of each row or reading."""

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.batch import Layout
from furnacewatch.connectors.formats.base import Refusals
from furnacewatch.connectors.formats.paths import Scope
from furnacewatch.connectors.formats.settings import Format
from furnacewatch.connectors.formats.values import NO_TIME, Stamps, text


class Times:
    """When the config names no field, the time is the record's Kafka timestamp."""

    def __init__(self, format: Format, layout: Layout) -> None:
        self.paths = (*([layout.time] if layout.time else []), *format.time) or ("$time",)
        self.stamps = Stamps(layout)

    def read(self, scope: Scope, refusals: Refusals) -> NDArray[np.int64]:
        """An item without a usable time gets NO_TIME, and its record is refused."""
        column = scope.column(self.paths)
        times = column.convert(lambda it: self.stamps.read(it.cells, it.kinds))
        for row in np.flatnonzero(times == NO_TIME):
            detail = f"no time in {self.paths[0]!r}"
            if written := text(column.cells[row]):
                detail = f"{written!r} is not a time: see `time_format`"
            refusals.add(scope.records[row], "no usable time", detail)
        return times
