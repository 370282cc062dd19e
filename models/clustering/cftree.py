"""A cluster-feature tree: a stream summarised in a fixed number of leaves, with forgetting.

After BIRCH (Zhang, Ramakrishnan and Livny, 1996), with the numerically stable features of BETULA
(Lang and Schubert, 2020). The state is flat arrays, and does not depend on how rows are cut into
calls.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.clustering import cfnodes
from furnacewatch.models.clustering.cfnodes import EUCLIDEAN
from furnacewatch.models.clustering.cfsoak import BRANCHING, DEPTH, LEAVES, NODES, ROWS

LEAST_BUDGET = 4
_REFILL = 0.85  # the share of the budget that a rebuild may leave in use
_CALM = 128  # a rebuild within this many budgets of rows after the last one raises the threshold
_AGEINGS = 8  # steps in a half-life
_FORGOTTEN = 1 / 32  # what one row weighs after five half-lives


class Leaves(NamedTuple):
    """Cluster features: for each group of rows its weight, mean and centred sums of squares."""

    weights: Floats
    means: Floats
    squares: Floats

    @classmethod
    def of_rows(cls, rows: Floats, weights: Floats | None = None) -> Self:
        return cls(np.ones(len(rows)) if weights is None else weights, rows, np.zeros_like(rows))

    def take(self, chosen: Array | slice) -> "Leaves":
        return Leaves(self.weights[chosen], self.means[chosen], self.squares[chosen])

    def join(self, other: "Leaves") -> "Leaves":
        return Leaves(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))

    def total(self) -> "Leaves":
        return self.pool(np.zeros(len(self.weights), np.int64))

    def rescaled(self, shift: Floats, scale: Floats) -> "Leaves":
        """The features of `(rows - shift) / scale`."""
        return Leaves(self.weights, (self.means - shift) / scale, self.squares / scale**2)

    def pool(self, labels: Ints) -> "Leaves":
        """One feature for each label from 0 to the highest. Each must be in use."""
        shares = (labels == np.arange(labels.max() + 1)[:, None]) * self.weights
        weights = shares.sum(axis=1)
        means = shares @ self.means / weights[:, None]
        squares = self.squares / self.weights[:, None] + (self.means - means[labels]) ** 2
        return Leaves(weights, means, shares @ squares)


@dataclass(slots=True)
class Tree:
    """Make one with `Tree.empty`. `cfnodes` explains the arrays."""

    weights: Floats
    means: Floats
    squares: Floats
    members: Ints
    sizes: Ints
    counts: Ints
    signposts: Floats
    half_life: float | None = None  # in the unit of `insert`'s times
    continuous: int = EUCLIDEAN
    threshold: float = 0.0  # the dearest merge by which a leaf absorbs a row
    rebuilds: int = 0
    rebuilt_at_row: int = 0
    aged_at_row: int = 0
    aged_at_time: int | None = None

    @classmethod
    def empty(
        cls,
        channels: int,
        budget: int = 128,
        *,
        half_life: float | None = None,
        continuous: int = EUCLIDEAN,
    ) -> Self:
        """A tree of at most `budget` leaves. `continuous` selects the log-likelihood distance."""
        if budget < LEAST_BUDGET:
            raise ValueError(f"a tree needs a budget of at least {LEAST_BUDGET} leaves")
        nodes = budget // 2 + 2
        entries = budget + nodes + 1
        tree = cls(
            np.zeros(entries),
            np.zeros((entries, channels)),
            np.zeros((entries, channels)),
            np.zeros((nodes, BRANCHING + 1), np.int64),
            np.zeros(nodes, np.int64),
            np.zeros(ROWS + 1, np.int64),
            np.zeros((budget, channels)),
            None if half_life is None else float(half_life),
            continuous,
        )
        tree._clear()
        return tree

    @property
    def budget(self) -> int:
        return len(self.signposts)

    def __len__(self) -> int:
        return int(self.counts[LEAVES])

    def leaves(self) -> Leaves:
        """A copy of the leaves."""
        return Leaves(self.weights, self.means, self.squares).take(np.arange(len(self)))

    def insert(
        self, rows: Floats, weights: Floats | None = None, times: Ints | None = None
    ) -> None:
        """Learn rows. One that has no weight, or is not finite, is skipped.

        Forgetting follows `times`, which must not fall. A half-life spans at least a budget of
        rows, so a gap in the stream erases nothing. Without `times`, the half-life counts rows.
        """
        if rows.shape[1] != self.means.shape[1]:
            raise ValueError(f"the tree has {self.means.shape[1]} channels, not {rows.shape[1]}")
        rows = np.ascontiguousarray(rows, np.float64)
        weights = np.ones(len(rows)) if weights is None else np.ascontiguousarray(weights, float)
        if len(weights) != len(rows) or (times is not None and len(times) != len(rows)):
            raise ValueError("each row needs one weight and one time")
        start = 0
        for stop in self._ageing_points(weights, times):
            self.add(Leaves(weights[start:stop], rows[start:stop], rows[:0]))
            self.forget(0.5 ** (1 / _AGEINGS))
            start = stop
        self.add(Leaves(weights[start:], rows[start:], rows[:0]))

    def add(self, entries: Leaves) -> None:
        """Learn cluster features, such as another tree's leaves. No time passes."""
        while (done := self._insert(entries, self.threshold)) < len(entries.weights):
            entries = entries.take(slice(done, None))
            self._rebuild()

    def forget(self, factor: float) -> None:
        """Scale all weights down, and free the leaves that have faded."""
        self.weights *= factor
        self.squares *= factor
        self.threshold *= factor**0.5  # or one wild spell would leave the tree coarse for ever
        alive = self.weights[: len(self)] >= _FORGOTTEN
        if not alive.all():
            self.replant(self.leaves().take(alive))

    def replant(self, leaves: Leaves, limit: float = 0.0) -> None:
        """Hold these entries and no others, merging those that cost at most `limit`.

        With it a caller drops, moves or rescales leaves. They must fit the budget.
        """
        if len(leaves.weights) > self.budget:
            raise ValueError(f"{len(leaves.weights)} leaves exceed the budget of {self.budget}")
        rows = self.counts[ROWS]
        self._clear()
        self._insert(leaves.take(np.argsort(-leaves.weights, kind="stable")), limit)
        self.counts[ROWS] = rows

    def _clear(self) -> None:
        for array in (self.weights, self.means, self.squares, self.members, self.sizes):
            array.fill(0)
        self.counts[:ROWS] = 0
        self.counts[DEPTH] = self.counts[NODES] = 1

    def _ageing_points(self, weights: Floats, times: Ints | None) -> list[int]:
        """The rows before which the tree ages by one step."""
        if self.half_life is None:
            return []
        used = np.flatnonzero(weights > 0)
        if not len(used):
            return []
        seen = int(self.counts[ROWS])
        clock = seen + np.arange(len(used)) if times is None else times[used]
        if self.aged_at_time is None:
            self.aged_at_time = int(clock[0])
        points: list[int] = []
        while True:
            due = int(np.searchsorted(clock, self.aged_at_time + self.half_life / _AGEINGS))
            due = max(due, self.aged_at_row + max(self.budget // _AGEINGS, 1) - seen)
            if due >= len(used):
                return points
            points.append(int(used[due]))
            self.aged_at_row, self.aged_at_time = seen + due, int(clock[due])

    def _insert(self, entries: Leaves, limit: float) -> int:
        nodes = (self.weights, self.means, self.squares, self.members, self.sizes, self.counts)
        return cfnodes.insert(*nodes, self.signposts, *entries, limit, self.continuous)

    def _rebuild(self) -> None:
        """Make room in a full tree.

        Heavy leaves are dear to merge, so their cost says nothing about what a row should be
        allowed. The threshold for rows only rises until rebuilds are rare.
        """
        if self.counts[ROWS] - self.rebuilt_at_row < _CALM * self.budget:
            per_row = self._closest_costs() / np.maximum(self.weights[: len(self)], 1.0)
            self.threshold = max(1.5 * self.threshold, _quantile(per_row, 0.5))
        self._make_room()
        self.rebuilds += 1
        self.rebuilt_at_row = int(self.counts[ROWS])

    def _make_room(self) -> None:
        """Merge the cheapest pairs of leaves."""
        limit, share = 0.0, 0.42
        while len(self) > _REFILL * self.budget:
            limit = max(1.3 * limit, _quantile(self._closest_costs(), share), np.finfo(float).tiny)
            self.replant(self.leaves(), limit)
            share = 0.1

    def _closest_costs(self) -> Floats:
        costs = np.full(len(self), np.inf)
        nodes = (self.weights, self.means, self.squares, self.members, self.sizes)
        cfnodes.closest_siblings(*nodes, self.continuous, costs)
        return costs


def _quantile(values: Floats, share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])
