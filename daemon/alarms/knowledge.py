"""One asset's derived channels, modes and rules: what the plant's engineers have told it."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from furnacewatch.daemon.alarms import limits
from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Episodes, Standing, Stretch, rearrange
from furnacewatch.daemon.alarms.formulas import Formulas, Spans
from furnacewatch.daemon.alarms.journal import Journal
from furnacewatch.daemon.alarms.modes import Modes, ModeState
from furnacewatch.daemon.alarms.rules import NOT_HOLDING, Rules
from furnacewatch.daemon.alarms.trail import Trail, plain
from furnacewatch.models.arrays import Flags, Floats, Ints
from furnacewatch.models.detect.rise import Rise
from furnacewatch.models.detect.spells import Timing


@dataclass(slots=True)
class KnowledgeState:
    """It names what it is about, so that it can follow a change of the config."""

    columns: list[str] = field(default_factory=list)
    trail: Trail | None = None  # of all columns
    spans: Spans | None = None
    mode: ModeState = field(default_factory=ModeState)
    rule_names: list[str] = field(default_factory=list)
    rules: Standing = field(default_factory=lambda: Standing.blank(1, 0))
    held: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    unwatched: list[str] = field(default_factory=list)  # derived, and no model's input
    limits: Standing = field(default_factory=lambda: Standing.blank(len(limits.KINDS), 0))
    rise: Rise | None = None


class Known(NamedTuple):
    """What the formulas say of some rows."""

    values: Floats  # of all columns
    conditions: Floats
    modes: Ints


class Knowledge:
    def __init__(
        self, state: KnowledgeState, channels: Channels, journal: Journal, rows: int, time: int
    ) -> None:
        """`rows` and `time` are the asset's, for what a changed config ends."""
        settings = channels.settings
        formulas = channels.formulas or Formulas.of(settings)
        unwatched = channels.unwatched or Channels.of_unwatched(settings)
        self.state, self._formulas = state, formulas
        self._first = len(formulas.columns) - len(unwatched)

        self._spans = state.spans = formulas.spans(state.spans)
        if state.trail is None or state.columns != list(formulas.columns):
            blank = Trail.blank(len(formulas.columns))
            state.trail = replace(blank, expected=blank.expected[..., :0])
        sources = _follow(state.rules, state.rule_names, list(settings.rules), journal, rows)
        state.held = np.append(state.held, NOT_HOLDING)[sources]
        _follow(state.limits, state.unwatched, unwatched.names, journal, rows)
        kept_rise = state.rise if state.unwatched == unwatched.names else None
        state.columns, state.rule_names = list(formulas.columns), list(settings.rules)
        state.unwatched = unwatched.names

        self.modes = Modes(state.mode, settings, formulas, journal)
        self.modes.leave_if_gone(time)
        self._rules = Rules(state.rules, state.held, channels, formulas, journal)
        self._limits = limits.Limits(state.limits, unwatched, journal)
        state.rise = (kept_rise or Rise.blank(len(unwatched))) if self._limits.rising else None

    @property
    def sources(self) -> tuple[Episodes, ...]:
        return self._rules, self._limits

    def derive(
        self, values: Floats, peaks: tuple[Floats, Floats], timing: Timing, behind: Ints
    ) -> Known:
        """Fill in the derived columns. A frame's derived value is that of its averages."""
        in_turn = timing.timely & (behind == 0)
        conditions = self._formulas.compute(values, timing.times, in_turn, self._spans)
        for extremes in peaks:
            if self._formulas.derived and extremes is not values:
                extremes[:, self._formulas.derived] = values[:, self._formulas.derived]
        return Known(values, conditions, self.modes.follow(conditions, timing))

    def check(self, known: Known, running: Flags, stretch: Stretch) -> Flags | None:
        """Test the rules and the unwatched channels' limits. Returns the rows that break these."""
        state, first, count = self.state, self._first, len(running)
        assert state.trail is not None
        rows = Trail(stretch.timing.times, known.values, np.empty((count, 2, 0)), stretch.rows.ids)
        whole = stretch._replace(rows=rows, before=state.trail)
        self._rules.check(known.conditions, running, known.modes, whole)
        own, before = (replace(it, actual=it.actual[:, first:]) for it in (rows, state.trail))
        state.trail = whole.trail(count - 1)
        return self._limits.check(
            own.actual, own.actual, running, state.rise, stretch._replace(rows=own, before=before),
            known.modes,
        )  # fmt: skip

    def unwatched(self) -> Floats:
        """The last values of the derived channels that are no model's input."""
        if (trail := self.state.trail) and len(trail.times):
            return trail.actual[-1, self._first :]
        return np.full(len(self.state.unwatched), np.nan)

    def view(self) -> dict[str, Any]:
        state, formulas, view = self.state, self._formulas, {}
        if state.trail and len(state.trail.times):
            names = [formulas.columns[at] for at in formulas.derived]
            latest = plain(state.trail.actual[-1, formulas.derived])
            view["derived"] = dict(zip(names, latest, strict=True))
        return view | {"mode": state.mode.mode, "mode_set_by": state.mode.set_by}


def _follow(
    standing: Standing, before: list[str], now: list[str], journal: Journal, rows: int
) -> Ints:
    """Keep the spells of the names that remain. Returns each name's earlier place, or -1."""
    places = {name: at for at, name in enumerate(before)}
    sources = np.array([places.get(name, -1) for name in now], np.int64)
    if not before:
        standing.spells = Standing.blank(len(standing.spells), len(now)).spells
    elif before != now:
        rearrange(standing, journal, sources, rows)
    return sources
