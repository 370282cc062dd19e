"""Change users and tokens. Each change is a line of the audit trail."""

import re
from typing import Any, Literal

import sqlalchemy as sa

from furnacewatch.connectors.durations import from_millis, wall_millis
from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.store import accounts, audit
from furnacewatch.connectors.store.accounts import sessions, tokens, users
from furnacewatch.connectors.store.database import Store, insert
from furnacewatch.daemon.console.passwords import hash_password

_BY = "command line"  # no account's name has a space


class Accounts:
    def __init__(self, store: Store) -> None:
        self._store = store

    def has_user(self, name: str) -> bool:
        with self._store.read() as connection:
            return bool(connection.scalar(sa.select(1).where(users.c.name == _checked(name))))

    def add_user(self, name: str, role: str, password: str) -> None:
        self._add(users, "user", name, role, password_hash=hash_password(password))

    def add_token(self, name: str, role: str) -> str:
        secret = accounts.new_secret()
        self._add(tokens, "token", name, role, digest=accounts.digest(secret))
        return secret

    def set_password(self, name: str, password: str) -> None:
        change = users.update().values(password_hash=hash_password(password))
        self._change(change, "set_password", name)

    def set_role(self, name: str, role: str) -> None:
        self._change(users.update().values(role=role), "set_role", name, f" to {role}")

    def remove_user(self, name: str) -> None:
        self._change(users.delete(), "remove_user", name)

    def remove_token(self, name: str) -> None:
        self._change(tokens.delete(), "remove_token", name)

    def listed(self, which: Literal["users", "tokens"]) -> list[dict[str, Any]]:
        table = users if which == "users" else tokens
        query = sa.select(*table.c["name", "role", "created"]).order_by("name")
        with self._store.read() as connection:
            rows = connection.execute(query).all()
        return [row._asdict() | {"created": from_millis(row.created)} for row in rows]

    def _add(self, table: sa.Table, noun: str, name: str, role: str, **secret: str) -> None:
        row = {"name": _checked(name), "role": role, "created": wall_millis(), **secret}
        with self._store.write() as connection:
            adding = insert(connection, table).values(row).on_conflict_do_nothing()
            if not connection.execute(adding.execution_options(preserve_rowcount=True)).rowcount:
                raise InputError(f"there is already a {noun} {name}")
            audit.record(connection, _BY, f"add_{noun}", f"{name} as {role}")

    def _change(self, change: Any, action: str, name: str, detail: str = "") -> None:
        """Any change ends a user's sessions, or a wall screen's would become an admin's."""
        with self._store.write() as connection:
            if not connection.execute(change.filter_by(name=_checked(name))).rowcount:
                raise InputError(f"{name} is not among the {change.table.name}")
            if change.table is users:
                connection.execute(sessions.delete().filter_by(name=name))
            audit.record(connection, _BY, action, name + detail)


def _checked(name: str) -> str:
    if not re.fullmatch(r"[\w.@-]{1,64}", name):
        raise InputError("a name is up to 64 letters, digits and . _ @ -")
    return name
