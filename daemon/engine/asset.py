"""One asset's watcher, driven row by row through its clock, inbox items and lifecycle."""

import heapq
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.instruments import SILENCE, silence
from furnacewatch.daemon.alarms.maintenance import BEGIN, END, Maintenance, Window
from furnacewatch.daemon.engine.faults import FaultBarrier, OnFault
from furnacewatch.daemon.engine.fits import Fitter
from furnacewatch.daemon.engine.history import Day, History
from furnacewatch.daemon.engine.inbox import LULL, SILENT, Command, InboxItem, InboxState, Label
from furnacewatch.daemon.engine.labelled import MOST_ROWS, Arrival, LabelledWatcher
from furnacewatch.daemon.engine.lifecycle import COMMANDS, Lifecycle, LifecycleState
from furnacewatch.daemon.engine.members import Members, MemberState
from furnacewatch.daemon.engine.minutes import Minutes, Stored
from furnacewatch.daemon.engine.pool import PoolMembers
from furnacewatch.daemon.engine.verdicts import Verdicts, numeric_columns
from furnacewatch.daemon.engine.watcher import MONITORING, REJECTED, WARMING_UP, AnyWatcher, Rows
from furnacewatch.models.arrays import Ints
from furnacewatch.models.detect.norms import Relations
from furnacewatch.models.stamps import NEVER


@dataclass(slots=True)
class AssetState:
    history: History
    rows: int = 0
    state: int = WARMING_UP
    score: float = math.nan
    positions: dict[int, int] = field(default_factory=dict)  # of the last row, by partition
    source: str = ""  # the topic that those are positions in
    homes: list[int] = field(default_factory=list)  # the partitions that its rows may come from
    partition_count: int = 0  # of the topic, when the asset last gained a home
    strays: int = 0  # new rows on another partition, since the last on its own
    retired: bool = False  # by an operator, until its next row
    now: int = NEVER
    members: dict[str, MemberState] = field(default_factory=dict)  # itself, or a pool's furnaces
    mailbox: InboxState = field(default_factory=InboxState)
    lifecycle: LifecycleState = field(default_factory=LifecycleState)
    minutes: Minutes | None = None
    maintenance: Maintenance = field(default_factory=Maintenance)
    relations: Relations | None = None  # that a pool's members share

    @classmethod
    def blank(cls, watcher: AnyWatcher) -> "AssetState":
        return cls(blank_history(watcher))


def blank_history(watcher: AnyWatcher) -> History:
    return History.blank(len(watcher.settings.columns()), len(numeric_columns(watcher)))


class Asset:
    def __init__(
        self,
        watcher: AnyWatcher,
        state: AssetState,
        channels: Channels,
        fitter: Fitter,
        on_fault: OnFault,
    ) -> None:
        self.name = watcher.journal.asset
        self.watcher = watcher
        self.state = state
        watcher.journal.maintenance = state.maintenance
        state.history.widen(len(numeric_columns(watcher)))
        if watcher.pooled:
            state.relations = state.relations or Relations.blank(len(channels))
            self.members: Members = PoolMembers(state.members, state.relations, channels, watcher)
        else:
            self.members = Members(state.members, channels, watcher)
        self.lifecycle = Lifecycle(watcher, fitter, state.lifecycle)
        self.barrier = FaultBarrier(self.name, on_fault)
        self.inbox_items: deque[InboxItem] = deque()  # in sequence, and not yet read
        self.ended_days: list[Day] = []
        self.ended_blocks: list[Stored] = []
        self.records = self.outliers = self.late = 0  # since this process took the asset
        self._label_delay = watcher.label_delay()
        self._labelled = watcher if isinstance(watcher, LabelledWatcher) else None
        self._gathered: list[Arrival] = []
        if self._labelled:
            self._labelled.inbox = state.mailbox

    @property
    def now(self) -> int:
        return self.state.now

    @property
    def waits(self) -> bool:
        """Whether a fit is due to take over, and has not come yet."""
        pending = self.state.lifecycle.pending
        return pending is not None and pending.rows_left <= 0

    def keep_readings(self) -> None:
        """From now on. After a change of channels the block under way ends."""
        kept, blank = self.state.minutes, Minutes.blank(self.watcher)
        if kept is None or not kept.has_columns_of(blank):
            self.ended_blocks += self.open_block()
            self.state.minutes = blank

    def open_block(self) -> list[Stored]:
        return self.state.minutes.stored() if self.state.minutes else []

    def view(self) -> dict[str, Any]:
        """The kind's view, once it has one, with the hearth and the limits that lie ahead."""
        view = self.watcher.view()
        for name, alarms in self.members.alarms.items():
            for ahead in alarms.outlook_views() if view else ():
                tables = dict(view.get("tables", {}))
                whose = {"asset": name} if self.watcher.pooled else {}
                for title, rows in ahead["tables"].items():
                    tables[title] = [*tables.get(title, ()), *(whose | row for row in rows)]
                view = view | ahead | {"tables": tables}
        return view

    def advance(self, verdicts: Verdicts, start: int, stop: int) -> int:
        """Judge rows `start` to `stop`. Returns where it got to, which a late fit cuts short."""
        times = verdicts.rows.times
        while self.catch_up() and start < stop:
            self.open_labels(before=times.item(start))
            self.members.lapse(times.item(start))
            for window in [it for it in self.state.maintenance.windows if it.until < times[start]]:
                self.watcher.journal.end_window(window.id, window.until, "as planned")
            start = self._judge(verdicts, start, *self._next_cut(times, start, stop))
        return start

    def catch_up(self) -> bool:
        """Do what is due before the next row. False while a late fit holds the asset."""
        if self.state.lifecycle.pending:
            with self.barrier:
                self.lifecycle.hand_over(self.now)
            if self.waits:
                return False
        while self.inbox_items and self.inbox_items[0].seen_at <= self.state.rows:
            with self.barrier:
                self._read(self.inbox_items.popleft())
        self._take_gathered()
        return True

    def open_labels(self, before: int) -> None:
        waiting = self.state.mailbox.waiting
        while waiting and waiting[0][0] < before:
            due, _, label = heapq.heappop(waiting)
            with self.barrier:
                self._apply(label, max(due, self.now))
        self._take_gathered()

    def _next_cut(self, times: Ints, start: int, stop: int) -> tuple[int, list[Arrival]]:
        """Where the next stretch of rows ends, and the labels that are taken along with it."""
        end = min(stop, start + self.lifecycle.room())
        if self.inbox_items:
            end = min(end, start + self.inbox_items[0].seen_at - self.state.rows)
        if self._labelled:
            end = min(end, start + MOST_ROWS)
        if self.members.lapses:
            end = _first_past(min(self.members.lapses), times, start, end)
        if windows := self.state.maintenance.windows:
            end = _first_past(min(it.until for it in windows), times, start, end)
        waiting, arrivals = self.state.mailbox.waiting, list[Arrival]()
        if waiting and self._labelled:
            room = self._label_room()
            reached = np.maximum.accumulate(times[start:end]).tolist()
            while waiting and waiting[0][0] < reached[-1] and len(arrivals) < room:
                due, _, label = heapq.heappop(waiting)
                arrivals.append(Arrival(bisect_right(reached, due), label, due))
        return (_first_past(waiting[0][0], times, start, end) if waiting else end), arrivals

    def _judge(self, verdicts: Verdicts, start: int, end: int, arrivals: list[Arrival]) -> int:
        state, watcher, rows = self.state, self.watcher, verdicts.rows.cut(start, end)
        late, failed = 0, True
        with self.barrier:
            before = state.now
            late, state.now = self.members.check(verdicts.batch, slice(start, end), rows, state.now)
            given = rows
            if (unlearned := self.members.unlearned) is not None:
                rows.steps[unlearned], given = 0, replace(rows, fresh=rows.fresh & ~unlearned)
            if self._labelled:
                self._labelled.follow(given, _timed(arrivals, rows, before))
            else:
                watcher.judge(given)
            failed = False
            if state.minutes and (seen := self.members.seen):
                state.minutes.add(verdicts, slice(start, end), seen, state.rows, self.ended_blocks)
        self.members.seen = None  # it holds a whole batch's arrays
        if failed:
            rows.states[:], rows.scores[:], rows.numbers[:] = REJECTED, np.nan, np.nan
            rows.values[:] = np.nan
        version = 0 if watcher.model is None else state.lifecycle.version or 0
        verdicts.versions[start:end] = version
        judged, outliers, usable_ms = state.history.add(
            verdicts, start, end, version, self.ended_days
        )
        if not failed and unlearned is not None:
            judged -= int(np.count_nonzero(rows.states[unlearned] == MONITORING))
        state.rows += end - start
        state.state, state.score = rows.states.item(-1), rows.scores.item(-1)
        state.retired = False
        self.records += end - start
        self.outliers += outliers
        self.late += late
        with self.barrier:
            self.lifecycle.count(end - start, judged, usable_ms, self.now)
        return end

    def _read(self, item: InboxItem) -> None:
        self.state.mailbox.sequence = item.sequence
        if self.state.retired and item.content:
            return
        if label := item.content:
            due = label.time + self._label_delay
            if due < self.now:
                self._apply(label, self.now)
            else:
                heapq.heappush(self.state.mailbox.waiting, (due, item.sequence, label))
                if self._is_ready(label, due):
                    self._open_early(lambda it, when: it.id == label.id and when <= due)
        elif item.command:
            self._take_gathered()
            journal = self.watcher.journal
            journal.item = item.sequence
            try:
                self._obey(item.command, item.model)
            finally:
                journal.item = 0

    def _obey(self, command: Command, stored_model: bytes | None) -> None:
        if command.action in COMMANDS:
            self.lifecycle.obey(command, stored_model, self.now)
        elif command.action == "retire":
            self.state.retired = True
            self.watcher.journal.close(SILENCE, self.now)
            self.watcher.journal.event(self.now, "retired", f"by {command.user}")
        elif command.action == SILENT:
            if command.details["since"] == self.now:  # or rows have come meanwhile
                self.watcher.journal.report(SILENCE, self.now, silence())
        elif command.action == BEGIN:
            self.watcher.journal.begin_window(Window(**command.details), self.now, command.user)
        elif command.action == END:
            cause = f"by {command.user}" if command.user else "as planned"
            self.watcher.journal.end_window(command.details["id"], self.now, cause)
        elif command.action == LULL:
            self._open_early(self._is_ready)
        else:
            self._answer(command)
            self.lifecycle.consider_fit(self.now)

    def _answer(self, command: Command) -> None:
        """The console finds this event by the incident's id."""
        details = command.details
        changed = self.members.obey(command, self.now) or self.watcher.command(command, self.now)
        about = f"incident {details['incident']}, " if "incident" in details else ""
        about = f"{details['outcome']} for {about}" if "outcome" in details else about
        reason = f"{about}by {command.user}: {changed or 'nothing changed'}"
        self.watcher.journal.event(self.now, command.action, reason)

    def has_ready_labels(self) -> bool:
        return any(self._is_ready(label, due) for due, _, label in self.state.mailbox.waiting)

    def _is_ready(self, label: Label, due: int) -> bool:
        return self._labelled is not None and self._labelled.is_ready(label, due)

    def _open_early(self, is_ready: Callable[[Label, int], bool]) -> None:
        """Take labels that are newer than the last row, since the next may be long in coming."""
        waiting = self.state.mailbox.waiting
        ready = {it[1]: it for it in waiting if is_ready(it[2], it[0])}
        waiting[:] = sorted(it for it in waiting if it[1] not in ready)
        for due, _, label in sorted(ready.values()):
            self._apply(label, max(due, self.now))

    def _apply(self, label: Label, now: int) -> None:
        """Labels in a row are gathered, up to the first after which a fit may be wanted."""
        if self._labelled:
            self._gathered.append(Arrival(0, label, now))
            if len(self._gathered) <= min(self._label_room(), MOST_ROWS):
                return
            self._take_gathered()
        else:
            self.watcher.label(label, now)
        self.lifecycle.consider_fit(now)

    def _take_gathered(self) -> None:
        if self._labelled and self._gathered:
            arrivals, self._gathered = self._gathered, []
            with self.barrier:
                self._labelled.labels(arrivals)

    def _label_room(self) -> float:
        may_fit = self.lifecycle.may_retrain()
        return self._labelled.label_room() if self._labelled and may_fit else math.inf


def _first_past(due: int, times: Ints, start: int, end: int) -> int:
    # The first row is not past the due time, so 0 means that none is.
    return start + (int(np.argmax(times[start:end] > due)) or end - start)


def _timed(arrivals: list[Arrival], rows: Rows, now: int) -> list[Arrival]:
    """A label that was due before the asset's time, as after a wrong stamp, comes at that time."""
    if not arrivals:
        return arrivals
    clock = [now]
    for time, fresh in zip(rows.times.tolist(), rows.fresh.tolist(), strict=True):
        clock.append(time if fresh else clock[-1])
    return [
        it if it.now >= clock[it.before] else it._replace(now=clock[it.before]) for it in arrivals
    ]
