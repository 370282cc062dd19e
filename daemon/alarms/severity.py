"""How much a learned incident matters: by its size, length and breadth, and the plant's word."""

from furnacewatch.connectors.durations import HOUR_MS
from furnacewatch.connectors.items import Severity

# Each step that is reached adds a point.
_SIZES = (1.0, 2.0)  # the farthest reading, over the limit for one row's level
_LENGTHS = (6 * HOUR_MS,)
_BREADTHS = (3,)  # channels that lie beyond half of that limit
_PRIORITIES = {"low": -2, "normal": 0, "high": 2}
_MEDIUM, _HIGH = 2, 3  # points


def severity_of_sizes(sizes: list[float], lasted: int, priority: str, stave: bool) -> Severity:
    """`sizes` has one for each channel. A hot stave counts a point more than a plain channel."""
    breadth = sum(size >= _SIZES[0] / 2 for size in sizes)
    steps = ((max(sizes), _SIZES), (lasted, _LENGTHS), (breadth, _BREADTHS))
    points = sum(value >= step for value, ladder in steps for step in ladder)
    points += _PRIORITIES[priority] + stave
    return "high" if points >= _HIGH else "medium" if points >= _MEDIUM else "low"


def severity_of(score: float) -> Severity:
    """For a finding that has only a score."""
    return "high" if score >= 4 else "medium" if score >= 2 else "low"
