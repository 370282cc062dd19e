"""A fleet's model: its peer groups, how to tell a report's group, and how they were found."""

from dataclasses import dataclass, field

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.clustering.separation import distances_of, silhouette
from furnacewatch.models.fleet.peer_groups import Grouping, GroupingTrial, Preparation
from furnacewatch.models.fleet.peer_search import PeerSearch, best_trial
from furnacewatch.models.fleet.populations import Split, cut, find_populations
from furnacewatch.models.fleet.reports import Reports
from furnacewatch.models.ranking import medians
from furnacewatch.models.scaler import Scaler

_GOOD_ENOUGH = 0.95  # of reports put in their furnace's group: no other method is worth its time
_SILHOUETTE_ROWS = 1000


@dataclass(slots=True)
class PeerModel:
    preparation: Preparation
    grouping: Grouping
    centres: Floats  # of each group's prepared rows
    spreads: Floats  # each indicator's deviation within groups; infinite for a constant one
    trials: list[GroupingTrial]
    chosen: GroupingTrial | None  # None: the whole fleet is one group
    ids: list[int] = field(default_factory=list)  # given when the model is adopted
    splits: list[Split] = field(default_factory=list)

    @property
    def seamless(self) -> bool:
        """Whether the furnaces are plainly of one population, and not just short of proof."""
        return bool(self.splits) and all(split.is_far_fetched for split in self.splits)

    def assign(self, reports: Reports) -> Ints:
        return self.grouping.assign(reports.prepared(self.preparation))

    def votes(self, values: Array, usual: Floats, owners: Ints) -> Ints:
        """The id of each row's own group. Its gaps are filled from its owner's row of `usual`."""
        rows = self.preparation(values, usual.take(self.preparation.columns, axis=1), owners)
        return np.array(self.ids)[self.grouping.assign(rows)]


@dataclass(frozen=True, slots=True)
class Method:
    """How to fit."""

    groups: int | None
    max_groups: int
    recent: int  # the latest rows of a furnace, which say where it stands now
    latent: int
    encoders: tuple[str, ...]  # `pca` and `autoencoder`, in the order in which they are tried
    min_silhouette: float
    min_calinski_harabasz: float
    thorough: bool = False  # try every encoder, even when the first is good enough

    def fit(self, reports: Reports, preparation: Preparation, seed: int) -> PeerModel:
        rows = reports.prepared(preparation)
        groups, splits = self._group_furnaces(rows, reports.owners, preparation, seed)
        grouping, trials, chosen = Grouping.single(rows.shape[1]), [], None
        if groups.any():
            search = PeerSearch(rows, groups, self.latent, seed)
            trials = self._try_encoders(search)
            if chosen := best_trial(trials):
                grouping = search.fit(chosen)
        labels = grouping.assign(rows)
        centres, residuals = np.zeros((len(grouping), rows.shape[1])), reports.values.copy()
        for label in np.unique(labels):
            centres[label] = rows[labels == label].mean(axis=0)
            residuals[labels == label] -= medians(residuals[labels == label])
        spreads = Scaler.fit(residuals).scale
        return PeerModel(preparation, grouping, centres, spreads, trials, chosen, splits=splits)

    def _group_furnaces(
        self, rows: Floats, owners: Ints, preparation: Preparation, seed: int
    ) -> tuple[Ints, list[Split]]:
        """The group of each row's furnace, and the evidence for the count."""
        _, owners = np.unique(owners, return_inverse=True)
        points = Reports(rows, owners, []).usual(np.arange(rows.shape[1]), self.recent)
        points = preparation.unskewed(points)
        if self.groups == 1 or len(points) < 2:
            return np.zeros(len(rows), np.int64), []
        if self.groups:
            return cut(points, self.groups, seed)[owners], []
        labels, splits = find_populations(points, self.max_groups, seed)
        return labels[owners], splits

    def _try_encoders(self, search: PeerSearch) -> list[GroupingTrial]:
        trials: list[GroupingTrial] = []
        for encoder in self.encoders:
            trials += search.try_pca() if encoder == "pca" else search.try_autoencoder()
            for trial in trials:
                trial.eligible &= trial.silhouette >= self.min_silhouette
                trial.eligible &= trial.calinski_harabasz >= self.min_calinski_harabasz
            if not self.thorough and any(it.loyalty >= _GOOD_ENOUGH for it in trials):
                break
        return trials


def silhouette_of(rows: Floats, labels: Ints) -> float | None:
    """The mean width of the latest rows."""
    latest = rows[-_SILHOUETTE_ROWS:].astype(np.float32)
    widths = silhouette(distances_of(latest), labels[-_SILHOUETTE_ROWS:])
    return widths[0] if widths else None
