"""Keep the bytes of attachments once, and each tenant's usage by day, model and agent."""

from alembic.operations import Operations
from sqlalchemy import BigInteger, Column, ForeignKey, Integer, LargeBinary, Text

revision = "0005"
down_revision = "0004"

Serial = BigInteger().with_variant(Integer, "sqlite")


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_files",
        Column("number", Serial, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("digest", Text, nullable=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_index("greenroom_files_by_digest", "greenroom_files", ["tenant", "digest"])
    users = ("file", "run", "session")
    op.create_table(
        "greenroom_file_uses",
        Column("number", Serial, primary_key=True),
        *(
            Column(
                name,
                BigInteger,
                ForeignKey(f"greenroom_{name}s.number", ondelete="CASCADE"),
                nullable=name != "file",
            )
            for name in users
        ),
    )
    for name in users:
        op.create_index(f"greenroom_file_uses_by_{name}", "greenroom_file_uses", [name])
    counts = (
        "requests",
        "input_tokens",
        "output_tokens",
        "cached_tokens",
        "reasoning_tokens",
        "cache_write_tokens",
        "microdollars",
        "picodollars",
        "unpriced",
    )
    op.create_table(
        "greenroom_usage",
        Column("tenant", Text, primary_key=True),
        Column("day", Integer, primary_key=True),
        *(Column(name, Text, primary_key=True) for name in ("model", "agent", "writer")),
        *(Column(name, BigInteger, nullable=False) for name in counts),
    )
