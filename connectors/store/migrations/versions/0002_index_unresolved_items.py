"""Index the unresolved items apart from the resolved ones, and the events by their time."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_UNRESOLVED = "NOT (resolved_at IS NOT NULL AND severity <= coalesce(resolved_severity, severity))"
_STATUS = "acknowledged_severity shelved_until shelved_severity resolved_severity resolved_at"
_INDEXES = {
    "unresolved_in_order": "severity start id monitor asset owner queue",
    "unresolved_by_place": "monitor asset owner queue severity",
    "unresolved_by_start": "start severity",
}


def upgrade() -> None:
    op.drop_index("incidents_in_order", "incidents")
    op.drop_index("incidents_by_place", "incidents")
    where = sa.text(_UNRESOLVED)
    for name, keys in _INDEXES.items():
        columns = f"{keys} {_STATUS}".split()
        op.create_index(name, "incidents", columns, sqlite_where=where, postgresql_where=where)
    op.create_index(op.f("incidents_by_asset_start"), "incidents", ["asset", "start"])
    op.create_index(op.f("events_by_time_number"), "events", ["time", "number"])
