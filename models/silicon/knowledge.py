"""Everything that a forecast may use, as it stood at any recent moment."""

from dataclasses import dataclass

import numpy as np

from furnacewatch.models.arrays import Array, Floats, Ints
from furnacewatch.models.silicon.assay_log import DEVIATIONS, LEVEL, SCALE, WIDTH, AssayLog
from furnacewatch.models.silicon.dated import HOUR, Dated
from furnacewatch.models.silicon.examples import ForecastInputs
from furnacewatch.models.silicon.online import follow_online
from furnacewatch.models.silicon.process import BANDS, ProcessAverages
from furnacewatch.models.silicon.requests import Requests
from furnacewatch.models.stamps import FOREVER

SLOT = HOUR // 6
REACH = 72 * HOUR  # how far back the process can be recalled
SEQUENCE_HOURS = 8
_STALE_PROCESS = 12 * HOUR


@dataclass(slots=True)
class KnownPast:
    trail: ProcessAverages
    moves: Dated
    assays: AssayLog
    online: Floats  # the online regression's weights now
    past_online: Dated
    sequence_hours: int

    @classmethod
    def blank(cls, channels: int, *, sequences: bool) -> "KnownPast":
        return cls(
            ProcessAverages.blank(channels),
            Dated.blank(REACH // SLOT, SLOT),
            AssayLog(),
            np.zeros(DEVIATIONS.stop - DEVIATIONS.start + channels * BANDS),
            Dated.blank(256),
            SEQUENCE_HOURS if sequences else 0,
        )

    def follow(self, known: Ints, values: Floats) -> tuple[Floats, Floats]:
        """Take process rows. Returns them cleaned, and the moves after each."""
        cleaned, moves = self.trail.follow(known, values)
        # Rounded as they are stored, so that a forecast sees what its model was trained on.
        stored = moves.reshape(len(known), -1).astype(np.float16)
        self.moves.add(known, stored)
        return cleaned, stored.astype(np.float64)

    def blank_inputs(self, count: int) -> ForecastInputs:
        channels = len(self.trail.averages)
        return ForecastInputs(
            np.empty((count, WIDTH)),
            np.empty((count, channels * BANDS)),
            np.empty((count, self.sequence_hours, 1 + channels)),
            np.empty(count),
        )

    def recall_rows(self, known: Ints, moves: Floats, inputs: ForecastInputs, first: int) -> None:
        """Fill in inputs from `first` on, as they are when rows that `follow` took become known."""
        own = slice(first, first + len(known))
        inputs.moves[own] = moves
        self.assays.summarise_into(known + 1, inputs.assays[own])
        if self.sequence_hours:
            inputs.sequences[own] = self._sequences(known + 1, inputs.assays[own], moves)

    def recall(self, time: int, row_known: int, inputs: ForecastInputs, place: int) -> None:
        """Fill in one input, from what was known before `time`. No row after `row_known` counts."""
        own, times = slice(place, place + 1), np.array([time])
        inputs.moves[place] = self._moves_before(time, row_known)
        self.assays.summarise_into(times, inputs.assays[own])
        if self.sequence_hours:
            inputs.sequences[own] = self._sequences(times, inputs.assays[own], inputs.moves[own])

    def follow_online(self, requests: Requests, inputs: ForecastInputs, *, learning: bool) -> None:
        """Fill in the online regression's forecasts, and let it learn the lessons among them."""
        weights, work = self.online, np.empty_like(self.online)
        with self.past_online.cells(weights.shape, np.float32) as past:
            follow_online(
                requests, inputs.assays, inputs.moves, learning, weights, past, work, inputs.online
            )

    def _moves_before(self, time: int, row_known: int = FOREVER) -> Array:
        until = min(time, row_known + 1)
        moves = self.moves.latest(until, _STALE_PROCESS - (time - until))
        return np.zeros(len(self.trail.averages) * BANDS) if moves is None else moves

    def _sequences(self, times: Ints, assays: Floats, moves: Floats) -> Floats:
        """Hour by hour: silicon against its level now, and each channel against its usual."""
        channels = len(self.trail.averages)
        sequences = np.empty((len(times), self.sequence_hours, 1 + channels))
        for back in range(self.sequence_hours):
            earlier, step = times - back * HOUR, sequences[:, -1 - back]
            change = self.assays.summarise(earlier)[:, LEVEL] - assays[:, LEVEL]
            step[:, 0] = np.nan_to_num(change / assays[:, SCALE]).clip(-4, 4)
            then = np.array([*map(self._moves_before, earlier.tolist())], float) if back else moves
            step[:, 1:] = then.reshape(len(times), channels, BANDS).sum(axis=2) / BANDS
        return sequences
