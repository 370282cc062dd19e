"""The commands for users and API tokens. They go to the store, so the daemon may be running."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from furnacewatch.connectors.errors import InputError
from furnacewatch.daemon.cli.serve import DEFAULT_CONFIG, ConfigFile
from furnacewatch.daemon.cli.stores import opened_store
from furnacewatch.daemon.cli.terminal import print_rows

if TYPE_CHECKING:
    from furnacewatch.daemon.console.accounts import Accounts

commands = typer.Typer()
users = typer.Typer(help="Manage who may log in to the console.", no_args_is_help=True)
tokens = typer.Typer(help="Manage API tokens.", no_args_is_help=True)
commands.add_typer(users, name="users")
commands.add_typer(tokens, name="tokens")

_LISTED = ("name", "role", "created")
RoleName = Literal["viewer", "operator", "admin"]
_ROLES = "A viewer reads, an operator also works the queue, and an admin also steers models."
Role = Annotated[RoleName, typer.Option(help=_ROLES)]
Name = Annotated[str, typer.Argument(metavar="NAME", help="Letters, digits and . _ @ -")]
PasswordFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Its first line is the password. Else, a prompt."),
]


@users.command("add")
def add_user(
    name: Name,
    role: Role = "operator",
    password_file: PasswordFile = None,
    if_missing: Annotated[
        bool, typer.Option("--if-missing", help="Leave an existing user as it is.")
    ] = False,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Add a user."""
    with _accounts(config) as accounts:
        if if_missing and accounts.has_user(name):
            typer.echo(f"{name} is already a user.")
            return
        accounts.add_user(name, role, _password(password_file))
    typer.echo(f"Added {name} as {role}.")


@users.command("password")
def set_password(
    name: Name, password_file: PasswordFile = None, config: ConfigFile = DEFAULT_CONFIG
) -> None:
    """Give a user a new password, and end their sessions."""
    with _accounts(config) as accounts:
        accounts.set_password(name, _password(password_file))
    typer.echo(f"Changed the password of {name}.")


@users.command("role")
def set_role(
    name: Name,
    role: Annotated[RoleName, typer.Argument(metavar="ROLE", help=_ROLES)],
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Change a user's role, and end their sessions."""
    with _accounts(config) as accounts:
        accounts.set_role(name, role)
    typer.echo(f"{name} is now {role}.")


@users.command("remove")
def remove_user(name: Name, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Remove a user, and end their sessions."""
    with _accounts(config) as accounts:
        accounts.remove_user(name)
    typer.echo(f"Removed {name}.")


@users.command("list")
def list_users(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """List the users."""
    with _accounts(config) as accounts:
        print_rows(accounts.listed("users"), _LISTED)


@tokens.command("add")
def add_token(name: Name, role: Role = "viewer", config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Make a token and print it. It cannot be shown again."""
    with _accounts(config) as accounts:
        typer.echo(accounts.add_token(name, role))


@tokens.command("remove")
def remove_token(name: Name, config: ConfigFile = DEFAULT_CONFIG) -> None:
    """Revoke a token, with effect at once."""
    with _accounts(config) as accounts:
        accounts.remove_token(name)
    typer.echo(f"Revoked {name}.")


@tokens.command("list")
def list_tokens(config: ConfigFile = DEFAULT_CONFIG) -> None:
    """List the tokens' names."""
    with _accounts(config) as accounts:
        print_rows(accounts.listed("tokens"), _LISTED)


@contextmanager
def _accounts(config: Path) -> Iterator["Accounts"]:
    from furnacewatch.connectors.store.migrate import prepare
    from furnacewatch.daemon.console.accounts import Accounts

    with opened_store(config) as store:
        prepare(store)
        yield Accounts(store)


def _password(file: Path | None) -> str:
    if file is None:
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    try:
        with file.open(encoding="utf-8-sig") as lines:
            return lines.readline(1000).rstrip("\r\n")
    except UnicodeDecodeError:
        raise InputError(f"{file}: not UTF-8 text") from None
