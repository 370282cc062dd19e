"""The command that tries other settings on a running daemon's history."""

import json
from typing import Annotated

import typer

from furnacewatch.daemon.cli.models import Asset, Monitor
from furnacewatch.daemon.cli.remote import ConfigOfDaemon, Json, Remote, Url
from furnacewatch.daemon.cli.terminal import print_rows, printable

commands = typer.Typer()
Time = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2026-03-01T08:00, in UTC.")]


@commands.command("what-if")
def what_if(
    monitor: Monitor,
    changes: Annotated[
        list[str], typer.Option("--set", metavar="KEY=VALUE", help="A setting to try. Repeat it.")
    ],
    asset: Asset = None,
    since: Time = None,
    until: Time = None,
    as_json: Json = False,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """Show which items other settings would add and remove. By default over the last 30 days."""
    from furnacewatch.daemon.offline.inference import assigned

    question = {"asset": asset, "since": since, "until": until, "settings": assigned(changes)}
    found = Remote(url, config).post("monitors", monitor, "what-if", body=question)
    if as_json:
        typer.echo(json.dumps(found, indent=2))
        return
    typer.echo(printable(found["summary"]))
    typer.echo(
        f"The present settings gave back {found['reproduced']} of {found['stored']} stored items."
    )
    if found["afresh"]:
        typer.echo("No copy of the model is kept from before this period, so it learned afresh.")
    for change in ("appear", "vanish"):
        typer.echo(f"\nWould {change}:")
        print_rows(found[change], ["start", "severity", "kind", "outcome", "summary"])
