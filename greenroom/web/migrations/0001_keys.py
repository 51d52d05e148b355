"""Keep API keys, and the sign-ins made with them."""

from alembic.operations import Operations
from sqlalchemy import Column, Double, String

revision = "0001"
down_revision = None


def upgrade(op: Operations) -> None:
    op.create_table(
        "greenroom_api_keys",
        Column("id", String, primary_key=True),
        Column("digest", String, nullable=False, unique=True),
        Column("tenant", String, nullable=False),
        Column("role", String, nullable=False),
        Column("user_name", String, nullable=False),
        Column("created_at", Double, nullable=False),
        Column("revoked_at", Double),
    )
    op.create_table(
        "greenroom_api_sign_ins",
        Column("digest", String, primary_key=True),
        Column("tenant", String, nullable=False),
        Column("key_id", String, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
