"""The profile monitor: which operating profile an asset is in."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from furnacewatch.connectors.durations import HOUR_MS, millis
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.alarms.trail import plain
from furnacewatch.daemon.engine.inbox import Command, Label
from furnacewatch.daemon.engine.watcher import (
    MONITORING,
    CannotFitError,
    ColumnType,
    DriftRule,
    Gauge,
    Legacy,
    Measures,
    Rows,
    Watcher,
)
from furnacewatch.daemon.monitors.profile import upgrade
from furnacewatch.daemon.monitors.profile.meaning import descriptions, portray
from furnacewatch.daemon.monitors.profile.memory import Memory
from furnacewatch.daemon.monitors.profile.settings import Settings
from furnacewatch.models.arrays import Array, Ints
from furnacewatch.models.clustering.cftree import Leaves
from furnacewatch.models.detect.centres import Profiles
from furnacewatch.models.wall import quality, runs
from furnacewatch.models.wall.fitting import Choice, Material, TooLittleDataError, fit_wall
from furnacewatch.models.wall.model import WallModel

_LONGEST_NAME = 80
_STRANGE_MS = 2 * HOUR_MS  # in none of the profiles, after which a retrain is asked for
_NEW_CHANNEL_RUNS = 100  # enough to have seen it in most profiles


class ProfileWatcher(Watcher[Settings, Memory, Material, WallModel]):
    memory_type, training_type, model_type = Memory, Material, WallModel
    columns: ClassVar[dict[str, ColumnType]] = {"profile": "int", "channel": "text"}
    metrics: ClassVar[dict[str, str]] = {
        "profile": "The id of the profile that the asset is in; 0 for none of the known ones.",
        "profiles": "How many profiles the model knows.",
        "dead_sensors": "Sensors that have failed and are left out of the score.",
        "davies_bouldin_index": "The Davies-Bouldin index of the last window; lower is better.",
        "dunn_index": "The Dunn index of the last window; higher is better.",
        "fit_error": "The last window's distance from the profiles, in noise deviations.",
        "novelty_rate": "The share of the last window that is far from every profile.",
        "centre_movement": "How far the centres have moved since the fit, in noise deviations.",
    }
    heavy, paced = False, True

    def __init__(self, settings: Settings, journal: Journal) -> None:
        super().__init__(settings, journal)
        self._names = np.array(list(settings.channels), object)
        self._scaled: runs.Scaled | None = None  # made afresh when the centres have moved
        self._work = np.zeros((4, max(len(self._names), 33)), np.float32)

    def blank_memory(self) -> Memory:
        return Memory.blank(len(self.settings.channels))

    def judge(self, rows: Rows) -> None:
        kept, running, start = self.memory.runs, rows.states <= MONITORING, 0
        if kept.place["profile"][0] == runs.PAUSED and rows.fresh[0] and not running[0]:
            self.memory.history.enter(None, rows.times.item(0))  # a new model has just paused it
        while start < len(running):
            if len(kept) == len(kept.kept.weights):
                self._make_room()
            start, news = runs.follow_rows(
                rows.sound, rows.times, rows.steps, running, rows.fresh, start, self._serving(),
                kept.place, kept.leads, kept.sums, kept.kept, self._work, rows.numbers,
            )  # fmt: skip
            if news & runs.CHANGED:
                self._note_change(rows.steps.item(start - 1))
            if news & runs.STRANGE:
                kept.place["ask_at_ms"] *= 2
                self.memory.wish = "the rows have fitted none of the profiles for hours"
        if len(outliers := (rows.leading >= 0).nonzero()[0]):
            rows.words[outliers, 0] = self._names[rows.leading[outliers]]

    def _serving(self) -> runs.Scaled:
        if self._scaled is None:
            none = np.zeros((0, len(self._names)), np.float32)
            blank = runs.Scaled(np.zeros(0), none.sum(axis=0), none, np.zeros(1), 0.0)
            self._scaled = self.model.scaled() if self.model else blank
        return self._scaled

    def _note_change(self, step: int) -> None:
        place, history = self.memory.runs.place[0], self.memory.history
        if place["left_at"]:  # the row before a gap stands for one step
            history.enter(None, int(place["left_at"]) + step)
        profile = (
            None if place["profile"] == runs.PAUSED else int(self._serving().ids[place["profile"]])
        )
        history.enter(profile, int(place["time"]))
        if profile:
            place["ask_at_ms"] = _STRANGE_MS

    def _make_room(self) -> None:
        memory, model = self.memory, self.model
        self._learn()
        if model and not model.known.all():
            lacking = memory.runs.leaves().means[:, ~model.known]
            if (lacking == lacking).sum(axis=0).max() >= _NEW_CHANNEL_RUNS:
                memory.wish = "a channel that the model lacks has readings"
        memory.runs.make_room(warming_up=model is None)
        memory.learned_runs = len(memory.runs) if model else 0

    def _learn(self) -> None:
        if self.model and self.learning:
            self.memory.learn(self.model, millis(self.settings.half_life))
            self._scaled = None

    def usable_rows(self) -> int:
        return int(self.memory.runs.place["rows"][0])

    def training(self) -> Material:
        self._learn()
        self.memory.wish = None
        return Material(self.memory.runs.leaves(), self.memory.summary(self.model), self.model)

    @staticmethod
    def fit(settings: Settings, training: Material, seed: int) -> WallModel:
        try:
            return fit_wall(training, Choice(settings.method, settings.clusters, seed))
        except TooLittleDataError as error:
            raise CannotFitError(str(error)) from None

    def measure(self, model: WallModel) -> Measures:
        return quality.measure(self.memory.runs.latest(self.window), model)

    def rules(self) -> list[DriftRule]:
        drift = self.settings.drift
        return [
            DriftRule("davies_bouldin_index", "higher", drift.dbi),
            DriftRule("dunn_index", "lower", drift.dunn),
            DriftRule("fit_error", "higher", drift.fit_error, detector=True),
            DriftRule("novelty_rate", "higher", 0.0, drift.novelty_rate),
            DriftRule("centre_movement", "higher", 0.0, drift.centre_movement),
        ]

    def wants_fit(self) -> str | None:
        return self.memory.wish

    def contest(self, challenger: WallModel, incumbent: WallModel) -> tuple[bool, str]:
        return quality.contest(self.memory.runs.latest(self.handover), challenger, incumbent)

    def adopt(self, model: WallModel) -> None:
        self._learn()
        self._serve(model, self.memory.summary(self.model), self.model)
        self._learn()  # the warm-up's runs

    def _serve(self, model: WallModel, summary: Leaves, earlier: WallModel | None) -> None:
        memory, place = self.memory, self.memory.runs.place[0]
        if not model.ids.any():
            memory.next_id = model.name(earlier, memory.next_id)
        memory.replant(summary, model)
        memory.history.retire(self._descriptions(earlier), model.ids.tolist())
        staying = np.flatnonzero(model.ids == memory.history.current)
        place["profile"] = staying[0] if len(staying) else runs.PAUSED
        place["ask_at_ms"], memory.runs.leads = _STRANGE_MS, np.zeros(len(model.ids) + 1)
        self.model, self._scaled, memory.wish = model, None, None

    def _descriptions(self, model: WallModel | None) -> dict[int, str]:
        if model is None:
            return {}
        centres, noise = (np.where(model.known, it, np.nan) for it in (model.centres, model.noise))
        words = descriptions(centres, model.support, noise, self.settings.channels)
        return dict(zip(model.ids.tolist(), words, strict=True))

    def profiles(self) -> Profiles | None:
        model = self.model
        if model is None or not model.distinct or len(model.fitted) < 2:
            return None
        return Profiles(*(np.where(model.known, it, np.nan) for it in (model.fitted, model.noise)))

    def load_model(self, stored: bytes) -> WallModel:
        return upgrade.load_model(stored, self.memory.first_origin)

    def upgrade(self, memory: bytes, model: bytes | None) -> Legacy:
        self.memory, self.model, summary, legacy = upgrade.load_state(
            memory, model, self.journal.asset
        )
        if self.model:
            self._serve(self.model, summary, None)
        return legacy

    def label(self, label: Label, now: int) -> None:
        targets = self.settings.labels.targets if self.settings.labels else ()
        kpis = dict(zip(targets, label.values, strict=False))
        self.memory.history.credit(label.time - millis(self.settings.kpi_lag), kpis)
        known = {name: value for name, value in kpis.items() if np.isfinite(value)}
        self.journal.record("scored", str(label.time), label.time, known)

    def command(self, command: Command, now: int) -> str | None:
        if command.action != "rename":
            return None
        profile, history = int(command.details["profile"]), self.memory.history
        if not 0 < profile < self.memory.next_id:
            return f"there is no profile {profile}"
        history.rename(profile, command.details["name"][:_LONGEST_NAME])
        return f"profile {profile} is now {history.name(profile)}"

    def inherit(self, earlier: Self, sources: Ints) -> None:
        """The profiles go on serving. A new channel joins at a retrain, once it has readings."""
        old, memory = earlier.memory, self.memory
        memory.history, memory.next_id = old.history, old.next_id
        if not (sources >= 0).any():
            return

        def take(array: Array, blank: float) -> Array:
            return np.ascontiguousarray(
                np.where(sources >= 0, array[..., sources], blank), array.dtype
            )

        kept = old.runs.kept
        kept = kept._replace(means=take(kept.means, np.nan), variances=take(kept.variances, 0))
        memory.runs = replace(old.runs, kept=kept, sums=take(old.runs.sums, 0))
        memory.learned_runs = old.learned_runs
        if (model := earlier.model) and take(model.known, False).any():
            weights, means, squares = old.summary(model)
            changes: dict[str, Any] = {
                name: take(getattr(model, name), 0) for name in ("centres", "fitted", "samples")
            }
            model = replace(model, noise=take(model.noise, np.inf), **changes)
            self._serve(model, Leaves(weights, take(means, np.nan), take(squares, 0)), None)
        else:
            memory.runs.place["profile"], memory.learned_runs = runs.PAUSED, 0

    def gauges(self) -> Iterable[Gauge]:
        yield Gauge("dead_sensors", len(self.alarms.sensors.failed()) if self.alarms else 0)
        if self.model is not None:
            yield Gauge("profiles", len(self.model.centres))
            if (index := self.memory.runs.place["profile"][0]) != runs.PAUSED:
                yield Gauge("profile", int(np.append(self.model.ids, 0)[index]))

    def view(self) -> dict[str, Any]:
        view, model, memory = self.alarms.view() if self.alarms else {}, self.model, self.memory
        if model is None:
            return view
        shift = self.alarms.state.detector.shift if self.alarms else 0.0
        centres, noise = (
            np.where(model.known, it, np.nan) for it in (model.centres + shift, model.noise)
        )
        shares, now = model.support / model.support.sum(), int(memory.runs.place["time"][0])
        about = (self.settings.channels, now, self.settings.higher_is_better)
        portraits = portray(memory.history, model.ids, centres, shares, noise, *about)
        return {"noise": plain(noise)} | view | {"profile": memory.history.current} | portraits


WATCHER = ProfileWatcher
