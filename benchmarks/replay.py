"""`furnacewatch replay` and `compare` on simulated walls. Each contender is a whole process."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.processes import Command
from benchmarks.timing import Timing, in_turns
from furnacewatch.connectors.simulator.wall import Wall
from furnacewatch.connectors.tables.export import excel_bytes

_PEER = "pandas, Birch and MiniBatchKMeans"


@dataclass(frozen=True)
class Shape:
    rows: int  # of all assets together
    channels: int = 32
    assets: int = 1
    way: str = "csv"  # of saving
    remark: str = ""
    paired: bool = True  # with the peer

    def __str__(self):
        assets = f" of {self.assets:,} assets" * (self.assets > 1)
        return f"{self.rows:,} x {self.channels}{assets}{self.remark}"


MILLION = Shape(1_000_000)
SHAPES = (
    Shape(2000),
    Shape(200_000, channels=8),
    Shape(20_000, channels=400),
    Shape(128_000, assets=32),
    Shape(100_000, way="german", remark=", decimal commas and day-first dates"),
    Shape(100_000, way="untidy", remark=", shuffled, with `Bad Input` cells"),
    Shape(30_000, way="long", remark=", one reading a line"),
    Shape(1_000_000, way="parquet", remark=", Parquet", paired=False),
    Shape(10_000, way="xlsx", remark=", Excel", paired=False),
)


def timings(rounds: int) -> Iterator[Timing]:
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "wall"), Path(scratch, "out")
        for shape in (MILLION, *SHAPES):
            save(shape, file)
            if shape == MILLION:
                _replay(shape, file, out)()  # fills numba's cache
            yield from _time_replay(shape, file, out, rounds)
        save(Shape(30_000), file)
        comparing = Command(["-m", "furnacewatch.daemon", "compare", file, "--out", out])
        seconds = [comparing() for _ in range(1 + rounds)][1:]
        yield Timing("CLI", "`compare`, 30,000 x 32", seconds, megabytes=comparing.megabytes)


def first(rounds: int) -> Iterator[Timing]:
    """As after an install: each run has an empty cache of kernels."""
    with tempfile.TemporaryDirectory() as scratch:
        file, shape = Path(scratch, "wall"), Shape(10_000)
        save(shape, file)
        ours = _replay(shape, file, Path(scratch, "out"))
        for number in range(rounds):
            job, seconds = f"The first `replay`, {shape}", ours(NUMBA_CACHE_DIR=f"{file}{number}")
            yield Timing("CLI", job, [seconds], megabytes=ours.megabytes)


def large(_rounds: int) -> Iterator[Timing]:
    """Once each, since only the memory is of interest. It takes 5 GB in the temporary folder."""
    with tempfile.TemporaryDirectory() as scratch:
        file, out = Path(scratch, "wall"), Path(scratch, "out")
        for shape in (Shape(10_000_000), Shape(10_000_000, way="shuffled", remark=", shuffled")):
            save(shape, file)
            ours = _replay(shape, file, out)
            yield Timing("CLI", f"`replay`, {shape}", [ours()], megabytes=ours.megabytes)


def _replay(shape: Shape, file: Path, out: Path) -> Command:
    flags = ("--asset", "unit") * (shape.assets > 1)
    return Command(["-m", "furnacewatch.daemon", "replay", file, "--out", out, *flags])


def _time_replay(shape: Shape, file: Path, out: Path, rounds: int) -> Iterator[Timing]:
    job, ours = f"`replay`, {shape}", _replay(shape, file, out)
    if not shape.paired:
        yield Timing("CLI", job, [ours() for _ in range(rounds)], megabytes=ours.megabytes)
        return
    peer = Command(["-m", "benchmarks.replay_peer", shape.way, file, out])
    cpu = in_turns({"ours": ours, "peer": peer}, rounds)
    yield Timing("CLI", job, cpu["ours"], _PEER, cpu["peer"], megabytes=ours.megabytes)
    if shape == MILLION:
        yield Timing("CLI", f"{job}, in elapsed time", ours.elapsed, _PEER, peer.elapsed)


def save(shape: Shape, path: Path) -> None:
    tables = [_wall(shape, asset) for asset in range(shape.assets)]
    table = pl.concat(tables, rechunk=True).sort("time", maintain_order=True)
    style = {"float_precision": 1, "datetime_format": "%F %T"}
    match shape.way:
        case "parquet":
            table.write_parquet(path)
            return
        case "xlsx":
            path.write_bytes(excel_bytes({"wall": table}))
            return
        case "german":
            style |= {"separator": ";", "decimal_comma": True, "datetime_format": "%d.%m.%Y %H:%M"}
        case "untidy":  # every thousandth reading is lost
            rng = np.random.default_rng(0)
            table = table[rng.permutation(len(table))]
            for column in table.get_columns()[1:]:
                lost = rng.integers(len(table), size=len(table) // 1000)
                table = table.with_columns(column.scatter(np.sort(lost), None))
            style["null_value"] = "Bad Input"
        case "shuffled":
            table = table[np.random.default_rng(0).permutation(len(table))]
        case "long":
            table = table.unpivot(index="time", variable_name="tag").sort("time", "tag")
    table.write_csv(path, **style)


def _wall(shape: Shape, asset: int) -> pl.DataFrame:
    levels = 2 if shape.channels < 32 else 8
    wall = Wall(
        7 + asset,
        levels=levels,
        per_level=shape.channels // levels,
        start_ms=1_600_000_000_000,
        rates={"hot_spot": 1, "peel_off": 2},
    )
    rows = shape.rows // shape.assets
    chunks = [wall.take(min(50_000, rows - start)) for start in range(0, rows, 50_000)]
    table = pl.concat(
        pl.DataFrame(chunk.values, wall.channels, orient="row", nan_to_null=True).insert_column(
            0, pl.Series("time", chunk.times).cast(pl.Datetime("ms"))
        )
        for chunk in chunks
    )
    return table.with_columns(unit=pl.lit(f"BF{asset}")) if shape.assets > 1 else table
