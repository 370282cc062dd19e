"""The commands that work the inspection queue of a running daemon."""

import json
from typing import Annotated, Any, Literal

import typer

from furnacewatch.connectors.items import ItemStatus, Outcome, Queue
from furnacewatch.daemon.cli.remote import ConfigOfDaemon, Json, Offset, Remote, Url, show
from furnacewatch.daemon.cli.terminal import printable

commands = typer.Typer()
group = typer.Typer(help="Work the inspection queue of a running daemon.", no_args_is_help=True)
commands.add_typer(group, name="inspections")

Id = Annotated[str, typer.Argument(metavar="ID", help="From `inspections list`.")]
Comment = Annotated[str, typer.Option(metavar="TEXT", help="A note for the audit trail.")]


@group.command("list")
def list_items(
    status: Annotated[
        Literal[ItemStatus, "all"] | None,
        typer.Option(help="By default, open and acknowledged."),
    ] = None,
    queue: Annotated[Queue | None, typer.Option(help="By default, both.")] = None,
    monitor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this monitor's.")
    ] = None,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this asset's.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="WORDS", help="In the item, or in what people wrote.")
    ] = None,
    limit: Annotated[int, typer.Option(metavar="N", help="At most 1,000.")] = 50,
    offset: Offset = 0,
    as_json: Json = False,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """List items, the most severe first."""
    statuses = {None: ["open", "acknowledged"], "all": None}.get(status, status)
    wanted = {"status": statuses, "queue": queue, "monitor": monitor, "asset": asset}
    found = Remote(url, config).get(
        "inspections", search=search, limit=limit, offset=offset, **wanted
    )
    show(found, "id severity status monitor asset kind start summary", as_json)


@group.command("show")
def show_item(id: Id, url: Url = None, config: ConfigOfDaemon = None) -> None:
    """Print an item with its evidence and history, as JSON."""
    typer.echo(json.dumps(Remote(url, config).get("inspections", id), indent=2))


@group.command()
def acknowledge(
    id: Id, comment: Comment = "", url: Url = None, config: ConfigOfDaemon = None
) -> None:
    """Say that an item has been seen."""
    _act(Remote(url, config), id, "acknowledge", comment=comment)


@group.command()
def assign(
    id: Id,
    assignee: Annotated[str, typer.Argument(metavar="NAME", help="A person or a crew.")],
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """Name who looks into an item."""
    _act(Remote(url, config), id, "assign", assignee=assignee)


@group.command()
def unassign(id: Id, url: Url = None, config: ConfigOfDaemon = None) -> None:
    """Take an assignment back."""
    _act(Remote(url, config), id, "assign", assignee=None)


@group.command("comment")
def add_comment(
    id: Id,
    comment: Annotated[str, typer.Argument(metavar="TEXT", help="The note.")],
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """Add to an item's history."""
    _act(Remote(url, config), id, "comment", comment=comment)


@group.command()
def shelve(
    id: Id,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it can wait.")],
    hours: Annotated[float, typer.Option(metavar="N", help="At most 720.")] = 8,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """Set an item aside for a while."""
    _act(Remote(url, config), id, "shelve", reason=reason, hours=str(hours))


@group.command()
def unshelve(id: Id, url: Url = None, config: ConfigOfDaemon = None) -> None:
    """End a shelving early."""
    _act(Remote(url, config), id, "unshelve")


@group.command()
def resolve(
    id: Id,
    outcome: Annotated[Outcome, typer.Option(help="What it was.")],
    comment: Comment = "",
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """Close an item, and give its outcome to the model."""
    _act(Remote(url, config), id, "resolve", outcome=outcome, comment=comment)


@group.command()
def undo(id: Id, comment: Comment = "", url: Url = None, config: ConfigOfDaemon = None) -> None:
    """Take back an outcome, and what it changed in the model."""
    _act(Remote(url, config), id, "undo", comment=comment)


def _act(remote: Remote, id: str, action: str, **body: Any) -> None:
    item = remote.post("inspections", id, action, body=body)
    typer.echo(printable("{kind} on {asset} ({id}) is {status}.".format(**item)))
