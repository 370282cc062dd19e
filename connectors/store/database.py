"""Connections to the store, and the one way to write rows that may already be there."""

import math
import shutil
import sqlite3
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any

import filelock
import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.compiler import SQLCompiler

from furnacewatch.connectors.errors import InputError

OUTAGES = (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.InterfaceError)  # they pass
_DAEMON_LOCK = 0x66_75_72_6E  # PostgreSQL advisory lock
# Advisory locks belong to the database, in which several stores may each have a schema.
_OWN_KEYS = "(coalesce(hashtext(nullif(current_schema(), 'public')), 0)::bigint << 32)"
_OLDEST_SQLITE = (3, 30)  # the first with FILTER in aggregates
_MANY_ROWS = 100  # that are worth compiling a statement for
_MOST_PARAMETERS = 500  # of one statement; SQLite before 3.32 takes 999
_POSTGRES_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 30_000}  # the URL may set others
# Behind PgBouncer each transaction may get another server connection, without prepared statements.
_POSTGRES_FIXED = {"client_encoding": "utf8", "prepare_threshold": None}
# A worker that is frozen or cut off must not keep its locks from its successor.
_WRITE_LIMITS = (
    "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '30s'"
)
_KEEPALIVES = {"tcp_keepalives_idle": 10, "tcp_keepalives_interval": 5, "tcp_keepalives_count": 3}


class StoreInUseError(InputError):
    """Another daemon holds the store."""


def describe(error: sa.exc.SQLAlchemyError) -> str:
    """The driver's own first line, without the statement and its parameters."""
    return (str(getattr(error, "orig", None) or error).splitlines() or ["unknown error"])[0]


class Store:
    def __init__(self, url: str) -> None:
        self.url = _parse(url)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.name = self.url.set(query={}).render_as_string(hide_password=True)
        self._writer = self._engine(pool_size=1, max_overflow=0)
        self._readers = self._engine(pool_size=4, max_overflow=40)
        self._turn = threading.Lock()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One transaction on the one writer connection."""
        with self._turn, self._writer.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else _WRITE_LIMITS)
            yield connection

    def read(self) -> sa.Connection:
        """A connection to use in a `with` block."""
        return self._readers.connect()

    @contextmanager
    def frozen(self) -> Iterator[sa.Connection]:
        """A connection that sees one moment of the store, however long it reads."""
        with self.read() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection

    @contextmanager
    def daemon_lock(self, *, shared: bool) -> Iterator[None]:
        """Held while a daemon works. Only scale-out workers can hold it together."""
        refusal = StoreInUseError(f"store {self.name}: another furnacewatch daemon is using it")
        if self.is_sqlite:
            try:
                held = filelock.FileLock(f"{self.url.database}.lock").acquire(blocking=False)
            except filelock.Timeout:
                raise refusal from None
            with held:
                yield
            return
        with self.read() as connection:
            try:
                if not _lock_for_good(connection, shared=shared):
                    raise refusal
                yield
            finally:
                connection.invalidate()  # ends the session, and with it the lock

    @contextmanager
    def turn(self, job: str, seconds: int) -> Iterator[bool]:
        """Whether this worker may do a job that only one should. A turn ends with its process."""
        if self.is_sqlite:
            yield True  # there is one daemon
            return
        with self.read() as connection:
            _set(connection, local=True, idle_in_transaction_session_timeout=f"{seconds}s")
            yield _try_lock(connection, "pg_try_advisory_xact_lock", zlib.crc32(job.encode()))

    def identity(self) -> str:
        """The same for all workers of one PostgreSQL store, and another for a restored copy."""
        names = "system_identifier, current_database(), current_schema()"
        query = sa.text(f"SELECT {names} FROM pg_control_system()")
        with self.read() as connection:
            return f"{zlib.crc32(repr(tuple(connection.execute(query).one())).encode()):08x}"

    def free_bytes(self) -> float:
        """On the store's disk. PostgreSQL does not tell, so there it counts as endless."""
        return shutil.disk_usage(str(self.url.database)).free if self.is_sqlite else math.inf

    def close(self) -> None:
        self._readers.dispose()
        self._writer.dispose()

    def _engine(self, **pool: int) -> sa.Engine:
        defaults = {
            name: it for name, it in _POSTGRES_DEFAULTS.items() if name not in self.url.query
        }
        engine = sa.create_engine(
            self.url,
            connect_args={"timeout": 30} if self.is_sqlite else defaults | _POSTGRES_FIXED,
            json_serializer=lambda value: msgspec.json.encode(value, enc_hook=_plain).decode(),
            json_deserializer=msgspec.json.decode,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            **pool,
        )
        on_connect = _configure_sqlite if self.is_sqlite else self._require_utf8
        sa.event.listen(engine, "connect", on_connect)
        return engine

    def _require_utf8(self, connection: Any, _record: object) -> None:
        """In any other encoding, one asset's name could fail every commit."""
        if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
            advice = "make one with `createdb --encoding UTF8 --template template0`"
            raise InputError(
                f"store {self.name}: the database is in {encoding}, not UTF8; {advice}"
            )


@contextmanager
def plain_errors(store: Store) -> Iterator[None]:
    """For commands, which do not wait for a store to come back."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise InputError(f"store {store.name}: {describe(error)}") from None
    except OSError as error:
        raise InputError(f"{error.filename or store.name}: {error.strerror}") from None


def upsert(
    connection: sa.Connection,
    table: sa.Table,
    rows: Sequence[Mapping[str, Any]],
    *,
    unless_lower: str | None = None,
) -> None:
    """Insert rows, or update their columns. `unless_lower` names a column that only rises."""
    if rows:
        statement = _upsert(connection.dialect.name, table, tuple(rows[0]), unless_lower)
        execute_many(connection, statement, rows)


def execute_many(
    connection: sa.Connection, statement: sa.Insert, rows: Sequence[Mapping[str, Any]]
) -> None:
    """For columns without defaults. SQLAlchemy takes twice as long over a row as SQLite does."""
    if connection.dialect.name != "sqlite" or len(rows) < _MANY_ROWS:
        connection.execute(statement, rows)
        return
    compiled = statement.compile(dialect=connection.dialect, column_keys=list(rows[0]))
    assert isinstance(compiled, SQLCompiler)
    columns = []
    for name in compiled.positiontup or ():
        convert = statement.table.c[name].type.bind_processor(connection.dialect)
        cells = map(itemgetter(name), rows)
        columns.append(map(convert, cells) if convert else cells)
    connection.exec_driver_sql(compiled.string, list(zip(*columns, strict=True)))


def insert(connection: sa.Connection, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return _insert(connection.dialect.name, table)


def add_to(connection: sa.Connection, column: sa.Column[Any], amount: int, **key: Any) -> int:
    """Raise a counter, making its row if need be. The row stays locked until the commit."""
    adding, reading = _add_to(connection.dialect.name, column.table, column.name)
    connection.execute(adding, {**key, column.name: amount})
    return int(connection.execute(reading, key).scalar_one())


def in_parts(keys: Iterable[str]) -> Iterator[list[str]]:
    """Lists that are short enough for an IN clause."""
    every = list(keys)
    return (every[at : at + _MOST_PARAMETERS] for at in range(0, len(every), _MOST_PARAMETERS))


def at_once(connection: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> Sequence[Any]:
    """Many rows of text and integers, in no order, each as a sequence.

    SQLite's driver gives up the GIL at each row, and then waits for a busy main loop to return it.
    """
    if connection.dialect.name != "sqlite":
        return connection.execute(query).all()
    rows: list[Any] = connection.scalar(_as_one_row(query))
    return rows


def matching(table: sa.Table, **values: Any) -> sa.ColumnElement[bool]:
    return sa.and_(*(table.c[name] == value for name, value in values.items()))


def _insert(dialect: str, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


@cache  # building a statement costs several times as much as running it
def _upsert(
    dialect: str, table: sa.Table, names: tuple[str, ...], unless_lower: str | None
) -> sa.Insert:
    statement = _insert(dialect, table)
    changed = {name: statement.excluded[name] for name in names if name not in table.primary_key}
    guard = statement.excluded[unless_lower] >= table.c[unless_lower] if unless_lower else None
    return statement.on_conflict_do_update(
        index_elements=table.primary_key, set_=changed, where=guard
    )


@cache
def _add_to(dialect: str, table: sa.Table, name: str) -> tuple[sa.Insert, sa.Select[Any]]:
    """Two statements, since SQLite before 3.35 has no RETURNING."""
    statement = _insert(dialect, table)
    raised = {name: table.c[name] + statement.excluded[name]}
    adding = statement.on_conflict_do_update(index_elements=table.primary_key, set_=raised)
    own = matching(table, **{it.name: sa.bindparam(it.name) for it in table.primary_key})
    return adding, sa.select(table.c[name]).where(own)


def _lock_for_good(connection: sa.Connection, *, shared: bool) -> bool:
    """Take the daemon's lock, for as long as this connection lasts.

    A pooler lends its sessions to others between transactions, so there the lock is held by a
    transaction that stays open. A pooler is known by the process id that it makes up.
    """
    driver: Any = connection.connection.driver_connection
    pooled = connection.scalar(sa.func.pg_backend_pid().select()) != driver.info.backend_pid
    _set(connection, local=pooled, idle_in_transaction_session_timeout=0, **_KEEPALIVES)
    take = f"pg_try_advisory{'_xact' * pooled}_lock{'_shared' * shared}"
    taken = _try_lock(connection, take, _DAEMON_LOCK)
    if not pooled:
        connection.commit()
    return taken


def _try_lock(connection: sa.Connection, function: str, key: int) -> bool:
    """The statement has no parameters, as they would keep a snapshot open and hold up VACUUM."""
    return bool(connection.exec_driver_sql(f"SELECT {function}({_OWN_KEYS} + {key})").scalar())


def _set(connection: sa.Connection, *, local: bool, **settings: object) -> None:
    """Change PostgreSQL's settings for the session or, if `local`, for the transaction."""
    calls = [sa.func.set_config(name, str(value), local) for name, value in settings.items()]
    connection.execute(sa.select(*calls))


@lru_cache(8)
def _as_one_row(query: sa.Select[*tuple[Any, ...]]) -> sa.Select[*tuple[Any, ...]]:
    row = sa.func.json_array(*query.subquery().c)
    return sa.select(sa.func.json_group_array(row, type_=sa.JSON))


def _parse(text: str) -> sa.URL:
    advice = "store: expected sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE"
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(advice) from None
    if "@" in f"{url.host}{url.database}" and url.password:
        raise InputError("store: write each @ in the password as %40")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError(advice)
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        needed = ".".join(map(str, _OLDEST_SQLITE))
        found = f"this Python has SQLite {sqlite3.sqlite_version}"
        raise InputError(f"store: {found}; it takes {needed} or later, or PostgreSQL")
    if not (folder := Path(str(url.database)).parent).is_dir():
        raise InputError(f"store: the folder {folder} does not exist")
    return url


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # `Store.write` begins transactions itself
    connection.execute("PRAGMA synchronous=FULL")  # no replay restores an operator's decision
    connection.execute("PRAGMA journal_size_limit=67108864")


def _plain(value: Any) -> Any:
    return value.tolist()  # numpy arrays and scalars
