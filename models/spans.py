"""The mean, change and slope of a reading over a span of time, in bounded memory.

Readings are kept in a ring of buckets, each a 500th of the span wide, and leave it a bucket at a
time. So results are exact while readings are that far apart. Nothing is ever subtracted from a sum:
the older buckets each hold the sums from themselves to `split`, and the span holds the rest. So a
wild reading leaves no rounding error behind.
"""

from typing import Any

import numpy as np

from furnacewatch.models.arrays import Array, inlined, kernel
from furnacewatch.models.stamps import NEVER

PARTS = 500
BUCKETS = 512  # a power of two, and room for the open one
_HOUR_MS = 3_600_000
_SUMS = [(name, "f8") for name in ("n", "t", "x", "tt", "tx")]  # times count from `origin`

BUCKET = np.dtype(
    [
        ("start", "i8"),  # the stamps of its first and last readings
        ("end", "i8"),
        ("last", "f8"),
        ("count", "f8"),
        ("delays", "f8"),  # the sum of its readings' times after `start`
        ("total", "f8"),
        *_SUMS,
    ]
)
SPAN = np.dtype(
    [
        ("length", "i8"),
        ("now", "i8"),
        ("head", "i8"),  # numbers of buckets: the oldest,
        ("split", "i8"),  # the first whose sums are in the span's,
        ("tail", "i8"),  # and one past the newest, which is still open and in no sums
        ("origin", "i8"),
        ("before", "f8"),  # the last reading that has left the span,
        ("before_at", "i8"),  # and its stamp
        *_SUMS,
    ]
)


def blank_spans(lengths: list[int]) -> tuple[Array, Array]:
    spans = np.zeros(len(lengths), SPAN)
    spans["length"], spans["before"], spans["now"] = lengths, np.nan, NEVER
    return spans, np.zeros((len(lengths), BUCKETS), BUCKET)


@inlined
def add_reading(time: int, value: float, span: Any, buckets: Any) -> None:
    """Move the span on to a row. A clock that was set back starts it anew."""
    if time < span.now:
        span.head = span.split = span.tail
        span.before = np.nan
        _clear(span)
    span.now = time
    while span.head < span.tail and _bucket(buckets, span.head).end <= time - span.length:
        if span.head == span.split:
            _sum_backwards(span, buckets)
        oldest = _bucket(buckets, span.head)
        span.before, span.before_at, span.head = oldest.last, oldest.end, span.head + 1
        span.split = max(span.split, span.head)
    if value != value:
        return
    newest = _bucket(buckets, span.tail - 1)
    if span.head == span.tail or (time - newest.start) * PARTS >= span.length:
        if span.head == span.tail:
            span.origin = time
        else:
            _add(newest, span.origin, span, span)
        newest, span.tail = _bucket(buckets, span.tail), span.tail + 1
        newest.start, newest.count, newest.delays, newest.total = time, 0, 0, 0
    newest.end, newest.last = time, value
    newest.count += 1
    newest.delays += time - newest.start
    newest.total += value


@inlined
def mean_over(span: Any, buckets: Any) -> float:
    if span.head == span.tail:
        return np.nan
    oldest, newest = _bucket(buckets, span.head), _bucket(buckets, span.tail - 1)
    n, x = span.n + newest.count, span.x + newest.total
    return float((x + oldest.x) / (n + oldest.n) if span.head < span.split else x / n)


@inlined
def change_over(time: int, value: float, span: Any) -> float:
    """Since the last reading that is at least a span old, unless that is more than two."""
    return float(value - span.before) if time - span.before_at <= 2 * span.length else np.nan


@inlined
def slope_over(span: Any, buckets: Any) -> float:
    """Per hour, by least squares, once the readings cover half the span."""
    oldest, newest = _bucket(buckets, span.head), _bucket(buckets, span.tail - 1)
    if span.tail - span.head < 2 or 2 * (newest.end - oldest.start) < span.length:
        return np.nan
    at = newest.start - span.origin + newest.delays / newest.count
    n, t, x = span.n + newest.count, span.t + newest.count * at, span.x + newest.total
    tt, tx = span.tt + newest.count * at * at, span.tx + newest.total * at
    if span.head < span.split:
        n, t, x, tt, tx = n + oldest.n, t + oldest.t, x + oldest.x, tt + oldest.tt, tx + oldest.tx
    return float(_HOUR_MS * (n * tx - t * x) / (n * tt - t * t))


@kernel
def _sum_backwards(span: Any, buckets: Any) -> None:
    """Move the sums of the closed buckets from the span into the buckets."""
    span.origin, span.split = span.now, span.tail - 1
    _clear(span)
    for number in range(span.tail - 2, span.head - 1, -1):
        bucket = _bucket(buckets, number)
        if number == span.tail - 2:
            _add(bucket, span.origin, span, bucket)
        else:
            _add(bucket, span.origin, _bucket(buckets, number + 1), bucket)


@inlined
def _add(bucket: Any, origin: int, sums: Any, out: Any) -> None:
    at = bucket.start - origin + bucket.delays / bucket.count
    out.n, out.t, out.x = sums.n + bucket.count, sums.t + bucket.count * at, sums.x + bucket.total
    out.tt, out.tx = sums.tt + bucket.count * at * at, sums.tx + bucket.total * at


@inlined
def _clear(sums: Any) -> None:
    sums.n = sums.t = sums.x = sums.tt = sums.tx = 0.0


@inlined
def _bucket(buckets: Any, number: int) -> Any:
    return buckets[number & (BUCKETS - 1)]
