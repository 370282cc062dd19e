"""Differences in indicators as scores, and as the evidence of an incident."""

import numpy as np

from furnacewatch.daemon.alarms.journal import Finding
from furnacewatch.daemon.alarms.severity import severity_of
from furnacewatch.daemon.monitors.fleet.settings import Settings
from furnacewatch.models.arrays import Floats
from furnacewatch.models.ranking import weighted_means

_BLAMED = 5


class Scoring:
    """Its methods take the ranked indicators only, which are `columns` of the channels."""

    def __init__(self, settings: Settings, spreads: Floats) -> None:
        names, by_name = list(settings.channels), settings.weights()
        # A constant indicator would only dilute the others.
        weights = np.array([by_name.get(it, 0) for it in names]) * np.isfinite(spreads)
        self.columns = np.flatnonzero(weights)
        self.names = [names[at] for at in self.columns]
        self._spreads, self._weights = spreads[self.columns], weights[self.columns]

    def scores(self, differences: Floats) -> Floats:
        return weighted_means(differences / self._spreads, self._weights)

    def costs(self, differences: Floats) -> Floats:
        """What each indicator takes from the score."""
        costs: Floats = -differences / self._spreads * self._weights
        return costs


def finding(
    kind: str,
    score: float,
    names: list[str],
    sizes: Floats,
    usual: Floats,
    actual: Floats,
    why: str,
) -> Finding:
    """It blames the indicators of the largest `sizes`."""
    blamed = [at for at in np.argsort(-sizes, kind="stable")[:_BLAMED] if sizes[at] > 0]
    channels = [
        {"name": names[at], "expected": float(usual[at]), "actual": float(actual[at])}
        for at in blamed
    ]
    evidence = {"summary": why, "channels": channels}
    return Finding(
        kind, score, [names[at] for at in blamed], severity=severity_of(score), evidence=evidence
    )
