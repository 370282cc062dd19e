"""What an incident says is true."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

from furnacewatch.daemon.cli import main
from tests.alarms.staves import HEAT, calm, items, latest, watch

CASES = Path(__file__).with_name("cases")


@pytest.fixture
def replayed(tmp_path, monkeypatch):
    def replayed(case, *options):
        command = ["replay", CASES / case, "--out", tmp_path, *options]
        monkeypatch.setattr("sys.argv", ["furnacewatch", *map(str, command)])
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
        return pl.read_csv(tmp_path / "incidents.csv", infer_schema=False)

    return replayed


def test_one_big_step_is_a_high_limit(replayed, tmp_path):
    config = yaml.safe_load((CASES / "big-step.yaml").read_text())
    config["monitors"]["wall"]["channels"]["L6_A"] |= {"high": 150, "valid": [0, 500]}
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    found = replayed("big-step.csv", "--config", path)
    (item,) = found.filter(kind="high_limit").to_dicts()
    assert "19:00" in item["start"]
    assert re.match(r"L6_A read 22\d", item["summary"])
    assert "instrument" not in found["queue"]


def test_a_value_that_hovers_at_its_limit_is_one_incident(replayed):
    found = replayed("hovering.csv", "--set", "warmup=200", "--set", "channels.T1.high=90")
    highest = pl.read_csv(CASES / "hovering.csv")["T1"].max()
    assert found["summary"].to_list() == [f"T1 read {highest:g}, above its limit of 90."]


@pytest.mark.parametrize(
    ("case", "words"),
    [("always-zero.csv", "leak_flow read 40 where 0 was"), ("drop-to-zero.csv", "x read 0 where")],
)
def test_readings_are_quoted_as_they_were_sent(replayed, case, words):
    (summary,) = replayed(case, "--set", "warmup=200")["summary"]
    assert words in summary


def test_peak_summary_evidence_and_severity_follow_a_ramp():
    values = calm()
    values[HEAT, 1] = np.linspace(70, 295, 200).round(1)
    (early,) = items(watch(values[:505]))
    driver = watch(values)
    (late,) = items(driver)
    assert (early.severity != "high", late.severity) == (True, "high")
    assert "L6_B read 295 " in late.summary
    assert latest(driver, late.kind).finding.evidence["channels"][0]["actual"] == 295
    assert 0 <= late.end - (HEAT.stop - 1) <= 3  # the average size takes some samples to fall


def test_a_large_reading_has_its_unit_and_no_exponent():
    values = calm()
    values[:, 0] *= 1000
    values[HEAT, 0] = 187_100 + np.arange(200) % 7
    driver = watch(values, stave={"high": 150_000, "unit": "m3/h"})
    assert items(driver, "high_limit")[0].summary == (
        "L6_A read 187106 m3/h, above its limit of 150000 m3/h."
    )
