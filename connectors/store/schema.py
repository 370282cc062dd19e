"""The tables that the daemon and its operators write. Times are epoch milliseconds."""

import sqlalchemy as sa
from sqlalchemy import JSON, BigInteger, Boolean, Double, Integer, LargeBinary

from furnacewatch.connectors.store.columns import key, metadata, optional, required, serial

_PLACE = ("monitor", "asset", "owner", "queue")
_STATUS = ("acknowledged_severity", "shelved_until", "shelved_severity", "resolved_severity")

assets = sa.Table(
    "assets",
    metadata,
    key("monitor"),
    key("asset"),
    required("rows", BigInteger),
    required("state"),
    optional("last_time", BigInteger),
    optional("model_version", Integer),
    required("pinned", Boolean),
    required("figures", JSON),  # measures, limits, score, and the lifecycle's step
)


def figure(name: str) -> sa.Label[int]:
    """One of an asset's figures that is in milliseconds."""
    return sa.cast(assets.c.figures[name].as_string(), BigInteger).label(name)


homes = sa.Table(
    "homes",
    metadata,
    key("monitor"),
    key("asset"),
    required("shard", Integer),
    required("topic"),  # its name, id and partition count when the asset settled in the shard
)

views = sa.Table("views", metadata, key("monitor"), key("asset"), required("view", JSON))

incidents = sa.Table(
    "incidents",
    metadata,
    key("id"),
    required("monitor"),
    required("asset"),
    required("owner"),  # the name to post commands to; differs from `asset` for a pooled kind
    required("key"),
    required("queue"),
    required("kind"),
    required("start", BigInteger),
    optional("end", BigInteger),
    required("peak_score", Double),
    required("channels"),
    required("severity", Integer),  # an index into SEVERITIES
    required("summary"),
    required("revision", Integer),
    # Operators write these. The daemon only fills in a missing outcome from a label, so recovery
    # undoes no decision.
    optional("acknowledged_severity", Integer),
    optional("shelved_until", BigInteger),
    optional("shelved_severity", Integer),
    optional("assignee"),
    optional("outcome"),
    optional("resolved_at", BigInteger),
    optional("resolved_severity", Integer),
    sa.Index(None, "monitor", "asset", "start"),
    sa.Index(None, "asset", "start"),
)
# An outcome holds for the severity at which it was given.
OUTGROWN = incidents.c.severity > sa.func.coalesce(*incidents.c["resolved_severity", "severity"])
RESOLVED = incidents.c.resolved_at.is_not(None) & ~OUTGROWN
UNRESOLVED = ~RESOLVED


def _queue_index(name: str, *columns: str, where: sa.ColumnElement[bool] | None = None) -> None:
    """It holds all that the queue is sorted, filtered and counted by, so no row is read."""
    held = incidents.c[tuple(dict.fromkeys((*columns, *_STATUS, "resolved_at")))]
    sa.Index(name, *held, sqlite_where=where, postgresql_where=where)


# Years of resolved items must not slow the pages that show the others.
_queue_index("unresolved_in_order", "severity", "start", "id", *_PLACE, where=UNRESOLVED)
_queue_index("unresolved_by_place", *_PLACE, "severity", where=UNRESOLVED)
_queue_index("unresolved_by_start", "start", "severity", where=UNRESOLVED)
_queue_index("incidents_by_start", "start", "severity")
_queue_index("incidents_resolved", "resolved_at", "id", "severity", "start", *_PLACE)

# Apart from the incidents, so that scanning the queue stays quick.
evidence = sa.Table(
    "evidence", metadata, key("id"), required("revision", Integer), required("evidence", JSON)
)

audit = sa.Table(
    "audit",
    metadata,
    serial("number"),
    required("time", sa.BigInteger),
    required("user"),
    required("action"),
    optional("monitor"),
    optional("asset"),
    optional("incident"),
    required("detail"),
    required("comment"),
    sa.Index(None, "incident"),
    sa.Index(None, "time"),
)

events = sa.Table(
    "events",
    metadata,
    key("id"),
    required("monitor"),
    required("asset"),
    required("time", BigInteger),
    required("number", BigInteger),  # orders the events of one time
    required("event"),
    required("reason"),
    optional("model_version", Integer),
    sa.Index(None, "monitor", "asset", "time"),
    sa.Index(None, "time", "number"),
)

entries = sa.Table(
    "entries",
    metadata,
    key("monitor"),
    key("asset"),
    key("series"),
    key("key"),
    required("time", BigInteger),
    required("fields", JSON),
    sa.Index(None, "monitor", "asset", "time"),
)

versions = sa.Table(
    "versions",
    metadata,
    key("monitor"),
    key("asset"),
    key("version", Integer),
    required("time", BigInteger),
    required("reason"),
    required("figures", JSON),
    required("inputs"),  # a digest of the settings that give the model's columns their meaning
    optional("model", LargeBinary),
)

history = sa.Table(
    "history",
    metadata,
    key("monitor"),
    key("asset"),
    key("start", BigInteger),
    key("inputs"),
    required("rows", BigInteger),
    required("columns", JSON),  # the names in `day`: {"summary": [...], "channels": [...]}
    required("day", LargeBinary),
)

readings = sa.Table(
    "readings",
    metadata,
    key("monitor"),
    key("asset"),
    key("start", BigInteger),  # the time of the block's first row, and its number in the asset
    key("first_row", BigInteger),
    required("rows", BigInteger),
    required("slots", Integer),
    required("earliest", BigInteger),  # a late row may lie before `start`
    required("latest", BigInteger),
    required("block", LargeBinary),
)

bookmarks = sa.Table(
    "bookmarks",
    metadata,
    key("monitor"),
    key("asset"),
    key("rows", BigInteger),  # that the asset had judged
    required("time", BigInteger),
    required("state", LargeBinary),  # a snapshot, from which a what-if starts
)

inbox = sa.Table(
    "inbox",
    metadata,
    key("monitor"),
    key("sequence", BigInteger),
    required("asset"),
    required("kind"),  # label, command, or the rows of a pooled monitor
    required("received", BigInteger),
    optional("seen_at", BigInteger),
    required("content", LargeBinary),
    sa.Index(None, "monitor", "asset", "sequence"),
)

inbox_heads = sa.Table("inbox_heads", metadata, key("monitor"), required("sequence", BigInteger))


def _shard_key() -> list[sa.Column[object]]:
    return [key("monitor"), key("role"), key("shard", Integer)]


shards = sa.Table(
    "shards",
    metadata,
    *_shard_key(),
    required("epoch", BigInteger),
    optional("counted", LargeBinary),  # how far rejected records have been counted
    optional("beats", BigInteger),  # rises while a scale-out worker reads the shard
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    *_shard_key(),
    key("generation", BigInteger),
    required("state", LargeBinary),
)

snapshots = sa.Table(
    "snapshots",
    metadata,
    *_shard_key(),
    key("generation", BigInteger),
    key("asset"),
    required("state", LargeBinary),
)

marks = sa.Table(
    "marks", metadata, *_shard_key(), key("number", BigInteger), required("mark", LargeBinary)
)

reject_counts = sa.Table(
    "reject_counts", metadata, key("monitor"), key("reason"), required("count", BigInteger)
)

rejects = sa.Table(
    "rejects",
    metadata,
    key("monitor"),
    key("reason"),
    key("slot", Integer),  # samples are overwritten in a ring
    required("received", BigInteger),
    required("topic"),
    required("partition", Integer),
    required("offset", BigInteger),
    required("detail"),
    optional("payload", LargeBinary),
)

# The three outboxes. Each is filled in the transaction that gives cause, and emptied by a thread.
notifications = sa.Table(
    "notifications",
    metadata,
    key("receiver"),
    key("incident"),
    key("severity", Integer),
    required("raised", Boolean),  # the item was there before, with a lower severity
    required("queued", BigInteger),
    required("due", BigInteger),
    optional("settled", BigInteger),
    optional("result"),  # "sent", or why it was not
    sa.Index(None, "receiver", "settled", "due"),
)

item_changes = sa.Table(
    "item_changes",
    metadata,
    serial("number"),
    required("monitor"),
    required("change", JSON),
    sa.Index(None, "monitor", "number"),
)

unsent = sa.Table(
    "unsent",
    metadata,
    serial("number"),
    required("topic"),
    required("records", Integer),
    required("bytes", Integer),
    required("content", LargeBinary),  # verdicts or dead letters that the topic did not take
    sa.Index(None, "topic", "number"),
)
