"""A blast furnace whose silicon follows its heat balance, and a laboratory that reports it badly.

Blast acts within the hour, coal in about two and coke in about six. The burden varies unseen, and
shows only faintly in the top gas. The numbers are plausible, and describe no real furnace.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from furnacewatch.connectors.durations import MINUTE_MS

CHANNELS = (
    *("blast_temp", "blast_humidity", "oxygen", "blast_flow", "coal_rate", "coke_rate"),
    *("top_temp", "co_use", "top_h2", "pressure_drop"),
)
_USUAL = np.array([1180.0, 14.0, 3.8, 5200.0, 150.0, 345.0, 165.0, 47.0, 2.6, 172.0])
_SPREAD = np.array([14.0, 2.5, 0.3, 70.0, 6.0, 6.0, 14.0, 0.9, 0.15, 4.0])
# Seven causes: the six controls, then the burden.
_WANDER_MINUTES = np.array([300.0, 900.0, 600.0, 400.0, 300.0, 900.0, 500.0])
_LAG_MINUTES = np.array([45.0, 45.0, 60.0, 90.0, 130.0, 380.0, 150.0])
_EFFECT = np.array([0.04, -0.02, -0.015, -0.03, 0.05, 0.05, 0.06])
_TOP_GAS = np.array(  # how the causes show in the last four channels
    [
        [0.0, 0.0, -0.4, 0.3, 0.2, 0.3, 0.5],
        [0.0, 0.0, 0.2, -0.2, 0.0, -0.3, 0.6],
        [0.0, 0.6, 0.0, 0.0, 0.5, 0.0, 0.0],
        [0.2, 0.0, 0.0, 0.6, 0.3, -0.3, 0.2],
    ]
)
_NOISE = np.array([0.15, 0.1, 0.1, 0.2, 0.15, 0.1, 0.6, 0.6, 0.4, 0.4])
_LEAK = np.array([0, 0, 0, 0, 0, 0, -1.5, -1.5, 9.0, 0])  # cooling water, in spreads
_LEAK_MINUTES, _LEAK_CHILL = 300, -0.75


class Report(NamedTuple):
    """One message from the laboratory. Times are in milliseconds."""

    sampled: int
    arrived: int
    value: float
    truth: float
    kind: Literal["assay", "repeat", "mistaken", "correction", "impossible"]


@dataclass(slots=True)
class FurnaceRun:
    times: NDArray[np.int64]
    values: NDArray[np.float64]  # rows x CHANNELS
    silicon: NDArray[np.float64]  # the truth at each row
    leaking: NDArray[np.bool_]
    glitches: NDArray[np.bool_]  # rows with a zero sentinel or a spike
    reports: list[Report]  # on the samples of this run, in order of arrival


class SiliconFurnace:
    """Each call of `run` carries on from the last."""

    def __init__(
        self, seed: int = 0, start_ms: int = 0, step_minutes: int = 10, leak_days: float = 12.0
    ) -> None:
        """The first water leak comes after `leak_days`, and the others about as far apart."""
        self._random = np.random.default_rng(seed)
        self._start, self._step, self._leak_days = start_ms, step_minutes, leak_days
        self._minute = 0
        self._causes = self._random.normal(size=len(_EFFECT))
        self._felt, self._chill = 0.5 * self._causes, 0.0
        self._next_leak = leak_days * 1440
        self._cast_end, self._taphole, self._next_sample = 120.0, 1, 20.0

    def run(self, rows: int) -> FurnaceRun:
        times = self._start + MINUTE_MS * (self._minute + self._step * np.arange(rows))
        values, silicon = np.empty((rows, len(CHANNELS))), np.empty(rows)
        leaking, reports = np.zeros(rows, bool), []
        for row in range(rows):
            leaking[row] = self._minute >= self._next_leak
            values[row], silicon[row] = self._readings(leaking[row]), self._silicon()
            reports += self._advance(leaking[row])
        reports.sort(key=lambda report: report.arrived)
        return FurnaceRun(times, values, silicon, leaking, self._spoil(values), reports)

    def _readings(self, leaking: bool) -> NDArray[np.float64]:
        scaled = np.concatenate([self._causes[:-1], _TOP_GAS @ self._causes])
        scaled += _NOISE * self._random.normal(size=len(_NOISE)) + leaking * _LEAK
        readings: NDArray[np.float64] = np.round(_USUAL + _SPREAD * scaled, 2)
        return readings

    def _silicon(self) -> float:
        # Coal that oxygen does not burn gives no heat.
        unburnt = max(self._felt[4] - self._felt[2] - 0.5, 0.0)
        return 0.45 * math.exp(float(_EFFECT @ self._felt) / 0.45 - 0.1 * unburnt + self._chill)

    def _advance(self, leaking: bool) -> list[Report]:
        """Move on by one row, in ticks of at most ten minutes."""
        reports, end = [], self._minute + self._step
        while self._minute < end:
            tick = min(end - self._minute, 10)
            while self._next_sample < self._minute + tick:
                reports += self._sample()
            kept, shocks = np.exp(-tick / _WANDER_MINUTES), self._random.normal(size=len(_EFFECT))
            self._felt += (1 - np.exp(-tick / _LAG_MINUTES)) * (self._causes - self._felt)
            self._causes = kept * self._causes + np.sqrt(1 - kept**2) * shocks
            self._chill += (1 - math.exp(-tick / 150)) * (leaking * _LEAK_CHILL - self._chill)
            self._minute += tick
        if self._minute >= self._next_leak + _LEAK_MINUTES:
            self._next_leak += self._leak_days * 1440 * self._random.uniform(0.6, 1.4)
        return reports

    def _sample(self) -> list[Report]:
        """Casts last 90 to 240 minutes, from two tapholes in turn, with a pause between."""
        random, truth = self._random, self._silicon()
        sampled = self._start + round(self._next_sample * 60) * 1000
        value = round(truth * math.exp(0.03 * self._taphole + 0.05 * random.standard_t(5)), 3)
        self._next_sample += random.uniform(12, 50)
        if self._next_sample > self._cast_end:
            self._next_sample += random.uniform(10, 70)
            self._cast_end = self._next_sample + random.uniform(90, 240)
            self._taphole *= -1
        arrived = sampled + int(random.uniform(15, 60) * MINUTE_MS)
        report, luck = Report(sampled, arrived, value, truth, "assay"), random.random()
        again = report._replace(arrived=arrived + int(random.uniform(5, 120) * MINUTE_MS))
        if luck < 0.02:
            return [report, again._replace(kind="repeat")]
        if luck < 0.03:
            wrong = report._replace(value=round(value + 0.1, 3), kind="mistaken")
            return [wrong, again._replace(kind="correction")]
        if luck < 0.035:
            impossible = float(random.choice([0.0, -1.0, round(100 * value, 1)]))
            return [report._replace(value=impossible, kind="impossible")]
        return [report]

    def _spoil(self, values: NDArray[np.float64]) -> NDArray[np.bool_]:
        glitches = self._random.random(len(values)) < 0.004
        for row in np.flatnonzero(glitches):
            values[row, self._random.integers(len(CHANNELS))] *= self._random.choice([0.0, 9.0])
        return glitches
