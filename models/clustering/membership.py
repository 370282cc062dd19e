"""Carry cluster ids from one model to the next, when the two share no space."""

import numpy as np

from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.clustering.kmeans import carry_ids
from furnacewatch.models.vectors import unit_rows


def ids_by_members(
    old_labels: Ints, old_ids: Ints, new_labels: Ints, count: int, next_id: int
) -> tuple[Ints, int]:
    """Ids for `count` new clusters, and the next unused id.

    Both models have labelled the same rows, with -1 for no cluster. A cluster keeps an old id
    when it has mostly the same members: a cosine of 0.5 or more between the two memberships.
    """
    old, new = _members(old_labels, len(old_ids)), _members(new_labels, count)
    reach = np.where(old.any(axis=1), 1.0, -1.0)
    new[~new.any(axis=1)] = 1.0  # a cluster without members is out of everyone's reach
    return carry_ids(old, old_ids, new, next_id, reach)


def _members(labels: Ints, count: int) -> Floats:
    return unit_rows((labels == np.arange(count)[:, None]).astype(np.float64))
