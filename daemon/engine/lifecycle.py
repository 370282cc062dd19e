"""One model's life: warm up, serve, drift, fit a challenger, promote or reject, cool down.

Every step falls on a count of the asset's own rows, so poll size and timing change nothing.
"""

from concurrent.futures import Future
from dataclasses import dataclass, field

from furnacewatch.connectors.durations import HOUR_MS
from furnacewatch.connectors.packing import pack, unpack
from furnacewatch.daemon.alarms.journal import Version
from furnacewatch.daemon.engine.drift import DriftState, DriftTest
from furnacewatch.daemon.engine.fits import Fitter, Job, Outcome
from furnacewatch.daemon.engine.inbox import Command
from furnacewatch.daemon.engine.watcher import AnyWatcher, Measures

COMMANDS = ("retrain", "pin", "unpin", "rollback")
_LONGEST_BACKOFF = 16  # windows
_KEPT_ACCEPTANCES = 50
# For a paced kind, where the config sets no count of rows. The warm-up ends after the shorter time
# if it has all its rows, and otherwise after the longer. It is looked at when the rows have grown
# by an eighth, so it ends within 46 hours.
_LEAST_WARMUP_MS, _LONGEST_WARMUP_MS, _LEAST_WARMUP_ROWS = 16 * HOUR_MS, 40 * HOUR_MS, 24
_MOST_WARMUP_ROWS = 1_000_000  # or a clock that stands still would never let it end
_WINDOW_MS, _HANDOVER_MS = 8 * HOUR_MS, 6 * HOUR_MS


@dataclass(slots=True)
class PendingFit:
    reason: str
    training: bytes
    seed: int
    rows_left: int  # until the handover


@dataclass(slots=True)
class LifecycleState:
    version: int | None = None  # the one that serves
    latest_version: int = 0
    pinned: bool = False
    fits: int = 0
    failures: int = 0  # fits since the last promotion
    window_rows: int = 0
    windows: int = 0
    cooldown: int = 0  # windows
    backoff: int = 0  # windows in which drift starts no fit
    retry_rows: int = 0  # until a failed first fit is tried again
    problem: str = ""  # why the last fit gave no model
    pending: PendingFit | None = None
    measures: Measures = field(default_factory=dict)
    drift: DriftState = field(default_factory=DriftState)
    accepted: dict[int, Measures] = field(default_factory=dict)  # by version, for a rollback
    usable_ms: int = 0  # of the warm-up, and then of the window
    pace: float = 0.0  # milliseconds a row, in the last of those
    warmup_look: int = _LEAST_WARMUP_ROWS  # the count of rows at which to look at the time next


class Lifecycle:
    def __init__(self, watcher: AnyWatcher, fitter: Fitter, state: LifecycleState) -> None:
        self.state = state
        self.retrains = self.failed_fits = 0  # since this process took the asset
        self._watcher = watcher
        self._settings = watcher.settings
        self._journal = watcher.journal
        self._fitter = fitter
        self._drift = DriftTest(state.drift, watcher.rules())
        self._fit: Future[Outcome] | None = None
        self._publish()

    def room(self) -> int:
        """How many rows can be judged before the next step."""
        state = self.state
        if self._watcher.model is None:
            return max(self._warmup_rows() - self._watcher.usable_rows(), state.retry_rows, 1)
        to_window_end = max(self._watcher.window - state.window_rows, 1)
        return min(to_window_end, state.pending.rows_left) if state.pending else to_window_end

    def count(self, rows: int, judged: int, usable_ms: int, now: int) -> None:
        """Note a run of rows, of which `judged` were fresh and scored."""
        state = self.state
        state.usable_ms += usable_ms
        if self._watcher.model is None:
            state.retry_rows = max(state.retry_rows - rows, 0)
            usable = self._watcher.usable_rows()
            if usable >= self._warmup_rows() and not state.retry_rows and self._is_warm(usable):
                state.pace = state.usable_ms / usable
                self._start_fit(f"warmed up on {usable} rows", handover=0)
            return
        if state.pending:
            state.pending.rows_left -= judged
        state.window_rows += judged
        if state.window_rows >= self._watcher.window:
            self._end_window(now)

    def warmup_estimate(self) -> int:
        """How many usable rows the warm-up will take, at the pace so far."""
        usable = self._watcher.usable_rows()
        spent = self.state.usable_ms
        rows = self._settings.warmup
        if not self._is_timed() or not spent:
            return int(rows)
        least, most = (int(it * usable / spent) for it in (_LEAST_WARMUP_MS, _LONGEST_WARMUP_MS))
        return int(max(min(max(rows, least), most), self.state.warmup_look))

    def _is_timed(self) -> bool:
        return self._watcher.paced and "warmup" not in self._settings.model_fields_set

    def _warmup_rows(self) -> int:
        return self.state.warmup_look if self._is_timed() else self._settings.warmup

    def _is_warm(self, usable: int) -> bool:
        state, rows = self.state, self._settings.warmup
        needed = _LEAST_WARMUP_MS if usable >= rows else _LONGEST_WARMUP_MS
        if not self._is_timed() or state.usable_ms >= needed or usable >= _MOST_WARMUP_ROWS:
            return True
        later = usable + usable // 8
        state.warmup_look = min(later, rows) if usable < rows else later
        return False

    def hand_over(self, now: int) -> None:
        """Start the pending fit, and settle it once its time has come and it is done."""
        pending = self.state.pending
        assert pending is not None
        if self._fit is None:
            # An asset that is being watched never waits behind the first fits of others.
            can_wait = self._watcher.model is None or pending.rows_left > 0
            if can_wait and not self._fitter.has_time():
                return
            self._fit = self._fitter.submit(Job(self._settings, pending.training, pending.seed))
        if pending.rows_left <= 0 and self._fit.done():
            fit, self._fit, self.state.pending = self._fit, None, None
            self._settle(fit.result(), pending.reason, now)

    def consider_fit(self, now: int) -> None:
        """Start a fit if the watcher asks for one."""
        if self.may_retrain() and (reason := self._watcher.wants_fit()):
            self._retrain("refit", reason, now)

    def obey(self, command: Command, stored_model: bytes | None, now: int) -> None:
        state, by = self.state, f"by {command.user}"
        if self._watcher.model is None:
            self._journal.event(now, "ignored", f"{command.action} {by}: there is no model yet")
        elif command.action == "retrain" and (state.pinned or state.pending):
            why = "the model is pinned" if state.pinned else "a fit is under way"
            self._journal.event(now, "ignored", f"retrain {by}: {why}")
        elif command.action == "retrain":
            self._retrain("refit", f"requested {by}", now)
        elif command.action == "rollback":
            self._roll_back(command.details["version"], stored_model, by, now)
        else:
            state.pinned = command.action == "pin"
            if state.pinned:
                state.pending = self._fit = None
            self._publish()
            self._journal.event(now, "pinned" if state.pinned else "unpinned", by)

    def limits(self) -> Measures:
        return self._drift.limits

    def _end_window(self, now: int) -> None:
        state, watcher = self.state, self._watcher
        state.measures = watcher.measure(watcher.model)
        state.pace = state.usable_ms / state.window_rows
        state.window_rows, state.usable_ms, state.windows = 0, 0, state.windows + 1
        self._publish()
        drifted = self._drift.observe(state.measures, self._settings.drift.patience)
        limits = {f"{name}_limit": limit for name, limit in self.limits().items()}
        self._journal.record("quality", str(state.windows), now, state.measures | limits)
        if drifted and not state.backoff and self.may_retrain():
            self._retrain("drift", drifted, now)
        self.consider_fit(now)
        state.cooldown, state.backoff = max(state.cooldown - 1, 0), max(state.backoff - 1, 0)

    def may_retrain(self) -> bool:
        serving = self._watcher.model is not None and self._watcher.learning
        return serving and not self.state.pending and not self.state.cooldown

    def _retrain(self, event: str, reason: str, now: int) -> None:
        self._journal.event(now, event, reason)
        self._start_fit(reason, self._watcher.handover)

    def _start_fit(self, reason: str, handover: int) -> None:
        seed = (self._settings.seed + self.state.fits) % 2**31
        self.state.fits += 1
        self.state.pending = PendingFit(reason, pack(self._watcher.training()), seed, handover)

    def _settle(self, outcome: Outcome, reason: str, now: int) -> None:
        state, watcher = self.state, self._watcher
        if watcher.model is not None:
            state.cooldown = self._settings.drift.cooldown
        if outcome.model is None:
            if outcome.problem != state.problem or watcher.model is not None:
                self._journal.event(now, "fit_failed", outcome.problem)
            state.problem = outcome.problem
            self.failed_fits += 1
            state.retry_rows = self._settings.drift.window if watcher.model is None else 0
            self._back_off()
            return
        state.problem = ""
        challenger: object = unpack(outcome.model, watcher.model_type)
        if watcher.model is None:
            state.usable_ms = 0
            self._promote(challenger, "trained", reason, now)
            return
        better, figures = watcher.contest(challenger, watcher.model)
        if better:
            self._promote(challenger, "retrained", f"{reason}; {figures}", now)
            self.retrains += 1
        else:
            self._journal.event(now, "rejected", figures)
            self._back_off()

    def _back_off(self) -> None:
        """Drift that no fit mends is tried less and less often."""
        self.state.backoff = min(2 ** min(self.state.failures, 8) - 1, _LONGEST_BACKOFF)
        self.state.failures += 1

    def _promote(self, model: object, event: str, reason: str, now: int) -> None:
        state, journal = self.state, self._journal
        state.latest_version += 1
        self._serve(model, state.latest_version)
        journal.event(now, event, reason)
        stored = pack(self._watcher.model)
        journal.changes.versions.append(
            Version(journal.asset, state.latest_version, now, reason, dict(state.measures), stored)
        )

    def _roll_back(self, version: int, stored_model: bytes | None, by: str, now: int) -> None:
        if stored_model is None:
            why = f"version {version} is not stored for the present channels"
            self._journal.event(now, "ignored", f"rollback {by}: {why}")
            return
        self.state.pending = self._fit = None
        self.state.cooldown = self._settings.drift.cooldown
        # Its limits are those of its own time. Set around today's rows, they would hide a misfit.
        accepted = self.state.accepted.get(version, self.state.drift.accepted)
        self._serve(self._watcher.load_model(stored_model), version, accepted)
        self._journal.event(now, "rolled_back", f"to version {version} {by}")

    def _serve(self, model: object, version: int, accepted: Measures | None = None) -> None:
        state, watcher = self.state, self._watcher
        state.version = self._journal.model_version = version
        watcher.adopt(model)
        self._publish()
        state.measures = watcher.measure(watcher.model)
        state.accepted[version] = dict(accepted or state.measures)
        state.accepted = dict(list(state.accepted.items())[-_KEPT_ACCEPTANCES:])
        state.drift = DriftState(accepted=dict(accepted or state.measures))
        state.failures = state.backoff = 0
        self._drift = DriftTest(state.drift, watcher.rules())

    def _publish(self) -> None:
        frozen = self.state.pinned or not self._settings.learn
        self._watcher.learning = self._watcher.model is None or not frozen
        self._journal.model_version = self.state.version
        watcher, drift, pace = self._watcher, self._settings.drift, self.state.pace
        for name, span in (("window", _WINDOW_MS), ("handover", _HANDOVER_MS)):
            if watcher.paced and pace and name not in drift.model_fields_set:
                setattr(watcher, name, max(getattr(drift, name), int(span / pace)))
