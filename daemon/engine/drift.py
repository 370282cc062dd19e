"""Decide when a model's window measures have become worse than at its acceptance."""

from dataclasses import dataclass, field

from furnacewatch.daemon.engine.watcher import DriftRule, Measures

_DETECTOR_SPAN, _LEAST_SPAN = 60, 10  # windows
_SLACK, _STEP = 0.25, 3.0  # in allowances: of each window, and of their sum


@dataclass(slots=True)
class DriftState:
    accepted: Measures = field(default_factory=dict)
    streaks: dict[str, int] = field(default_factory=dict)
    worsenings: dict[str, list[float]] = field(default_factory=dict)


class DriftTest:
    def __init__(self, state: DriftState, rules: list[DriftRule]) -> None:
        self.state, self._rules = state, rules
        self.limits = self._limits()  # the value past which each watched measure counts as worse

    def observe(self, measures: Measures, patience: int) -> str | None:
        """Take one window's measures, and say what has drifted, if anything."""
        reasons = []
        for rule in self._rules:
            if (value := measures.get(rule.measure)) is None:
                continue
            # A measure that was undefined at acceptance is held to its first defined value.
            accepted = self.state.accepted.setdefault(rule.measure, value)
            if rule.measure not in self.limits:
                self.limits = self._limits()
            worsening = (value - accepted) / self._allowance(rule)
            streak = self.state.streaks.get(rule.measure, 0) + 1 if worsening > 1 else 0
            self.state.streaks[rule.measure] = streak
            stepped = rule.detector and self._has_stepped(rule.measure, worsening, patience)
            if streak >= patience or stepped:
                how = f"{streak} windows running" if streak >= patience else "a lasting step"
                reasons.append(f"{rule.measure} went from {accepted:.3g} to {value:.3g} ({how})")
        return "; ".join(reasons) or None

    def _limits(self) -> Measures:
        accepted = self.state.accepted
        known = [rule for rule in self._rules if rule.measure in accepted]
        return {rule.measure: accepted[rule.measure] + self._allowance(rule) for rule in known}

    def _allowance(self, rule: DriftRule) -> float:
        size = max(rule.share * abs(self.state.accepted[rule.measure]), rule.margin, 1e-12)
        return size if rule.worse == "higher" else -size

    def _has_stepped(self, measure: str, worsening: float, patience: int) -> bool:
        seen = self.state.worsenings.setdefault(measure, [])
        del seen[:-_DETECTOR_SPAN]
        # Clipped, so that one wild window cannot pass for a lasting step.
        seen.append(max(-1.0, min(1.0, worsening)))
        recent = seen[-patience:]
        return len(recent) == patience and min(recent) > 0.5 and page_hinkley_fires(seen)


def page_hinkley_fires(worsenings: list[float]) -> bool:
    """Whether the values have gathered too much above their running mean."""
    mean = excess = 0.0
    for count, value in enumerate(worsenings, 1):
        mean += (value - mean) / count
        excess = max(excess + value - mean - _SLACK, 0.0)
        if count >= _LEAST_SPAN and excess > _STEP:
            return True
    return False
