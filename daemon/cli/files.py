"""The commands that work on a file, with no Kafka and no store."""

import atexit
import gc
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.cli.options import reads_file
from furnacewatch.daemon.cli.terminal import print_table, printable, progress_bar, tell, writing
from furnacewatch.daemon.offline.file_options import FileOptions
from furnacewatch.models.stamps import FOREVER, NEVER

if TYPE_CHECKING:
    from furnacewatch.daemon.config.settings import MonitorSettings

commands = typer.Typer()
File = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, Excel or Parquet table.")]
Time = Annotated[
    str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01T08:00, on the file's clock.")
]


def _millis(text: str | None, zone: str, default: int) -> int:
    if text is None:
        return default
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time such as 2026-03-01T08:00") from None
    return round(time.replace(tzinfo=time.tzinfo or ZoneInfo(zone)).timestamp() * 1000)


def _on_blast_advice(settings: "MonitorSettings") -> list[str]:
    from furnacewatch.daemon.connect.names import blast_channel

    blast = blast_channel(settings.channels)
    if not (blast and settings.goes_off_blast) or settings.running:
        return []
    return [
        "Stops are judged and learned like any other rows. To leave them out, add "
        f'--set "running.channel={blast}" --set running.above=N, with N about half its usual value.'
    ]


def _collect_rarely() -> None:
    """Searching the libraries' objects for cycles, as they load and at exit, costs a second."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


@commands.command()
@reads_file()
def replay(
    file: File,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")],
    seed_store: Annotated[
        bool,
        typer.Option("--seed-store", help="Give the models to the daemon of --config."),
    ] = False,
    since: Time = None,
    until: Time = None,
    what_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="Also run with this setting, and compare the items."
        ),
    ] = None,
    *,
    options: FileOptions,
) -> None:
    """Judge a file's rows as the daemon would, and write a report."""
    _collect_rarely()
    from furnacewatch.daemon.engine.replay import replay
    from furnacewatch.daemon.offline.inference import assigned, monitor_name
    from furnacewatch.daemon.offline.loading import load
    from furnacewatch.daemon.offline.report.outputs import write_tables, write_what_if
    from furnacewatch.daemon.offline.report.summary import Totals, warnings, write_report
    from furnacewatch.daemon.offline.what_if import changed, incidents_under

    if seed_store and options.config is None:
        raise InputError("--seed-store needs the daemon's config: give --config")
    name = monitor_name(options)
    settings, recording = load(file, options)
    if since or until:
        zone = settings.timezone
        recording = recording.between(_millis(since, zone, NEVER), _millis(until, zone, FOREVER))
    other = changed(settings, assigned(what_if)) if what_if else None
    tell(recording.notes)
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    marker = follow = None
    if seed_store:
        from furnacewatch.daemon.offline.seeding import Marker, seed

        marker = Marker()
        follow = marker.follow
    with progress_bar("Replaying", len(recording.lazy_rows)) as advance:
        replayed = replay(recording, settings, name, advance, seeding=follow)
    notes = recording.notes
    tried = None if other is None else incidents_under(other, settings, recording, name)
    del recording  # its memory can now serve the report
    totals = Totals.of(replayed)
    cautions = warnings(replayed, totals) + _on_blast_advice(settings)
    with writing(out):
        write_tables(replayed, out, spare=[file, options.labels])
        write_report(replayed, out / "report.html", file.name, totals, cautions + notes)
        if tried is not None:
            typer.echo(write_what_if(replayed, tried, out, spare=[file, options.labels]))
    tell(cautions)
    typer.echo(f"{totals.sentence()}\nOpen {out / 'report.html'}")
    if seed_store and options.config:
        from furnacewatch.daemon.config.loading import load_config

        seeded = seed(load_config(options.config), replayed.pipeline, marker)
        typer.echo(f"Seeded {name}. Assets that start with a model: {len(seeded)}.")


@commands.command()
@reads_file()
def compare(
    file: File,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a page and the tables here.")
    ] = None,
    *,
    options: FileOptions,
) -> None:
    """Try a kind's methods on a file, and recommend settings."""
    _collect_rarely()
    from threadpoolctl import threadpool_limits

    from furnacewatch.daemon.config.kinds import part
    from furnacewatch.daemon.engine.watcher import CannotFitError
    from furnacewatch.daemon.offline.deriving import as_measured
    from furnacewatch.daemon.offline.loading import load
    from furnacewatch.daemon.offline.report.outputs import write_study

    settings, recording = as_measured(*load(file, options))
    tell(recording.notes)
    try:
        with progress_bar("Comparing", None), threadpool_limits(1):
            study = part(settings.kind, "compare").compare(recording, settings)
    except CannotFitError as error:
        raise InputError(f"{file}: {error}") from None
    typer.echo(printable(study.title))
    for caption, table in study.tables.items():
        typer.echo(f"\n{printable(caption)}")
        print_table(table)
    typer.echo("\n" + "\n".join(map(printable, study.notes)))
    if study.recommendation:
        typer.echo(f"\nRecommended settings, to paste under your monitor:\n{study.config_lines()}")
    if out is not None:
        with writing(out):
            page = write_study(study, out, file, recording.notes)
        typer.echo(f"\nOpen {page}")


@commands.command()
@reads_file("kind", "id", "grade")
def clean(
    file: File,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The CSV file to write.")],
    *,
    options: FileOptions,
) -> None:
    """Write a silicon training set, with one assay a period."""
    _collect_rarely()
    from furnacewatch.daemon.config.kinds import CLEANED, part
    from furnacewatch.daemon.offline.deriving import as_measured
    from furnacewatch.daemon.offline.loading import load
    from furnacewatch.daemon.offline.report.outputs import write_table

    settings, recording = as_measured(*load(file, replace(options, kind=CLEANED)))
    tell(recording.notes)
    table = part(CLEANED, "cleaned").cleaned_training_set(recording, settings)
    with writing(out):
        write_table(table, out, spare=[file, options.labels])
    typer.echo(f"Wrote {len(table):,} rows to {out}")
