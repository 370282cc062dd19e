"""Give forecasts their intervals and probabilities, from the errors that were known by then."""

import math
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from furnacewatch.models.arrays import Flags, Floats, kernel
from furnacewatch.models.ring import Ring
from furnacewatch.models.silicon.assay_log import AGE, SCALE
from furnacewatch.models.silicon.dated import HOUR, Dated, DatedCells, latest_cell, next_cell, span
from furnacewatch.models.silicon.excursions import ErrorCells, ErrorRecord, add_error, chances
from furnacewatch.models.silicon.intervals import ERRORS, error_limits, error_scale
from furnacewatch.models.silicon.knowledge import REACH, SLOT
from furnacewatch.models.silicon.requests import LESSON, SCORING, VERDICT, Requests
from furnacewatch.models.stamps import FOREVER

_STANDING = 12 * HOUR  # a verdict's forecast is checked against assays for this long
_FIRST_WIDTH = 1.25  # of a normal distribution's interval, until there are errors to rank
_USUAL_LIMIT = 1.3  # a scaled error, from which the search for the limits starts
_FORECAST, _LOW, _HIGH, _BELOW, _ABOVE = range(5)  # the columns of a result
_SCALE = 3  # a kept verdict has this after the first three of those


@dataclass(slots=True)
class Calibration:
    """Two kinds of forecast have errors of their own.

    An assay is scored by a forecast made for its very time. A verdict's forecast is made as its
    row comes, and stands until the next row's.
    """

    scored: Dated = field(default_factory=lambda: Dated.blank(ERRORS + 100))
    standing: Dated = field(default_factory=lambda: Dated.blank(ERRORS))
    verdicts: Dated = field(default_factory=lambda: Dated.blank(REACH // SLOT, SLOT))
    covered: Ring = field(default_factory=lambda: Ring(ERRORS))  # by the standing interval
    ratios: ErrorRecord = field(default_factory=ErrorRecord)  # of the scored forecasts

    def follow(
        self,
        requests: Requests,
        forecasts: Floats,
        assays: Floats,
        wider: Floats,
        band: tuple[float, float] | None,
        confidence: float,
    ) -> Floats:
        """Each forecast, its interval's ends, and its chances of an assay below and above the band.

        A forecast is NaN where there is none. Each lesson's error counts for those after it.
        """
        results, tail = np.full((len(forecasts), _ABOVE + 1), np.nan), (1 - confidence) / 2
        results[:, _FORECAST] = forecasts
        with (
            self.scored.cells() as scored,
            self.standing.cells() as standing,
            self.verdicts.cells((_SCALE + 1,)) as verdicts,
        ):
            self.ratios.total = _follow(
                requests, assays, wider, *(band or (math.nan, math.nan)),
                tail, _FIRST_WIDTH * NormalDist().inv_cdf(1 - tail),
                scored, standing, verdicts, self.covered.all_cells((), np.bool_),
                self.ratios.cells(), self.ratios.total, results,
            )  # fmt: skip
        self.covered.total = self.standing.times.total
        return results


@kernel
def _follow(
    requests: Requests,
    assays: Floats,
    wider: Floats,
    band_low: float,
    band_high: float,
    tail: float,
    fallback: float,
    scored: DatedCells,
    standing: DatedCells,
    verdicts: DatedCells,
    covered: Flags,
    ratios: ErrorCells,
    n_ratios: int,
    results: Floats,
) -> int:
    """Returns the new count of ratios."""
    ranked_at = -1
    standing_limits = scored_limits = (-_USUAL_LIMIT, _USUAL_LIMIT)
    for i in range(len(results)):
        purpose, issued, result = requests.purposes[i], requests.issued[i], results[i]
        forecast, scale = result[_FORECAST], error_scale(assays[i, SCALE], assays[i, AGE])
        if forecast == forecast:
            if purpose < SCORING and ranked_at != standing.total[0]:
                first, ranked_at = span(standing, FOREVER, ERRORS)
                standing_limits = error_limits(
                    standing.rows, first, ranked_at, tail, fallback, standing_limits
                )
            low, high = standing_limits
            if purpose >= SCORING:
                first, stop = span(scored, issued, ERRORS)
                scored_limits = error_limits(
                    scored.rows, first, stop, tail, fallback, scored_limits
                )
                low, high = scored_limits
            result[_LOW] = max(forecast + scale * low, 0.0)
            result[_HIGH] = max(forecast + scale * high, 0.0)
            if band_low == band_low:
                result[_BELOW], result[_ABOVE] = chances(
                    ratios, n_ratios, issued, forecast, wider[i], band_low, band_high
                )
            cell = next_cell(verdicts, issued) if purpose == VERDICT else -1
            if cell >= 0:
                for column in range(_SCALE):
                    verdicts.rows[cell, column] = result[column]
                verdicts.rows[cell, _SCALE] = scale
        if purpose == LESSON:
            known, actual = requests.known[i], requests.actual[i]
            if forecast == forecast:
                scored.rows[next_cell(scored, known)] = (actual - forecast) / scale
                add_error(ratios, n_ratios, issued, forecast, wider[i], known, actual)
                n_ratios += 1
            cell = latest_cell(verdicts.times, verdicts.total[0], issued, _STANDING)
            if cell >= 0:
                verdict, cell = verdicts.rows[cell], next_cell(standing, known)
                standing.rows[cell] = (actual - verdict[_FORECAST]) / verdict[_SCALE]
                covered[cell] = verdict[_LOW] <= actual <= verdict[_HIGH]
    return n_ratios
