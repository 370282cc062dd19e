"""The commands that copy the store."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from furnacewatch.daemon.cli.serve import DEFAULT_CONFIG, ConfigFile

if TYPE_CHECKING:
    from furnacewatch.connectors.store.database import Store

commands = typer.Typer()


@commands.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The file to write.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Copy the store into one file. The daemon may be running."""
    from furnacewatch.connectors.store.backup import back_up

    with opened_store(config) as store:
        typer.echo(f"Wrote {back_up(store, file):,} rows to {file}.")


@commands.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup, or a SQLite store.")],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Fill a new store from a backup. This also moves SQLite to PostgreSQL."""
    from furnacewatch.connectors.store import backup

    with opened_store(config) as store:
        typer.echo(f"Wrote {backup.restore(file, store):,} rows to {store.name}.")


@contextmanager
def opened_store(config: Path) -> Iterator["Store"]:
    from furnacewatch.connectors.store.database import Store, plain_errors
    from furnacewatch.daemon.config.loading import load_config

    url = load_config(config).store.get_secret_value()
    with closing(Store(url)) as store, plain_errors(store):
        yield store
