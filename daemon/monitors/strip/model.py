"""From a monitor's rows and settings to a fitted screen."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.daemon.engine.watcher import CannotFitError
from furnacewatch.daemon.monitors.strip.settings import Settings
from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.strip.coils import CoilEncoder, Coils, codes_of
from furnacewatch.models.strip.keca_search import KecaSearch
from furnacewatch.models.strip.screen import LEAST_COILS, Screen, fit_screen


@dataclass(slots=True)
class StripTraining:
    coils: Coils
    focus: Ints  # the coils to cluster: common kinds are thinned, so that rare ones show
    earlier: Ints | None = None  # their clusters in the serving model


def text_column(texts: Array, settings: Settings, name: str | None) -> Array:
    if name is None:
        return np.full(len(texts), None)
    return texts[:, settings.text_fields().index(name)]


def read_coils(values: Floats, texts: Array, settings: Settings) -> Coils:
    categories = codes_of(texts[:, : len(settings.categories)])
    return Coils(values, categories, codes_of(text_column(texts, settings, settings.grade)))


def fit(settings: Settings, training: StripTraining, seed: int) -> Screen:
    coils, needed = training.coils, max(LEAST_COILS, 2 * (settings.clusters or 1))
    if len(coils) < needed:
        wanted = f"{settings.clusters} clusters need" if settings.clusters else "a model needs"
        raise CannotFitError(f"{wanted} at least {needed} coils, and there are {len(coils)}")
    encoder, paper = CoilEncoder.fit(coils.take(training.focus)), settings.method == "paper"
    if np.isinf(encoder.scaler.scale).all():
        raise CannotFitError("every input is constant or missing")
    search = KecaSearch(
        settings.clusters, settings.max_clusters, learn_metric=not paper, paper=paper, seed=seed
    )
    return fit_screen(coils, encoder, search, training.focus, training.earlier)
