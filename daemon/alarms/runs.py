"""A kind's own score for each record, under the one incident policy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from furnacewatch.daemon.alarms.channels import Channels
from furnacewatch.daemon.alarms.episodes import Episode, Episodes, Standing, Stretch
from furnacewatch.daemon.alarms.journal import Finding, Journal
from furnacewatch.daemon.alarms.severity import severity_of
from furnacewatch.daemon.alarms.trail import Trail
from furnacewatch.models.arrays import Floats, Ints
from furnacewatch.models.detect.spells import Debounce, Timing
from furnacewatch.models.stamps import FOREVER

Explain = Callable[[int], tuple[list[str], str]]  # for a row: the channels to blame, and a summary


class Run(Episodes):
    """Its state is `Standing.blank(1, 1)`, and `kind` is that of its incidents."""

    def __init__(self, kind: str, state: Standing, channels: Channels, journal: Journal) -> None:
        super().__init__(state, channels, journal)
        self.source, it = kind, channels.settings.incidents
        self.debounce = Debounce(it.debounce, 1.0, float(it.clear), 1 - it.deadband)

    def check(self, scores: Floats, times: Ints, first_row: int, explain: Explain) -> None:
        """A score above 1 is abnormal, and NaN says nothing. `first_row` counts earlier rows."""
        if not self.state.active and not (scores > 1).any():
            return
        self._explain, nothing = explain, Trail.blank(0)
        numbers = first_row + np.arange(len(times))
        timing = Timing(
            times, numbers, np.ones_like(times), np.ones(len(times), bool), False, first_row
        )
        cells = scores.reshape(-1, 1, 1)
        # With no stamp taken for new, each key has its row's number.
        self.follow(cells, cells, np.zeros(cells.shape), Stretch(timing, nothing, nothing, FOREVER))

    def gather(self, episode: Episode, stretch: Stretch, row: int) -> dict[str, Any]:
        episode.blamed, summary = self._explain(row)
        return {"summary": summary}

    def describe(self, episode: Episode) -> Finding:
        return Finding(
            self.source, episode.peak, episode.blamed, "process", severity_of(episode.peak)
        )
