"""Bring a store to this release's format."""

import importlib
from pathlib import Path

import sqlalchemy as sa

from furnacewatch.connectors.errors import InputError
from furnacewatch.connectors.store.columns import metadata
from furnacewatch.connectors.store.database import Store

REVISIONS = ("0001", "0002", "0003", "0004", "0005")  # oldest first
_TABLE_MODULES = ("schema", "audit", "accounts")
_MIGRATION_LOCK = 0x6D_69_67_72  # PostgreSQL advisory lock


def all_tables() -> sa.MetaData:
    for name in _TABLE_MODULES:
        importlib.import_module(f"{__package__}.{name}")
    return metadata


def prepare(store: Store, revision: str = REVISIONS[-1]) -> None:
    """Make or upgrade the tables, in one transaction. A newer store is refused untouched."""
    with store.read() as connection:
        if stored_revision(connection, store) == revision:
            return
        if store.is_sqlite:
            # Pages of this size halve the cost of a snapshot. Only an empty file takes it.
            connection.exec_driver_sql("PRAGMA page_size=16384")
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    # Alembic is slow to import, and most starts do not need it.
    from alembic import command
    from alembic.config import Config

    with store.write() as connection:
        one_at_a_time(connection)
        config = Config(attributes={"connection": connection})
        folder = str(Path(__file__).with_name("migrations"))
        config.set_main_option("script_location", folder.replace("%", "%%"))
        command.upgrade(config, revision)


def one_at_a_time(connection: sa.Connection) -> None:
    """Make workers that start together take turns. SQLite's writers always do."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK).select())


def stored_revision(connection: sa.Connection, store: Store) -> str | None:
    """None for an empty store."""
    tables = set(sa.inspect(connection).get_table_names())
    if "alembic_version" not in tables:
        if tables & set(all_tables().tables):
            raise InputError(f"store {store.name}: it holds tables that furnacewatch did not make")
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if revision not in REVISIONS:
        newer = f"its format {revision} is from a newer furnacewatch: upgrade, or restore a backup"
        raise InputError(f"store {store.name}: {newer}")
    return revision
