"""The commands that look at and steer the models of a running daemon."""

from typing import Annotated, Any

import typer

from furnacewatch.daemon.cli.remote import ConfigOfDaemon, Json, Offset, Remote, Url, show
from furnacewatch.daemon.cli.terminal import printable

commands = typer.Typer()
group = typer.Typer(help="Look at and steer the models of a running daemon.", no_args_is_help=True)
commands.add_typer(group, name="models")

Monitor = Annotated[str, typer.Argument(metavar="MONITOR", help="Its name in the config.")]
Asset = Annotated[
    str | None, typer.Option(metavar="NAME", help="Needed if the monitor has several.")
]


@group.command("list")
def list_models(
    offset: Offset = 0, as_json: Json = False, url: Url = None, config: ConfigOfDaemon = None
) -> None:
    """List every asset with its model."""
    assets = Remote(url, config).get("assets", limit=1000, offset=offset)
    show(assets, "monitor asset state last_time model_version pinned drifting profile", as_json)


@group.command()
def versions(
    monitor: Monitor,
    asset: Asset = None,
    as_json: Json = False,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """List a model's versions, newest first."""
    found = Remote(url, config).get("monitors", monitor, "versions", asset=asset)
    show(found, "version time serving restorable reason", as_json)


@group.command()
def events(
    monitor: Monitor,
    asset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this asset's.")] = None,
    as_json: Json = False,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """List what a monitor's models did, newest first."""
    found = Remote(url, config).get("events", monitor=monitor, asset=asset, limit=30)
    show(found, "time asset event model_version reason", as_json)


@group.command()
def profiles(
    monitor: Monitor,
    asset: Asset = None,
    as_json: Json = False,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """List a furnace's profiles."""
    view = Remote(url, config).get("monitors", monitor, "state", asset=asset)["view"]
    show({"items": view.get("profiles", [])}, "id name rank hours description", as_json)


@group.command()
def retrain(
    monitor: Monitor, asset: Asset = None, url: Url = None, config: ConfigOfDaemon = None
) -> None:
    """Fit a challenger now. It takes over only if it is better."""
    _steer(Remote(url, config), monitor, asset, "retrain")


@group.command()
def pin(
    monitor: Monitor, asset: Asset = None, url: Url = None, config: ConfigOfDaemon = None
) -> None:
    """Freeze the serving model."""
    _steer(Remote(url, config), monitor, asset, "pin")


@group.command()
def unpin(
    monitor: Monitor, asset: Asset = None, url: Url = None, config: ConfigOfDaemon = None
) -> None:
    """Let a model learn again."""
    _steer(Remote(url, config), monitor, asset, "unpin")


@group.command()
def rollback(
    monitor: Monitor,
    version: Annotated[int, typer.Argument(metavar="VERSION", help="From `models versions`.")],
    asset: Asset = None,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """Serve an earlier version."""
    _steer(Remote(url, config), monitor, asset, "rollback", version=version)


@group.command()
def rename(
    monitor: Monitor,
    profile: Annotated[
        int, typer.Argument(metavar="PROFILE", help="Its id, from `models profiles`.")
    ],
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new name.")],
    asset: Asset = None,
    url: Url = None,
    config: ConfigOfDaemon = None,
) -> None:
    """Name a profile."""
    _steer(Remote(url, config), monitor, asset, "rename", profile=profile, name=name)


@group.command()
def retire(
    monitor: Monitor, asset: Asset = None, url: Url = None, config: ConfigOfDaemon = None
) -> None:
    """Hide an asset that is gone. Its next row brings it back."""
    _steer(Remote(url, config), monitor, asset, "retire")


def _steer(remote: Remote, monitor: str, asset: str | None, action: str, **body: Any) -> None:
    posted = remote.post("monitors", monitor, action, body=body, asset=asset)
    hint = f"`furnacewatch models events {monitor}` shows the result"
    typer.echo(printable(f"Sent {action} to {posted['asset']}. {hint}."))
