"""A table of slowly changing readings in a few bits each.

A column is kept as whole numbers of its last decimal: 61.3, 61.5, 61.4 become 613, +2, -1. A
minute's least and greatest are kept as steps from its mean. Each step has a Rice code: its high
part as so many zeros and a one, and then its low bits. A value that does not fit is kept whole,
so nothing is lost.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from furnacewatch.models.arrays import (
    Array,
    Flags,
    Floats,
    Ints,
    allocating_kernel,
    inlined,
    kernel,
)
from furnacewatch.models.compact_fixed import decode_fixed

MOST_DECIMALS = 12
_MOST_ROWS = 255
_DIGITS = 6
_LARGEST = 1e15  # of a whole number, which a float still holds exactly
_POWERS = 10.0 ** np.arange(MOST_DECIMALS + 1)
_ZEROS, _MOST_LOW_BITS = 12, 20  # so that a code has at most 32 bits
# So many zeros are followed by the length of the step and the step, or by these 64 bits.
_LENGTH_BITS, _WHOLE_LENGTH = 6, 63
_WHOLE = -1.0  # in place of a step
# In place of the low bits, for a column that seldom changes: it has a step and a count of rows
# for each run of equal values.
_RUNS, _RUN_LOW_BITS, _SHORTEST_RUNS = 255, 5, 8
_DECIMALS, _LOW_BITS, _SIZE = range(3)  # a column's heading. Its size, in bits, takes two bytes
_SINGLE = 128  # added to the decimals
_HALF = (1 << 32) - 1


class Digits(NamedTuple):
    """For each column of a table."""

    decimals: Ints
    singles: Flags  # it was sent as float32, whose 61.3 is 61.29999923706055
    rounded: Flags  # it may lose further digits

    @classmethod
    def whole(cls, columns: int) -> "Digits":
        return cls(np.zeros(columns, np.int64), np.zeros(columns, bool), np.zeros(columns, bool))


@dataclass(slots=True)
class Compact:
    rows: int  # at most `_MOST_ROWS`
    headings: bytes
    steps: bytes
    wholes: bytes = b""  # only `decode_fixed` has them
    # So many channels have their least and greatest in the last columns. Those are the third and
    # fourth of four equal groups, of which the first has the means.
    ranges: int = 0

    @classmethod
    def of(cls, columns: Floats, digits: Digits, ranges: int = 0) -> "Compact":
        """From a table of columns x rows, which it may overwrite."""
        headings, steps = _encode(columns, digits, ranges)
        return cls(columns.shape[1], headings.tobytes(), steps.tobytes(), b"", ranges)

    def read(self, columns: Ints, out: Floats, start: int = 0) -> None:
        """Fill `out`, which is columns x rows, from row `start` on. Column -1 gives NaN."""
        headings = np.frombuffer(self.headings, np.uint8).reshape(-1, 4)
        if self.wholes:
            steps, wholes = np.frombuffer(self.steps, np.uint8), np.frombuffer(self.wholes)
            part = out[:, start : start + self.rows]
            decode_fixed(headings, steps, wholes, columns, part, self.rows)
        else:
            words = np.frombuffer(self.steps, np.uint32)
            _decode(headings, words, self.ranges, columns, out, start, self.rows)


def compacted(values: Floats) -> list[Compact]:
    """A table of rows x columns of any length, exactly as it is."""
    digits = Digits.whole(values.shape[1])
    for j, column in enumerate(values[:_MOST_ROWS].T.copy()):
        found, digits.singles[j] = find_decimals(column)
        digits.decimals[j] = max(found, 0)
    starts = range(0, len(values), _MOST_ROWS)
    return [Compact.of(values[at : at + _MOST_ROWS].T.copy(), digits) for at in starts]


def expanded(parts: list[Compact], columns: Ints) -> Floats:
    """Rows x these columns, of what `compacted` made."""
    table, start = np.empty((len(columns), sum(it.rows for it in parts))), 0
    for part in parts:
        part.read(columns, table, start)
        start += part.rows
    return table.T.copy()


@kernel
def find_decimals(values: Floats) -> tuple[int, bool]:
    """The fewest decimals that nearly all values have, or -1, and whether they were float32."""
    read = 0
    for row in range(len(values)):
        read += values[row] == values[row]
    allowed = min(2, read // 16)
    for decimals in range(7):
        for single in (False, True):
            scale = _POWERS[decimals]
            if (
                _misses(values[:8], scale, single) <= allowed
                and _misses(values, scale, single) <= allowed
            ):
                return decimals, single
    return -1, False


@kernel
def sent_decimals(values: Floats) -> tuple[int, bool]:
    """For values with endless digits, enough decimals for the smallest to keep `_DIGITS`."""
    found, single = find_decimals(values)
    if found >= 0:
        return found, single
    smallest = 1e6
    for row in range(len(values)):
        size = abs(values[row])
        smallest = size if (size > 0) & (size < smallest) else smallest
    return min(max(_DIGITS - 1 - math.floor(math.log10(smallest)), 0), MOST_DECIMALS), False


@inlined
def _misses(values: Floats, scale: float, single: bool) -> int:
    misses = 0
    for row in range(len(values)):
        misses += abs(_value(np.rint(values[row] * scale), scale, single) - values[row]) > 0
    return misses


@inlined
def _value(count: float, scale: float, single: bool) -> float:
    return float(np.float64(np.float32(count / scale))) if single else count / scale


@inlined
def _count(value: float, scale: float) -> float:
    return float(np.rint(value * scale)) if abs(value * scale) < _LARGEST else 0.0


@inlined
def _mean_of(j: int, columns: int, ranges: int) -> tuple[int, int]:
    """The column from which an extreme takes its steps, and their sign, which is 0 for others."""
    if j >= columns - ranges:
        return j - 3 * ranges, 1
    return (j - 2 * ranges, -1) if j >= columns - 2 * ranges else (j, 0)


@allocating_kernel
def _encode(table: Floats, digits: Digits, ranges: int) -> tuple[Array, Array]:
    columns, rows = table.shape
    headings = np.empty((columns, 4), np.uint8)
    words = np.empty(3 * columns * rows + 2, np.uint32)
    before, steps = np.zeros(rows + 1), np.empty(rows)
    firsts, starts = np.empty(rows), np.zeros(rows + 1, np.int64)
    codes, end, held = np.empty((2, rows), np.uint32), 0, 0
    for j in range(columns):
        values, scale, single = table[j], _POWERS[digits.decimals[j]], digits.singles[j]
        (mean, sign), begin = _mean_of(j, columns, ranges), end
        runs = 0 if sign else _find_runs(values, firsts, starts)
        coded = firsts[:runs] if runs else values
        for row in range(len(coded) if digits.rounded[j] else 0):
            near = _value(np.rint(coded[row] * scale), scale, single)
            coded[row] = near if abs(coded[row] * scale) < _LARGEST else coded[row]
        for row in range(len(coded)):
            before[row + 1] = coded[row]
        _find_steps(coded, table[mean] if sign else before, scale, single, sign, steps)
        low, wholes = _RUNS if runs else _low_bits(steps), coded.view(np.int64)
        for run in range(runs):
            end, held = _put_step(words, end, held, int(steps[run]), wholes[run], _RUN_LOW_BITS)
            end, held = _put(words, end, held, starts[run + 1] - starts[run], 8)
            values[starts[run] : starts[run + 1] if ranges else 0] = coded[run]
        if not runs:
            end, held = _put_steps(steps, wholes, low, codes, words, end, held)
        headings[j, _DECIMALS], headings[j, _LOW_BITS] = digits.decimals[j] + _SINGLE * single, low
        headings[j, _SIZE], headings[j, _SIZE + 1] = (end - begin) & 255, (end - begin) >> 8
    words[end >> 5], words[(end >> 5) + 1] = held, 0  # a reader looks one word ahead
    return headings, words[: (end >> 5) + 2]


@inlined
def _same(value: float, other: float) -> bool:
    return (value == other) | ((value != value) & (other != other))


@kernel
def _find_runs(values: Floats, firsts: Floats, starts: Ints) -> int:
    """Note the value and the first row of each run. Returns how many, or 0 if they are short.

    Columns often change together, so the rows that `starts` holds are tried first.
    """
    bits, runs = values.view(np.int64), 1
    later = bits[1:]
    for row in range(len(later)):
        runs += later[row] != bits[row]
    if runs > 1 + len(values) // _SHORTEST_RUNS:
        return 0
    known = 1
    while known < runs and starts[known - 1] < starts[known] < len(values):
        if bits[starts[known]] == bits[starts[known] - 1]:
            break
        known += 1
    if known < runs:
        known = 1
        for row in range(len(later)):
            starts[known], known = row + 1, known + (later[row] != bits[row])
    starts[runs] = len(values)
    for run in range(runs):
        firsts[run] = values[starts[run]]
    return runs


@kernel
def _find_steps(
    values: Floats, origins: Floats, scale: float, single: bool, sign: int, steps: Floats
) -> None:
    """Without a sign, the steps 0, -1, 1, -2 become 0, 1, 2, 3."""
    for row in range(len(values)):
        value, count = values[row], _count(values[row], scale)
        step = count - _count(origins[row], scale)
        step = sign * step if sign else max(2 * step, -2 * step - 1)
        step = step if (_value(count, scale, single) == value) & (step > 0) else _WHOLE
        steps[row] = 0.0 if _same(value, origins[row]) else step


@inlined
def _low_bits(steps: Floats) -> int:
    """The mean length of some steps, which one leap hardly moves."""
    total = count = 0
    for row in range(1, len(steps), 4):
        total, count = total + 64 - leading_zeros(int(max(steps[row], 0.0))), count + 1
    return min(total // max(count, 1), _MOST_LOW_BITS)


@kernel
def _put_steps(
    steps: Floats, wholes: Ints, low: int, room: Array, words: Array, end: int, held: int
) -> tuple[int, int]:
    """The codes of the short steps are made first, in a loop that takes several at a time."""
    codes, lengths, longest = room[0], room[1], float(_ZEROS << low)
    for row in range(len(steps)):
        short = (steps[row] >= 0) & (steps[row] < longest)
        codes[row], length = _code(np.int32(steps[row] if short else 0.0), low)
        lengths[row] = length if short else 0
    for row in range(len(steps)):
        code: Any = np.int64(codes[row])
        size: Any = np.int64(lengths[row])
        if size:
            end, held = _put(words, end, held, code, size)
        else:
            end, held = _put_step(words, end, held, int(steps[row]), wholes[row], low)
    return end, held


@inlined
def _put_step(
    words: Array, end: int, held: int, step: int, whole: int, low: int
) -> tuple[int, int]:
    if 0 <= step >> low < _ZEROS:
        code, length = _code(step, low)
        return _put(words, end, held, code, length)
    length = _WHOLE_LENGTH if step < 0 else 64 - leading_zeros(step)
    end, held = _put(words, end, held, length << _ZEROS, _ZEROS + _LENGTH_BITS)
    step, length = (whole, 64) if step < 0 else (step, length)
    end, held = _put(words, end, held, step & _HALF, min(length, 32))
    return _put(words, end, held, step >> 32 & _HALF, max(length - 32, 0))


@inlined
def _code(step: Any, low: int) -> tuple[int, int]:
    high = step >> low
    return ((step - (high << low)) * 2 + 1) << high, high + 1 + low


@inlined
def _put(words: Array, end: int, held: int, code: int, length: int) -> tuple[int, int]:
    """Append at most 32 bits after bit `end`. `held` is the word under way."""
    held |= code << (end & 31)
    words[np.uint64(end >> 5)] = held
    return end + length, held >> (((end & 31) + length) & 32)


@inlined
def _peek(words: Array, at: int) -> int:
    """The 32 bits from bit `at` on."""
    first = np.uint64(at >> 5)
    both = np.int64(words[first]) | np.int64(words[first + np.uint64(1)]) << 32
    return both >> (at & 31) & _HALF  # type: ignore[return-value]


@allocating_kernel
def _decode(
    headings: Array, words: Array, ranges: int, columns: Ints, table: Floats, start: int, rows: int
) -> None:
    starts, places = np.zeros(len(headings) + 1, np.int64), np.full(len(headings), -1)
    for j in range(len(headings)):
        starts[j + 1] = starts[j] + headings[j, _SIZE] + 256 * np.int64(headings[j, _SIZE + 1])
    whole = np.empty(1, np.int64)
    for place, j in enumerate(columns):
        out = table[place, start : start + rows]
        if j < 0:
            out[:] = np.nan
            continue
        mean, sign = _mean_of(j, len(headings), ranges)
        if places[mean] >= 0:
            for row in range(rows):
                out[row] = table[places[mean], start + row]
        else:
            _get_steps(headings[mean], words, starts[mean], 0, whole, out)
        if sign:
            _get_steps(headings[j], words, starts[j], sign, whole, out)
        else:
            places[j] = place


@kernel
def _get_steps(heading: Array, words: Array, at: int, sign: int, whole: Ints, out: Floats) -> None:
    """With a sign, `out` holds the means from which the steps are taken."""
    scale, single = _POWERS[heading[_DECIMALS] % _SINGLE], heading[_DECIMALS] >= _SINGLE
    runs = heading[_LOW_BITS] == _RUNS
    low = _RUN_LOW_BITS if runs else np.int64(heading[_LOW_BITS])
    row, value, count = 0, 0.0, 0.0
    while row < len(out):
        if sign:
            value, count = out[row], _count(out[row], scale)
        bits = _peek(words, at)
        high, length = trailing_zeros(bits), 0
        if high < _ZEROS:
            step, at = high << low | bits >> (high + 1) & ((1 << low) - 1), at + high + 1 + low
        else:
            length, at = bits >> _ZEROS & _WHOLE_LENGTH, at + _ZEROS + _LENGTH_BITS
            whole[0] = _peek(words, at) | (_peek(words, at + 32) << 32 if length > 32 else 0)
            step, at = whole[0] & ((1 << length) - 1), at + length
        if length == _WHOLE_LENGTH:
            value, at = whole.view(np.float64)[0], at + 1
            count = _count(value, scale)
        else:
            count += sign * step if sign else (step >> 1) ^ -(step & 1)
            stepped = _value(count, scale, single)
            value = stepped if step else value
        out[row], row = value, row + 1
        if runs:
            stop, at = row + (_peek(words, at) & 255) - 1, at + 8
            out[row:stop], row = value, stop
