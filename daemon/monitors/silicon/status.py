"""The silicon monitor's metrics, and its view for the console."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from furnacewatch.daemon.engine.watcher import Gauge
from furnacewatch.daemon.monitors.silicon.state import SiliconMemory, SiliconModel
from furnacewatch.models.silicon.examples import CANDIDATES, LAST_ASSAY, SERVED, WEEK_MEAN
from furnacewatch.models.silicon.skill import TOLERANCES, direction_accuracy, skill

Skill = dict[str, dict[str, float]]
Band = tuple[float, float] | None
SKILL_ASSAYS = 200
_LEAST_TO_TELL = 30  # assays
_LEVEL = 0.03  # squared errors that differ by less are level
_BASELINES = {"last_assay": "repeating the last assay", "week_mean": "the seven-day mean"}
METRICS = {
    "silicon_forecast": "The latest silicon forecast.",
    "silicon_forecast_low": "The lower end of the latest forecast's interval.",
    "silicon_forecast_high": "The upper end of the latest forecast's interval.",
    "silicon_forecast_outside_band": "1 while the forecast is outside the band, otherwise 0.",
    "silicon_probability_low": "The probability that silicon is below the band at the horizon.",
    "silicon_probability_high": "The probability that silicon is above the band at the horizon.",
    "silicon_last_assay": "The newest plausible assay.",
    "silicon_last_assay_timestamp_seconds": "When the newest plausible assay was sampled.",
    "silicon_band_low": "The lower limit of the silicon band.",
    "silicon_band_high": "The upper limit of the silicon band.",
    "silicon_mse": "Mean squared error of the forecasts for the last 200 assays.",
    "silicon_hit_rate": "Share of the last 200 assays that were forecast within the tolerance.",
    "silicon_trend_accuracy": "Share of the last 200 assays at which the forecast moved alike.",
    "silicon_direction_accuracy": "Share of those over 0.03 from the last whose side was forecast.",
    "silicon_interval_coverage": "Share of the last 500 assays inside the standing interval.",
    "silicon_blend_weight": "Each candidate's share of the served forecast.",
    "assays_total": "Assays taken, by what became of them.",
    "novelty_rate": "Share of the latest window's rows that are outliers.",
}


def recent_skill(memory: SiliconMemory) -> Skill:
    """The served forecast and its two baselines, on the same recent assays. Empty without any."""
    actual, forecasts = memory.examples.scores(SKILL_ASSAYS)
    if not len(actual):
        return {}
    served, last, week = forecasts.T[[SERVED, LAST_ASSAY, WEEK_MEAN]]
    skills = {"served": skill(actual, served), "last_assay": skill(actual, last)}
    if not np.isnan(week).any():
        skills["week_mean"] = skill(actual, week)
    if (right := direction_accuracy(actual, served, last)) is not None:
        skills["served"]["direction_accuracy"] = right
    return {name: figures | {"assays": len(actual)} for name, figures in skills.items()}


def skill_in_words(skills: Skill) -> str | None:
    if not skills or (served := skills["served"])["assays"] < _LEAST_TO_TELL:
        return None
    verdicts = []
    for name, baseline in _BASELINES.items():
        if name in skills:
            change = (served["mse"] + 1e-12) / (skills[name]["mse"] + 1e-12) - 1
            if abs(change) < _LEVEL:
                verdicts.append(f"is no better than {baseline}")
            elif change < 0:
                verdicts.append(f"beats {baseline} ({-change:.0%} less squared error)")
            else:
                verdicts.append(f"is worse than {baseline} ({change:.0%} more squared error)")
    return f"On the last {served['assays']} assays, the forecast {' and '.join(verdicts)}."


def gauges(
    memory: SiliconMemory, model: SiliconModel | None, band: Band, skills: Skill
) -> Iterator[Gauge]:
    for outcome, count in memory.outcomes.items():
        yield Gauge("assays_total", count, {"outcome": outcome})
    outlook = memory.outlook
    for name, value in outlook.fields().items() if outlook else ():
        if value is not None:
            yield Gauge(f"silicon_{'forecast_' * (name in ('low', 'high'))}{name}", value)
    if latest := memory.knowledge.assays.latest():
        yield Gauge("silicon_last_assay", latest[1])
        yield Gauge("silicon_last_assay_timestamp_seconds", latest[0] / 1000)
    if band:
        yield Gauge("silicon_band_low", band[0])
        yield Gauge("silicon_band_high", band[1])
    if band and outlook:
        outside = not band[0] <= outlook.forecast <= band[1]
        yield Gauge("silicon_forecast_outside_band", float(outside))
    if len(memory.calibration.covered):
        yield Gauge("silicon_interval_coverage", float(memory.calibration.covered.last().mean()))
    if model and model.forecaster:
        for name, weight in zip(CANDIDATES, model.forecaster.weights.tolist(), strict=True):
            yield Gauge("silicon_blend_weight", weight, {"forecaster": name})
    for name, figures in skills.items():
        labels = {"forecaster": name}
        for measure in ("mse", "trend_accuracy", "direction_accuracy"):
            if measure in figures:
                yield Gauge(f"silicon_{measure}", figures[measure], labels)
        for measure, tolerance in TOLERANCES.items():
            yield Gauge(
                "silicon_hit_rate", figures[measure], labels | {"tolerance": str(tolerance)}
            )


def view(
    memory: SiliconMemory, model: SiliconModel | None, band: Band, skills: Skill
) -> dict[str, Any]:
    recent = [{"forecaster": name, **figures} for name, figures in skills.items()]
    blend = model.forecaster.blend() if model and model.forecaster else {}
    tables = {
        "Recent forecasts": recent,
        "Blend": [{"forecaster": name, "share": share} for name, share in blend.items()],
        "Assays": [{"outcome": name, "count": count} for name, count in memory.outcomes.items()],
    }
    outlook, (sampled, assay) = memory.outlook, memory.knowledge.assays.latest() or (None, None)
    return {
        **(outlook.fields() if outlook else dict.fromkeys(("forecast", "low", "high"))),
        "forecast_time": outlook and outlook.time,
        "forecast_note": None if outlook else memory.note,
        "skill_note": skill_in_words(skills),
        "last_assay": assay,
        "last_assay_time": sampled,
        "band": list(band) if band else None,
        "blend": blend,
        "tables": {title: rows for title, rows in tables.items() if rows},
    }
