"""The plant's own rules. Like limits they know the config and the readings, and no model."""

from typing import Any

import numpy as np

from furnacewatch.connectors.durations import millis, written
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Standing, Stretch
from furnacewatch.daemon.alarms.formulas import Formulas
from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.alarms.limits import about
from furnacewatch.daemon.alarms.modes import holding_in
from furnacewatch.daemon.alarms.trail import plain
from furnacewatch.models.arrays import Array, Flags, Floats, Ints, kernel
from furnacewatch.models.detect.spells import DROPPED, HELD, Debounce, Timing

KIND = "rule"
NOT_HOLDING = -1
_BROKEN = 2.0  # a rule holds or does not, so all have one score
_QUOTED = 4  # channels
_RULE = np.dtype([("when", "i8"), ("clear", "i8"), ("lasts", "i8"), ("only_running", "?")])


class Rules(Episodes):
    """`held` is for how many milliseconds each rule's condition has held."""

    source = KIND

    def __init__(
        self, state: Standing, held: Ints, channels: Channels, formulas: Formulas, journal: Journal
    ) -> None:
        super().__init__(state, channels, journal)
        settings, self._held, self._formulas = channels.settings, held, formulas
        self.debounce = Debounce(1, 1.0, float(settings.incidents.clear), 1.0)
        self._names, self._rules = list(settings.rules), np.zeros(len(settings.rules), _RULE)
        slots = {place: slot for slot, place in enumerate(formulas.conditions)}
        for at, (name, rule) in enumerate(settings.rules.items()):
            tests = slots[f"rules.{name}.when"], slots.get(f"rules.{name}.clear", -1)
            self._rules[at] = (*tests, millis(rule.lasts), rule.only_running)
        self._holding = holding_in(settings, [it.modes for it in settings.rules.values()])

    def check(self, conditions: Floats, running: Flags, modes: Ints, stretch: Stretch) -> None:
        """The stretch has every column, and `modes` is each row's."""
        if not self._names:
            return
        shape = len(running), len(self._names)
        scores, waiting = np.empty(shape), np.empty(shape, np.uint8)
        broken = _score(
            conditions, running, modes, stretch.timing, self._rules, self._holding, self._held,
            scores, waiting,
        )  # fmt: skip
        if broken or self.state.active:
            cells = scores[:, None]
            self.follow(cells, cells, cells, stretch, waiting=waiting)

    def name_of(self, column: int) -> str:
        return self._names[column]

    def describe(self, episode: Episode) -> Finding:
        name = self._names[episode.parts[0].column]
        rule, evidence = self.channels.settings.rules[name], {"summary": self._summary(episode)}
        return Finding(KIND, _BROKEN, self._reads(name), "process", rule.severity, evidence)

    def gather(self, episode: Episode, stretch: Stretch, row: int) -> dict[str, Any]:
        trail, settings = stretch.trail(row), self.channels.settings
        order, trends, quotes = trail.times.argsort(kind="stable"), {}, []
        for name in self._reads(self._names[episode.parts[0].column])[:_QUOTED]:
            values = trail.actual[:, self._formulas.columns.index(name)]
            details = settings.derived.get(name) or settings.channels.get(name)
            unit = f" {details.unit}" if details and details.unit else ""
            reading = "no reading" if np.isnan(values[-1]) else f"{values[-1]:.6g}{unit}"
            trends[name] = plain(values[order])
            quotes.append(f"{name} {reading}")
        piece = about(trail.ids[-1] if trail.ids else None, self.channels)
        return {
            "summary": piece + self._summary(episode, f" ({', '.join(quotes)})" * bool(quotes)),
            "trend": {"times": trail.times[order].tolist(), "actual": trends, "expected": {}},
        }

    def _reads(self, name: str) -> list[str]:
        return self._formulas.reads[f"rules.{name}.when"]

    def _summary(self, episode: Episode, readings: str = "") -> str:
        name = self._names[episode.parts[0].column]
        rule = self.channels.settings.rules[name]
        lasted = f" for {written(rule.lasts)}" if rule.lasts else ""
        return " ".join(f"{name}: {rule.when}{lasted}{readings}. {rule.advice}".split())


@kernel
def _score(
    conditions: Floats,
    running: Flags,
    modes: Ints,
    timing: Timing,
    rules: Any,
    holding: Flags,
    held: Ints,
    scores: Floats,
    waiting: Array,
) -> bool:
    """Returns whether any condition held. A row that cannot tell neither counts nor breaks."""
    broken = False
    for j in range(len(rules)):
        rule, so_far = rules[j], held[j]
        for row in range(len(running)):
            when, timely = conditions[rule.when, row], timing.timely[row]
            score, wait = np.nan, HELD
            if not holding[modes[row], j] or (rule.only_running and not running[row]):
                when, clear = 0.0, 1.0
            else:
                clear = conditions[rule.clear, row] if rule.clear >= 0 else 1.0
            if when == 0 and (timely or not rule.lasts):
                score, wait, so_far = 0.0 if clear == 1 else np.nan, DROPPED, NOT_HOLDING
            elif when == 1 and (timely or not rule.lasts):
                so_far = 0 if so_far == NOT_HOLDING else so_far + timing.steps[row]
                score, wait, broken = _BROKEN, HELD * (so_far < rule.lasts), True
            scores[row, j], waiting[row, j] = score, wait
        held[j] = so_far
    return broken
