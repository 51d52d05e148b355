"""These are the runs' tables as they are now. A change needs a new file in migrations/.

JSON is kept as text, where a NUL is an escape that PostgreSQL has no quarrel with. The migrations
have the indexes.
"""

from pathlib import Path

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

from greenroom.store.database import Component

metadata = MetaData()
STORE = Component("store", metadata, Path(__file__).parent / "migrations")

# SQLite numbers rows by itself only in a column called INTEGER, which there has 64 bits.
Serial = BigInteger().with_variant(Integer, "sqlite")

runs = Table(
    "greenroom_runs",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("id", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("agent", Text, nullable=False),
    Column("session", Text),
    Column("idempotency_key", Text),
    Column("details", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("ended_at", Double),
    # The sequence of the entry that has its result. A run without one is active.
    Column("result_entry", BigInteger),
    Column("owner", Text),
    Column("epoch", Integer, nullable=False),
    Column("is_cancelled", Boolean, nullable=False),
    Column("deaths", Integer, nullable=False),
    Column("lost_usage", Text),
    # Also in `details`. Here a poll can group runs by it, and need decode none of them.
    Column("requires", Text),
    Column("has_input", Boolean, nullable=False),
)

entries = Table(
    "greenroom_entries",
    metadata,
    Column("run", BigInteger, ForeignKey(runs.c.number, ondelete="CASCADE"), primary_key=True),
    Column("sequence", BigInteger, primary_key=True),
    Column("timestamp", Double, nullable=False),
    Column("agent_path", Text),
    Column("type", Text, nullable=False),
    Column("fact", Text, nullable=False),
)

pauses = Table(
    "greenroom_pauses",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("run", BigInteger, ForeignKey(runs.c.number, ondelete="CASCADE"), nullable=False),
    Column("id", Text, nullable=False),
    Column("pause", Text, nullable=False),
    Column("expires_at", Double),
    Column("is_open", Boolean, nullable=False),
    # Only until the journal has it.
    Column("answer", Text),
)

inbox = Table(
    "greenroom_inbox",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("run", BigInteger, ForeignKey(runs.c.number, ondelete="CASCADE"), nullable=False),
    Column("id", Text, nullable=False),
    Column("agent_path", Text),
    # Only until the journal has it. The row stays, so that a repeated id is recognised.
    Column("message", Text),
)

sessions = Table(
    "greenroom_sessions",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("used_at", Double, nullable=False),
)

# The messages that one run added to a session.
turns = Table(
    "greenroom_turns",
    metadata,
    Column(
        "session", BigInteger, ForeignKey(sessions.c.number, ondelete="CASCADE"), primary_key=True
    ),
    Column("run", BigInteger, primary_key=True),
    Column("messages", Text, nullable=False),
    # If the run compacted: what the model is shown in place of this turn and all before it.
    Column("context", Text),
)

spending = Table(
    "greenroom_spending",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("resource", Text, primary_key=True),
    Column("amount", Double, nullable=False),
)

files = Table(
    "greenroom_files",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# Each row has a run or a session.
file_uses = Table(
    "greenroom_file_uses",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("file", BigInteger, ForeignKey(files.c.number, ondelete="CASCADE"), nullable=False),
    Column("run", BigInteger, ForeignKey(runs.c.number, ondelete="CASCADE")),
    Column("session", BigInteger, ForeignKey(sessions.c.number, ondelete="CASCADE")),
)

usage = Table(
    "greenroom_usage",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("day", Integer, primary_key=True),  # As `date.toordinal` gives it, in UTC.
    Column("model", Text, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("writer", Text, primary_key=True),
    Column("requests", BigInteger, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cached_tokens", BigInteger, nullable=False),
    Column("reasoning_tokens", BigInteger, nullable=False),
    Column("cache_write_tokens", BigInteger, nullable=False),
    Column("microdollars", BigInteger, nullable=False),
    Column("picodollars", BigInteger, nullable=False),
    Column("unpriced", BigInteger, nullable=False),
)
