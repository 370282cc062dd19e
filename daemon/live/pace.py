"""How an asset's stamps move against the wall clock.

Old stamps have two causes. In a backlog their age shrinks quickly. From a sender with a wrong clock
or time zone it stays the same, and those rows are the plant as it is now.
"""

from dataclasses import dataclass

from furnacewatch.connectors.durations import MINUTE_MS

# A backlog that is read at over four times the plant's pace never counts as steady.
_STEADY_MS, _LEEWAY_MS = 5 * MINUTE_MS, 15 * MINUTE_MS


@dataclass(slots=True)
class Pace:
    _stamp: int | None = None
    _moved_at: int = 0
    _steady_since: int = 0
    _steady_age: int = 0
    _waits: tuple[int, int] = (0, 0)  # between the last three arrivals

    def note(self, stamp: int, now: int, *, arrived: bool) -> None:
        """`arrived` is false while the stamp is only that of a snapshot."""
        if arrived and stamp != self._stamp:
            if self._moved_at:
                self._waits = (self._waits[1], now - self._moved_at)
            if not self._moved_at or abs(now - stamp - self._steady_age) > _LEEWAY_MS:
                self._steady_since, self._steady_age = now, now - stamp
            self._moved_at = now
        self._stamp = stamp

    def figures(self) -> dict[str, int | None]:
        """`written`: when the stamp last moved. `gap`: the usual wait for that.

        `behind`: the age with which rows arrive, once that is steady.
        """
        steady = self._moved_at - self._steady_since >= _STEADY_MS
        behind = max(self._steady_age, 0) if steady else None
        return {"written": self._moved_at, "gap": min(self._waits), "behind": behind}
