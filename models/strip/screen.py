"""The fitted screen: KECA's clusters, each one's normal coils, and where each grade belongs."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.scaler import centre_and_scale
from furnacewatch.models.strip.coils import NO_TEXT, CoilEncoder, Coils
from furnacewatch.models.strip.keca_map import KecaMap, Placement
from furnacewatch.models.strip.keca_search import KecaSearch
from furnacewatch.models.strip.novelty import Novelty

LEAST_COILS = 10  # of a grade, before it is given a cluster
_OWN_SHARE = 0.15  # of a grade's coils, for a cluster to count as one of its own
_MOST_BLAMED = 3
_DOUBTFUL_RESIDUAL = 3.5  # deviations of one input from what the others predict
_DOUBTFUL_DISTANCE = 3.2  # deviations of the whole coil's distance from its usual value
_CLEAR_DOUBT = 1.2


class Screening(NamedTuple):
    """What a model says of some coils. A doubt above 1 is worth a test."""

    rows: Floats  # encoded, with gaps filled
    placed: Placement
    scores: Floats  # coils x clusters. Their limits allow for each input's usual tail
    doubts: Floats  # in the cluster that suits the coil best
    nearest: Ints  # that cluster
    declared: Ints  # the declared grade's best-suited cluster, or -1 for a grade without one
    declared_doubts: Floats  # the doubt there; without such a cluster, `doubts`
    strayed: Flags  # placed in a cluster that is not its grade's

    @property
    def far(self) -> Flags:
        return self.doubts > 1

    @property
    def off_grade(self) -> Flags:
        return self.strayed | (self.declared_doubts > _CLEAR_DOUBT) & ~self.far


@dataclass(slots=True)
class Screen:
    encoder: CoilEncoder
    keca: KecaMap
    means: Floats  # of each cluster's encoded rows
    normals: list[Novelty]  # of each cluster's coils
    # By grade code: its clusters, and its coils' medians above their deviations.
    grade_clusters: dict[int, list[int]] = field(default_factory=dict)
    grade_values: dict[int, Floats] = field(default_factory=dict)
    ids: list[int] = field(default_factory=list)  # given when the model is adopted

    def outliers(self, coils: Coils) -> Flags:
        rest = np.arange(len(coils))
        for normal in self.normals:
            rest = rest[normal.score(coils.values[rest]) > 1]
        return np.bincount(rest, minlength=len(coils)) > 0

    def members(self, coils: Coils, labels: Ints | None = None) -> Ints:
        """Each coil's cluster, or -1 for an outlier. `labels` are the clusters, if known."""
        return np.where(self.outliers(coils), -1, self.labels(coils) if labels is None else labels)

    def labels(self, coils: Coils) -> Ints:
        return self.keca.place(self.rows(coils)).labels

    def rows(self, coils: Coils) -> Floats:
        """Encoded. A gap takes the mean of the cluster that is nearest by the other inputs."""
        rows = self.encoder(coils)
        holed = np.flatnonzero(np.isnan(rows).any(axis=1))
        if len(holed):
            part = rows[holed]
            nearest = np.nansum((part[:, None] - self.means) ** 2, axis=2).argmin(axis=1)
            rows[holed] = np.where(np.isnan(part), self.means[nearest], part)
        return rows

    def screen(self, coils: Coils) -> Screening:
        rows = self.rows(coils)
        placed = self.keca.place(rows)
        scores, doubts = np.empty((2, len(coils), len(self.normals)))
        for cluster, normal in enumerate(self.normals):
            distances, residuals, _, scores[:, cluster] = normal.measure(coils.values)
            doubts[:, cluster] = _strict(normal).scores(distances, residuals)
        own = np.zeros(doubts.shape, np.bool_)
        for grade in self.grade_clusters.keys() & set(coils.grades.tolist()):
            for cluster in self.grade_clusters[grade]:
                own[:, cluster] |= coils.grades == grade
        known = np.asarray(own.any(axis=1))
        as_declared = np.where(own | ~known[:, None], doubts, np.inf)
        return Screening(
            rows,
            placed,
            scores,
            doubts.min(axis=1),
            doubts.argmin(axis=1),
            np.where(known, as_declared.argmin(axis=1), -1),
            as_declared.min(axis=1),
            known & ~own[np.arange(len(own)), placed.labels],
        )

    def blame(self, coils: Coils, seen: Screening, coil: int) -> list[int]:
        """The inputs that put a coil in doubt, most responsible first."""
        label, declared = seen.placed.labels[coil], seen.declared[coil]
        if seen.declared_doubts[coil] > 1:
            normal = _strict(self.normals[declared if declared >= 0 else seen.nearest[coil]])
            return [blame.channel for blame in normal.explain(coils.values[coil], _MOST_BLAMED)]
        own, other = (
            (declared, label) if seen.strayed[coil] else (label, seen.placed.runners_up[coil])
        )
        towards = self.keca.metric @ ((self.means[other] - self.means[own]) @ self.keca.metric)
        pulls = ((seen.rows[coil] - self.means[own]) * towards)[: coils.values.shape[1]]
        strongest = np.argsort(-pulls, kind="stable")[:_MOST_BLAMED]
        return [int(index) for index in strongest if pulls[index] >= pulls.max() / 3]

    def usual(self, grade: int, cluster: int) -> Floats:
        """The medians and deviations of a grade's coils or, if it has too few, of a cluster's."""
        normal = self.normals[cluster]
        return self.grade_values.get(grade, np.array([normal.centre, normal.scale]))

    def likeliest_grade(self, values: Floats, cluster: int) -> int | None:
        """Of those that share the cluster, the one whose coils are most like this one."""

        def distance(grade: int) -> float:
            offsets = (values - self.usual(grade, cluster)[0]) / self.normals[cluster].scale
            return float(np.nansum(offsets.clip(-1e6, 1e6) ** 2))

        grades = [grade for grade, own in self.grade_clusters.items() if cluster in own]
        return grades[0] if len(grades) == 1 else min(grades, key=distance, default=None)


def fit_screen(
    coils: Coils, encoder: CoilEncoder, search: KecaSearch, focus: Ints, earlier: Ints | None
) -> Screen:
    """Only the coils in `focus` are clustered. `earlier` holds their clusters so far."""
    rows = np.nan_to_num(encoder(coils))
    keca = search.fit(rows[focus], earlier)
    labels = keca.place(rows).labels
    if not (peopled := np.bincount(labels, minlength=len(keca.centres)) >= 2).all():
        keca.centres = keca.centres[peopled]
        labels = keca.place(rows).labels
    members = [labels == label for label in range(len(keca.centres))]
    means = np.array([rows[chosen].mean(axis=0) for chosen in members])
    screen = Screen(encoder, keca, means, [Novelty.fit(coils.values[it]) for it in members])
    holed = np.flatnonzero(np.isnan(coils.values).any(axis=1))  # their gaps can be filled now
    labels[holed] = screen.labels(coils.take(holed))
    screen.grade_clusters = _grade_clusters(coils.grades, screen.members(coils, labels))
    screen.grade_values = {
        grade: np.array(centre_and_scale(coils.values[coils.grades == grade]))
        for grade in screen.grade_clusters
    }
    return screen


def _strict(normal: Novelty) -> Novelty:
    """Fixed limits, since learned ones widen to admit a fault that keeps coming back."""
    width = len(normal.centre)
    row_limit = 1 + _DOUBTFUL_DISTANCE / (2 * width) ** 0.5
    channel_limits = np.full(width, _DOUBTFUL_RESIDUAL)
    return Novelty(normal.centre, normal.scale, normal.precision, channel_limits, row_limit)


def _grade_clusters(grades: Ints, members: Ints) -> dict[int, list[int]]:
    found = {}
    for grade in np.unique(grades[grades != NO_TEXT]).tolist():
        declared = grades == grade
        counts = np.bincount(members[declared & (members >= 0)], minlength=1)
        if counts.sum() >= max(LEAST_COILS, declared.sum() / 2):
            least = min(_OWN_SHARE * counts.sum(), counts.max())
            found[grade] = np.flatnonzero(counts >= least).tolist()
    return found
