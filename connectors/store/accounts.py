"""Users, their sessions, and API tokens. The store holds no secret, only its hash."""

import hashlib
import secrets
from typing import NamedTuple

import sqlalchemy as sa

from furnacewatch.connectors.durations import wall_millis
from furnacewatch.connectors.store.columns import key, metadata, required

ROLES = ("viewer", "operator", "admin")  # each may do all that the earlier ones may
SESSIONS_PER_USER = 200  # a script that logs in for each call must not fill the table

users = sa.Table(
    "users",
    metadata,
    key("name"),
    required("role"),
    required("password_hash"),
    required("created", sa.BigInteger),
)

sessions = sa.Table(
    "sessions", metadata, key("digest"), required("name"), required("expires", sa.BigInteger)
)

tokens = sa.Table(
    "tokens",
    metadata,
    key("name"),
    required("role"),
    required("digest"),
    required("created", sa.BigInteger),
    sa.Index(None, "digest"),
)


class Account(NamedTuple):
    name: str
    role: str


def new_secret() -> str:
    return "fw_" + secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """A quick hash will do for 256 random bits."""
    return hashlib.sha256(secret.encode()).hexdigest()


def open_session(connection: sa.Connection, name: str, lasts_ms: int) -> str:
    secret, now = new_secret(), wall_millis()
    own = sa.select(sessions.c.digest).filter_by(name=name).order_by(sessions.c.expires.desc())
    surplus = sessions.c.digest.in_(own.offset(SESSIONS_PER_USER - 1).correlate(None))
    connection.execute(sessions.delete().where((sessions.c.expires <= now) | surplus))
    row = {"digest": digest(secret), "name": name, "expires": now + lasts_ms}
    connection.execute(sessions.insert(), row)
    return secret


def close_session(connection: sa.Connection, secret: str) -> None:
    connection.execute(sessions.delete().where(sessions.c.digest == digest(secret)))


def session_holder(connection: sa.Connection, secret: str) -> Account | None:
    query = sa.select(users.c.name, users.c.role).join(sessions, sessions.c.name == users.c.name)
    query = query.where(sessions.c.digest == digest(secret), sessions.c.expires > wall_millis())
    found = connection.execute(query).first()
    return Account(*found) if found else None


def token_holder(connection: sa.Connection, secret: str) -> Account | None:
    query = sa.select(tokens.c.name, tokens.c.role).where(tokens.c.digest == digest(secret))
    found = connection.execute(query).first()
    return Account(f"token {found.name}", found.role) if found else None


def has_accounts(connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(users.name) and bool(
        connection.scalar(sa.select(1).select_from(users).limit(1))
    )
