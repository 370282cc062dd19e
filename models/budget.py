"""Pick the top share of a stream, one item at a time, without overspending."""

import math
from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field

import numpy as np

from furnacewatch.models.arrays import Flags, Floats


@dataclass(slots=True)
class Budget:
    """An item is picked when it ranks in the top `share` of the last `window`, and credit is left.

    Each item earns `share` of a pick, and at most one window's earnings are saved. So the picks
    never exceed `share` of all items, and a bad spell can spend what a calm one saved.
    """

    window: int = 500
    credit: float = 0.0
    recent: list[float] = field(default_factory=list)  # oldest first
    ranked: list[float] = field(default_factory=list)  # the same values, ascending

    def pick(self, priorities: Floats, share: float) -> Flags:
        """Which items to inspect. A NaN priority is never picked and earns nothing."""
        return np.array([self.offer(priority, share) for priority in priorities.tolist()], np.bool_)

    def offer(self, priority: float, share: float, least: float = -math.inf) -> bool:
        """Whether to inspect one item. Below `least`, it ranks as 0 and is never picked."""
        if priority != priority:
            return False
        eligible = priority >= least
        self._remember(priority if eligible else 0.0)
        self.credit = min(self.credit + share, max(share * self.window, 1.0))
        if not eligible or self.credit < 1:
            return False
        # Half of its ties count as above an item, so that a flat stream picks nothing.
        below = (bisect_left(self.ranked, priority) + bisect_right(self.ranked, priority)) / 2
        picked = below >= (1 - share) * len(self.ranked)
        self.credit -= picked
        return picked

    def rebase(self, priorities: Floats) -> None:
        """Rank against these from now on, such as recent items as a new model scores them."""
        self.recent = priorities[~np.isnan(priorities)][-self.window :].tolist()
        self.ranked = sorted(self.recent)

    def _remember(self, priority: float) -> None:
        self.recent.append(priority)
        insort(self.ranked, priority)
        if len(self.recent) > self.window:
            del self.ranked[bisect_left(self.ranked, self.recent.pop(0))]
