"""The settings of a `caster` monitor."""

from datetime import timedelta
from typing import Literal, Self, get_args

from pydantic import Field, model_validator

from furnacewatch.connectors.durations import Duration
from furnacewatch.daemon.config import settings as shared
from furnacewatch.daemon.config.settings import MonitorSettings

Candidate = Literal["extra_trees", "blend", "logistic", "forest", "boosted", "mic_pca_forest"]
CANDIDATES: tuple[Candidate, ...] = get_args(Candidate)
KIND = "defect_risk"  # of a queued slab's item
QUICK_CANDIDATES = CANDIDATES[:3]


class CasterDrift(shared.Drift):
    window: int = Field(100, ge=10)
    """Slabs between measurements of the model's quality."""
    handover: int = Field(10, ge=1)
    """Slabs between the start of a retrain and the challenger's takeover."""
    cooldown: int = Field(0, ge=0)
    """Windows after a retrain in which no other starts."""


class CasterIncidents(shared.Incidents):
    debounce: int = Field(1, ge=1)
    """Outlying slabs in a row that open an incident."""


class Settings(MonitorSettings):
    has_pieces = True
    stale_after = timedelta(hours=2)
    piece = "Slab"
    outcomes = {  # noqa: RUF012
        KIND: {
            "confirmed": "The model learns this, unless the laboratory then finds otherwise.",
            "false_alarm": "The model learns this, unless the laboratory then finds otherwise.",
            "sensor_fault": "Its readings were wrong. The slab gets no label.",
            "new_normal": "It needs no inspection. The slab gets no label.",
        }
    }
    outcome_names = {KIND: {"confirmed": "Defective", "false_alarm": "Good"}}  # noqa: RUF012
    typed_by_hand = True

    silence: Duration = Field(timedelta(days=1), gt=timedelta())
    """A caster that sends nothing for so long, and for ten of its usual gaps, gets an item."""
    warmup: int = Field(200, ge=10)
    """Slabs before the first model."""
    drift: CasterDrift = CasterDrift()
    """When to retrain."""
    incidents: CasterIncidents = CasterIncidents()
    """How outliers become incidents."""
    budget: float = Field(0.05, ge=0, le=1)
    """The greatest share of slabs that is queued for inspection."""
    sample_share: float = Field(0.2, ge=0, le=1)
    """The part of the budget that is spent on slabs drawn at random. They show what the model
    misses. Set it to 0 if every slab is inspected anyway."""
    label_wait: Duration = timedelta(hours=24)
    """How long a label waits for a slab not yet seen, before it is counted and dropped."""
    history: int = Field(20_000, ge=200, le=500_000)
    """Slabs that are kept, to join labels to and to learn from."""
    min_defects: int = Field(5, ge=2)
    """Defective slabs, and as many good ones, that must be labelled before a risk is given."""
    refit_share: float = Field(0.25, gt=0)
    """Refit when the labels, or the defects among them, have grown by this share."""
    candidates: list[Candidate] = Field(list(QUICK_CANDIDATES), min_length=1)
    """The defect models to choose among. The first serves unless another is clearly better.
    `forest`, `boosted` and `mic_pca_forest` are slower, and `compare` tells whether they pay."""
    selected_features: int | None = Field(None, ge=1)
    """How many features `mic_pca_forest` keeps. By default two in three."""
    heat: str | None = None
    """The field that names the heat. It is no feature: `compare` keeps each heat in one fold."""

    @model_validator(mode="after")
    def _one_target_that_is_no_feature(self) -> Self:
        if self.labels and len(self.labels.targets) != 1:
            raise ValueError("a caster monitor takes one target: 0 for good, 1 for a defect")
        if self.labels and self.labels.targets[0] in self.features():
            raise ValueError(f"{self.labels.targets[0]!r} is the target, and also a feature")
        if self.labels and self.labels.id and not self.id:
            raise ValueError("labels.id needs `id`, the field that names the slab in its record")
        if self.heat in self.channels:
            raise ValueError(f"{self.heat!r} is a channel, and also the heat")
        return self

    def features(self) -> list[str]:
        """The channels, then the categories."""
        names = dict.fromkeys(self.categories)
        return [*self.channels, *(name for name in names if name not in (self.id, self.heat))]

    def text_fields(self) -> tuple[str, ...]:
        """The categories that are features come first."""
        others = [name for name in (self.id, self.heat) if name]
        return tuple(dict.fromkeys([*self.features()[len(self.channels) :], *others]))
