"""The first slab or coil after a long stop, which the asset's clock does not yet believe."""

from dataclasses import dataclass, replace

import numpy as np

from furnacewatch.daemon.engine.watcher import Rows
from furnacewatch.models.stamps import NEVER


@dataclass(slots=True)
class Resumption:
    """Part of a watcher's memory. A record is a real product even if its stamp proves wrong."""

    now: int = NEVER  # the latest time that the clock has believed

    def admit(self, rows: Rows) -> Rows:
        """The same rows, of which only the late ones are not fresh."""
        if np.count_nonzero(rows.fresh) == len(rows):
            self.now = rows.times.item(-1)
            return rows
        believed = np.maximum.accumulate(np.where(rows.fresh, rows.times, self.now))
        self.now = believed.item(-1)
        return replace(rows, fresh=rows.fresh | (rows.times > believed))
