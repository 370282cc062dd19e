"""A file that is too large for memory gives the same results. Here the limits are made small."""

import gzip
import io

import numpy as np
import polars as pl
import pytest

from furnacewatch.connectors.tables import body, reader, spill
from furnacewatch.daemon.engine import pieces, replay
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.daemon.offline.loading import load
from furnacewatch.daemon.offline.report.outputs import write_tables
from furnacewatch.daemon.offline.report.summary import Totals
from tests.monitors.harness import MINUTE, START

ROWS = 5000


def save(way, path):
    chance = np.random.default_rng(0)
    values = chance.normal(60, 1, (ROWS, 3)).round(2)
    values[3000:3100, 0] += 30
    values[chance.random(values.shape) < 0.01] = np.nan
    table = pl.DataFrame(values, ["a", "b", "c"], nan_to_null=True).with_columns(
        time=pl.Series(START + MINUTE * np.arange(ROWS)).cast(pl.Datetime("ms")),
        unit=pl.Series(["BF2", "BF1"] * (ROWS // 2)),
    )
    table = table[chance.permutation(ROWS)] if way == "shuffled" else table
    if way == "parquet":
        table.write_parquet(path, row_group_size=700)
        return
    if way == "units":
        table = table.with_columns(pl.col("a", "c").cast(pl.String) + " °C")
    lines = table.select("time", pl.exclude("time")).write_csv().splitlines()
    lines[700], lines[1500] = "never,1,2,3,BF1", lines[1500] + ",1,2"
    lines[2500:2500] = ["", "2026-01-01T00:00:00.000,Bad Input,,3,BF2"]
    text = "\n".join(lines).encode()
    path.write_bytes(gzip.compress(text) if way == "gzip" else text)


def results(path, folder):
    folder.mkdir()
    settings, recording = load(path, FileOptions(asset="unit", set=["warmup=300"]))
    replayed = replay.replay(recording, settings)
    write_tables(replayed, folder, [])
    files = {it.name: it.read_bytes() for it in folder.glob("*.csv")}
    timeline = replayed.trends("BF1").timeline.write_csv()
    return files, Totals.of(replayed), timeline, len(list(replayed.judged_pieces))


@pytest.mark.parametrize("way", ["csv", "shuffled", "gzip", "parquet", "units"])
def test_pieces_on_disk_change_no_result(way, tmp_path, monkeypatch):
    save(way, tmp_path / "wall")
    *whole, one = results(tmp_path / "wall", tmp_path / "whole")
    monkeypatch.setattr(body, "PIECE_BYTES", 10_000)
    monkeypatch.setattr(reader, "_PARQUET_CELLS", 3000)
    monkeypatch.setattr(spill, "HELD_BYTES", 20_000)
    monkeypatch.setattr(pieces, "PIECE_ROWS", 777)
    monkeypatch.setattr(replay, "_CHUNK_CELLS", 2000)
    monkeypatch.setattr(replay, "_GATHERED_CELLS", 30_000)
    *cut, many = results(tmp_path / "wall", tmp_path / "cut")
    assert cut == whole
    assert one == 1 < many
    assert whole[1].incidents
    assert reader.read_table(tmp_path / "wall").spill._map is not None


def test_cells_with_units_become_numbers_piece_by_piece(tmp_path, monkeypatch):
    def read(*cells):
        file = io.BytesIO("".join(f"{it};1\n" for it in cells).encode())
        return body.Body(file, 0, ";", ["a", "b"], ["a", "b"], ",").read(spill.Spill())["a"]

    monkeypatch.setattr(body, "PIECE_BYTES", 10)
    cells = ["61,5 °C", "-3℃", "7", "", "Bad Input"]
    assert repr(read(*cells).to_list()) == "[61.5, -3.0, 7.0, None, nan]"
    assert read(*cells, "80 °F").dtype == pl.String  # for the refusal that names both
