"""What the fleet remembers of one furnace."""

from dataclasses import dataclass, field

from furnacewatch.models.arrays import Floats
from furnacewatch.models.ring import Ring

_UNDONE = 5  # earlier acceptances that can still be undone


@dataclass(slots=True)
class Acceptance:
    """An operator has taken a fall for the furnace's new level."""

    incident: str
    first_row: int  # those before it are no longer compared with
    baseline: Floats | None  # the one before, for an undo


@dataclass(slots=True)
class Furnace:
    name: str
    slot: int = 0  # in the roster's log; -1 once it has lost its place
    last_time: int | None = None
    places: dict[str, str] = field(default_factory=dict)  # by level above the furnace
    heard: bool = False  # since the last roll call, so that a slow clock is not taken for silence
    silent: bool = False
    # As of the latest ranking:
    usual: Floats | None = None  # the period's median of each indicator that is in use
    group: int | None = None
    grouped_at: int = 0  # its row count when it entered the group
    score: float | None = None
    rank: int | None = None
    baseline: Floats | None = None  # its medians over months, less what its peers' moved by
    acceptances: list[Acceptance] = field(default_factory=list)
    # Up to 0.3.0, its rows. The roster moves them into its log.
    values: Ring | None = None
    times: Ring | None = None
    votes: Ring | None = None

    def hear(self, time: int) -> bool:
        """Whether a row is later than all before it. That moves the furnace's clock."""
        if fresh := self.last_time is None or time > self.last_time:
            self.last_time, self.heard = time, True
        return fresh

    def unplace(self) -> None:
        """After a change of channels, its group and rank are found again."""
        self.usual = self.group = self.score = self.rank = self.baseline = None
        self.acceptances.clear()

    def comparable_from(self) -> int:
        """The number of its first row since it entered its group and a fall was accepted."""
        return max([self.grouped_at, *(it.first_row for it in self.acceptances)])

    @property
    def fall_key(self) -> str:
        return f"fall {self.name}"

    def accept(self, incident: str, first_row: int) -> None:
        made = Acceptance(incident, first_row, self.baseline)
        self.acceptances, self.baseline = [*self.acceptances[-_UNDONE:], made], None

    def undo(self, incident: str) -> bool:
        if made := next((it for it in self.acceptances if it.incident == incident), None):
            self.acceptances = [it for it in self.acceptances if it is not made]
            self.baseline = made.baseline
        return made is not None
