"""What the process channels did lately, in a form that does not depend on how often rows come."""

import math

import msgspec
import numpy as np

from furnacewatch.models.arrays import Floats, Ints, allocating_kernel, inlined
from furnacewatch.models.silicon.dated import HOUR

# Blast acts on silicon within an hour, coal in a few, and the burden within a shift.
_TIME_CONSTANTS = np.array([0.3, 1.5, 4.0, 12.0, 48.0]) * HOUR
BANDS = len(_TIME_CONSTANTS) - 1
_SPREAD_MEMORY = 720.0 * HOUR
_SPIKE = 8.0  # mean deviations from the recent average
_SPIKE_ROWS = 2  # a longer one is a real step
_SETTLING = 8  # readings before anything counts as a spike
_USUAL_ZEROS = 0.2  # a channel that reads zero this often means it
_LARGEST_READING = 1e9
_LARGEST_MOVE = 4.0
_SPREAD, _READINGS, _ZEROS, _SEEN, _SPIKES = range(5)


class ProcessAverages(msgspec.Struct, rename={"statistics": "habits"}):  # the name in stored state
    """Each channel's averages over five time spans.

    A move is the gap between two neighbouring averages, in units of the channel's own spread.
    Moves carry over between furnaces' operating levels, and the assays supply the level.
    """

    averages: Floats  # channels x time constants
    weights: Floats
    statistics: Floats  # channels x (spread, readings, zeros, rows seen, spikes in a row)
    time: int = 0

    @classmethod
    def blank(cls, channels: int) -> "ProcessAverages":
        shape = channels, BANDS + 1
        return cls(np.zeros(shape), np.zeros(shape), np.zeros((channels, 5)))

    def follow(self, times: Ints, values: Floats) -> tuple[Floats, Floats]:
        """Take rows in time order.

        Returns the rows with NaN for zero sentinels and spikes, and the moves after each row,
        as rows x channels x `BANDS`.
        """
        cleaned, moves = np.array(values, np.float64, order="C"), np.zeros((*values.shape, BANDS))
        _follow(times, self.time, cleaned, self.averages, self.weights, self.statistics, moves)
        self.time = int(times[-1])
        return cleaned, moves


@allocating_kernel
def _follow(
    times: Ints,
    before: int,
    values: Floats,
    averages: Floats,
    weights: Floats,
    statistics: Floats,
    moves: Floats,
) -> None:
    decays = np.empty(BANDS + 1)
    for row in range(values.shape[0]):
        step, before = abs(times[row] - before), times[row]
        kept = math.exp(-step / _SPREAD_MEMORY)
        for k in range(BANDS + 1):
            decays[k] = math.exp(-step / _TIME_CONSTANTS[k])
        for i in range(values.shape[1]):
            value, excess = _screen(values[row, i], kept, i, averages, statistics)
            values[row, i] = value
            for k in range(BANDS, -1, -1):
                weights[i, k] *= decays[k]
                if value == value:
                    # A huge step moves all averages at once, so that it does not echo for weeks.
                    weights[i, k] += 1
                    averages[i, k] += excess + (value - excess - averages[i, k]) / weights[i, k]
                elif k < BANDS:
                    averages[i, k] += (1 - decays[k]) * (averages[i, k + 1] - averages[i, k])
            if value == value:
                # A set point that stands still keeps a spread of a thousandth of its value.
                least = 1e-3 * abs(value)
                if statistics[i, _READINGS] >= _SETTLING:
                    least = min(least, statistics[i, _SPREAD])
                deviation = max(abs(value - averages[i, BANDS]), least)
                statistics[i, _READINGS] = statistics[i, _READINGS] * kept + 1
                statistics[i, _SPREAD] += (deviation - statistics[i, _SPREAD]) / statistics[
                    i, _READINGS
                ]
            for k in range(BANDS):
                move = (averages[i, k] - averages[i, k + 1]) / max(statistics[i, _SPREAD], 1e-9)
                moves[row, i, k] = min(max(move, -_LARGEST_MOVE), _LARGEST_MOVE)


@inlined
def _screen(
    value: float, kept: float, i: int, averages: Floats, statistics: Floats
) -> tuple[float, float]:
    """Channel i's reading, or NaN if it is not to be believed; and its jump beyond a spike's."""
    if value != value:
        return math.nan, 0.0
    spread = max(statistics[i, _SPREAD], 1e-9)
    statistics[i, _SEEN] = statistics[i, _SEEN] * kept + 1
    statistics[i, _ZEROS] = statistics[i, _ZEROS] * kept + (value == 0)
    rare = statistics[i, _ZEROS] <= _USUAL_ZEROS * statistics[i, _SEEN] + 1
    if (
        value == 0
        and rare
        and (abs(averages[i, BANDS]) > 4 * spread or statistics[i, _READINGS] == 0)
    ):
        return math.nan, 0.0
    value = min(max(value, -_LARGEST_READING), _LARGEST_READING)
    if statistics[i, _READINGS] < _SETTLING:
        return value, 0.0
    jump = value - averages[i, 2]
    excess = jump - min(max(jump, -_SPIKE * spread), _SPIKE * spread)
    statistics[i, _SPIKES] = statistics[i, _SPIKES] + 1 if excess != 0 else 0
    if statistics[i, _SPIKES] > _SETTLING:
        # Nothing but jumps: the channel has come to life, and its spread is learned afresh.
        statistics[i, _READINGS] = statistics[i, _SPIKES] = 0
    return (math.nan if 0 < statistics[i, _SPIKES] <= _SPIKE_ROWS else value), excess
