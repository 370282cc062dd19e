"""Add the snapshots from which a what-if starts."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "bookmarks",
        sa.Column("monitor", sa.Text, nullable=False),
        sa.Column("asset", sa.Text, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("state", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("monitor", "asset", "rows", name=op.f("bookmarks_key")),
    )
