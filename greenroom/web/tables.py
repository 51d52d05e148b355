"""These are the tables of API keys and sign-ins."""

from pathlib import Path

from sqlalchemy import Column, Double, MetaData, String, Table

from greenroom.store import Component

metadata = MetaData()

keys = Table(
    "greenroom_api_keys",
    metadata,
    Column("id", String, primary_key=True),
    Column("digest", String, nullable=False, unique=True),
    Column("tenant", String, nullable=False),
    Column("role", String, nullable=False),
    Column("user_name", String, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)

sign_ins = Table(
    "greenroom_api_sign_ins",
    metadata,
    Column("digest", String, primary_key=True),
    Column("tenant", String, nullable=False),
    Column("key_id", String, nullable=False),
    Column("expires_at", Double, nullable=False),
)

COMPONENT = Component("api", metadata, Path(__file__).with_name("migrations"))
