"""What a caster monitor fits, when it fits again, and how a challenger is judged."""

import math
from dataclasses import dataclass, field

import numpy as np

from furnacewatch.daemon.monitors.caster.settings import Settings
from furnacewatch.daemon.monitors.caster.slabs import LabelCounts, Slabs
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.caster.risk import (
    DEFECT,
    RiskModel,
    advantage,
    log_losses,
    pr_auc,
    roc_auc,
)

_LEAST_NEW_LABELS, _LEAST_NEW_DEFECTS = 200, 10
_CLEARLY = 2.0  # standard errors


@dataclass(slots=True)
class CasterTraining:
    numbers: Ints  # of the labelled slabs
    features: Floats
    defects: Flags
    candidates: list[str]


@dataclass(slots=True)
class CasterModel:
    risk: RiskModel | None = None
    method: str | None = None
    # The slabs that were held out to choose and calibrate it, and the risks they got then.
    held_out: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    held_out_risks: Floats = field(default_factory=lambda: np.empty(0))
    trials: dict[str, dict[str, float]] = field(default_factory=dict)  # figures by candidate
    importance: list[float] = field(default_factory=list)  # each feature's mean absolute effect


@dataclass(slots=True)
class Schedule:
    """The labels as they stood when the last fit started."""

    labels: int = 0  # in its training set
    defects: int = 0
    tally: LabelCounts = field(default_factory=LabelCounts)
    tournament: int = 0  # labels ever joined, when all the candidates were last tried

    def lack(self, tally: LabelCounts, least: int) -> str | None:
        """Why the labels allow no risk model, if they do not."""
        defects = self.defects + tally.defects - self.tally.defects
        good = self.labels + tally.joined - self.tally.joined - defects
        if min(defects, good) >= least:
            return None
        if not defects + good:
            return "no labels yet"
        if not defects or not good:
            return f"one class only: every labelled slab is {'defective' if defects else 'good'}"
        return f"too few labels: {least} defective and {least} good slabs are needed"

    def room(self, tally: LabelCounts, settings: Settings) -> int:
        """How many more labels, of whatever outcome, cannot make a fit due."""
        labels, defects = tally.joined - self.tally.joined, tally.defects - self.tally.defects
        if self.lack(self.tally, settings.min_defects):
            bad = self.defects + defects
            return settings.min_defects - min(bad, self.labels + labels - bad) - 1
        share = settings.refit_share
        to_defects = max(share * self.defects, _LEAST_NEW_DEFECTS) - defects
        return math.ceil(min(to_defects, max(share * self.labels, _LEAST_NEW_LABELS) - labels)) - 1

    def due(self, tally: LabelCounts, settings: Settings) -> str | None:
        """The reason to fit again. Fits grow rarer as labels accumulate."""
        labels, defects = tally.joined - self.tally.joined, tally.defects - self.tally.defects
        due = self.room(tally, settings) < 0
        return f"{labels} new labels, {defects} of them defects" if due else None


def fit(settings: Settings, training: CasterTraining, seed: int) -> CasterModel:
    model, defects = CasterModel(), training.defects
    if min(defects.sum(), (~defects).sum()) < settings.min_defects:
        return model

    from threadpoolctl import threadpool_limits

    from furnacewatch.models.caster.risk_training import choose

    with threadpool_limits(1):
        choice = choose(
            training.features,
            defects,
            len(settings.channels),
            training.candidates,
            seed=seed,
            n_selected=settings.selected_features,
        )
    tail = slice(len(defects) - len(choice.held_out), None)
    model.risk, model.method = choice.model, choice.name
    model.held_out, model.held_out_risks = training.numbers[tail], choice.held_out
    model.trials = {name: skill(defects[tail], risks) for name, risks in choice.trials.items()}
    model.importance = np.abs(choice.model.assess(training.features[-1000:])[1]).mean(0).tolist()
    return model


def skill(defects: Flags, risks: Floats) -> dict[str, float]:
    if defects.all() or not defects.any():
        return {}
    return {
        "pr_auc": pr_auc(defects, risks),
        "roc_auc": roc_auc(defects, risks),
        "log_loss": float(log_losses(defects, risks).mean()),
    }


def contest_risks(
    challenger: CasterModel, incumbent: CasterModel, slabs: Slabs
) -> tuple[bool, str]:
    """Compare the challenger's risks for its held-out slabs with those that were served.

    The challenger has gone on to learn from those slabs too, so it loses only when clearly worse.
    """
    if challenger.risk is None:
        return False, "the slabs that are kept have too few labels for a new risk model"
    if incumbent.risk is None:
        return True, f"{challenger.method} is the first risk model"
    numbers, old = challenger.held_out, slabs.risks.get(challenger.held_out)
    served = (numbers >= slabs.first) & ~np.isnan(old)
    numbers, old, new = numbers[served], old[served], challenger.held_out_risks[served]
    defects = slabs.outcomes.get(numbers) == DEFECT
    if not defects.any():
        return True, f"{challenger.method} has newer labels, and too few defects to hold out"
    new_loss, old_loss = log_losses(defects, new).mean(), log_losses(defects, old).mean()
    figures = (
        f"{challenger.method} has log loss {new_loss:.4f} against {old_loss:.4f}, "
        f"on {len(numbers)} held-out slabs with {defects.sum()} defects"
    )
    tolerated = new_loss <= 1.05 * old_loss or advantage(defects, old, new) < _CLEARLY
    return bool(tolerated), figures
