"""The commands that get a plant connected."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.cli.options import reads_file
from furnacewatch.daemon.cli.serve import DEFAULT_CONFIG, ConfigFile
from furnacewatch.daemon.cli.terminal import print_table, printable, tell, writing
from furnacewatch.daemon.offline.file_options import FileOptions

commands = typer.Typer()
Wait = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="How long to watch an empty topic.")
]


@commands.command()
@reads_file("config")
def init(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Sample this table, and not the topic.")
    ] = None,
    topic: Annotated[str | None, typer.Option(metavar="NAME", help="The topic to read.")] = None,
    bootstrap: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Kafka's bootstrap servers.")
    ] = "localhost:9092",
    kafka: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A librdkafka property, such as for SASL or TLS."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The config.")] = DEFAULT_CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing config.")] = False,
    wait: Wait = 10,
    *,
    options: FileOptions,
) -> None:
    """Sample a topic or a file, and write a config for it."""
    from dataclasses import replace

    from furnacewatch.daemon.config.documents import expand_variables
    from furnacewatch.daemon.connect import draft, topics
    from furnacewatch.daemon.connect.writing import (
        REGISTRY_PASSWORD,
        SCHEMA_FILE,
        config_text,
        lacks_on_blast_test,
        secret_variables,
    )

    if out.exists() and not force:
        raise InputError(f"{out} exists: choose another name with --out, or give --force")
    properties = {"bootstrap.servers": bootstrap} | dict(map(_property, kafka or []))
    logins = [
        it for it in options.set if it.partition("=")[0].strip().endswith("registry.password")
    ]
    name, options = options.monitor, replace(options, monitor=None)
    if file is not None:
        drafted = draft.from_file(file, options)
        drafted.fields["topic"] = topic or drafted.fields.get("topic") or "plant.telemetry"
    elif topic is not None:
        options = replace(options, set=[*options.set, *map(expand_variables, logins)])
        drafted = draft.from_topic(_as_read(properties), topic, options, wait)
    else:
        choices = topics.choices(_as_read(properties))
        raise InputError(f"give a FILE, or a topic with --topic; {choices}")
    name = re.sub(r"[^\w.-]", "_", name or drafted.fields["kind"], flags=re.ASCII)[:64]
    with writing(out):
        out.write_text(config_text(name, drafted, properties), encoding="utf-8")
        (out.parent / SCHEMA_FILE).write_text(_schema_text(), encoding="utf-8")
    secrets = secret_variables(properties)
    secrets |= {"The registry's password": REGISTRY_PASSWORD} if logins else {}
    variables = secrets.items()
    tell([*drafted.notes, *(f"{key} was not written: export it as {it}." for key, it in variables)])
    typer.echo(f"Wrote {out}: {printable(draft.summary(drafted))}")
    blast = " and set the on-blast test (`running`)" * lacks_on_blast_test(drafted)
    typer.echo(f"Read it through{blast}, then: furnacewatch check --config {out}")


@commands.command()
def check(
    config: ConfigFile = DEFAULT_CONFIG,
    wait: Wait = 3,
    notify: Annotated[bool, typer.Option("--notify", help="Send each receiver a test.")] = False,
) -> None:
    """Try a config, and show a few decoded rows. Changes nothing."""
    from furnacewatch.daemon.config.loading import load_config
    from furnacewatch.daemon.connect.checking import check

    loaded = load_config(config)
    loaded.require_streams()
    typer.echo(f"ok    {config} is valid")
    failed = False
    for result in check(loaded, wait, notify=notify):
        typer.echo(f"{result.level:6}{printable(result.text)}")
        if result.rows is not None:
            print_table(result.rows)
        failed |= result.level == "FAIL"
    if failed:
        raise typer.Exit(1)
    typer.echo(f"Ready: furnacewatch run --config {config}")


@commands.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    typer.echo(_schema_text())


def _schema_text() -> str:
    from furnacewatch.daemon.connect.schema import config_schema

    return json.dumps(config_schema(), indent=2)


def _as_read(properties: dict[str, str]) -> dict[str, str]:
    from furnacewatch.daemon.config.documents import expand_variables

    return {name: expand_variables(value) for name, value in properties.items()}


def _property(assignment: str) -> tuple[str, str]:
    name, equals, value = assignment.partition("=")
    if not equals:
        raise InputError("--kafka takes KEY=VALUE, such as security.protocol=SASL_SSL")
    return name.strip(), value
