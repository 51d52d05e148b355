"""`ApiKeys` keeps API keys and sign-ins in the database."""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Executable, delete, insert, select, update

from greenroom import Clock, InvalidInput, NotFound
from greenroom.store import Database
from greenroom.web.caller import Caller, Role
from greenroom.web.tables import COMPONENT, keys, sign_ins

SIGN_IN_SECONDS = 12 * 3600

_DIGESTS_PER_QUERY = 5000

_KEYS = select(
    keys.c.id, keys.c.tenant, keys.c.role, keys.c.user_name, keys.c.created_at, keys.c.revoked_at
).order_by(keys.c.created_at, keys.c.id)
_VALID_KEYS = _KEYS.where(keys.c.revoked_at.is_(None))


@dataclass(frozen=True, slots=True)
class ApiKey:
    """This describes an API key, without its secret."""

    id: str
    organization: str
    role: Role
    user: str
    created_at: float
    revoked_at: float | None = None


class ApiKeys:
    """This makes, checks and revokes the API keys in a database.

        key, secret = await ApiKeys(orchestrator.database).create("acme", "admin")

    Every call reads the database, so a change made by another process applies at once.
    """

    def __init__(self, database: Database, *, clock: Clock | None = None) -> None:
        self._database = database
        self.clock = clock or Clock()

    async def create(
        self, organization: str, role: Role = "member", user: str | None = None
    ) -> tuple[ApiKey, str]:
        """Return the key and its secret, which cannot be had again. `user` defaults to its id."""
        id, secret = f"key_{secrets.token_hex(6)}", f"gr_{secrets.token_urlsafe(32)}"
        owner = Caller(organization, role, id if user is None else user)
        if "/" in organization or organization in (".", ".."):
            raise InvalidInput(
                f"no route can name the organization {organization!r:.60}: "
                "its id is one part of a URL's path, so it has no '/' and is not '.' or '..'"
            )
        key = ApiKey(id, organization, role, owner.user, self.clock.now())
        row = insert(keys).values(
            id=id,
            digest=digest(secret),
            tenant=organization,
            role=role,
            user_name=key.user,
            created_at=key.created_at,
        )
        await self._write(row)
        return key, secret

    async def list(self, organization: str | None = None) -> Sequence[ApiKey]:
        """Oldest first, revoked ones included."""
        everybody = organization is None
        return await self._find(_KEYS if everybody else _KEYS.where(keys.c.tenant == organization))

    async def revoke(self, id: str) -> None:
        """Also ends the key's sign-ins. Revoking it again changes nothing."""
        if not await self._find(_KEYS.where(keys.c.id == id)):
            # Not quoted, since the usual mistake is to give the secret.
            raise NotFound("no key has that id; ids begin with key_, and `keys list` shows them")
        valid = update(keys).where(keys.c.id == id, keys.c.revoked_at.is_(None))
        await self._write(valid.values(revoked_at=self.clock.now()))

    async def were_ever_made(self) -> bool:
        return bool(await self._find(_KEYS.limit(1)))

    async def check(self, secret: str) -> ApiKey | None:
        found = await self._find(_VALID_KEYS.where(keys.c.digest == digest(secret)))
        return next(iter(found), None)

    async def sign_in(self, key: ApiKey) -> str:
        """Return a token that stands for the key for `SIGN_IN_SECONDS`."""
        token, now = secrets.token_urlsafe(32), self.clock.now()
        row = insert(sign_ins).values(
            digest=digest(token),
            tenant=key.organization,
            key_id=key.id,
            expires_at=now + SIGN_IN_SECONDS,
        )
        await self._write(delete(sign_ins).where(sign_ins.c.expires_at <= now), row)
        return token

    async def check_sign_in(self, token: str) -> ApiKey | None:
        query = _VALID_KEYS.where(
            sign_ins.c.key_id == keys.c.id,
            sign_ins.c.digest == digest(token),
            sign_ins.c.expires_at > self.clock.now(),
        )
        return next(iter(await self._find(query)), None)

    async def valid_among(self, digests: Sequence[str]) -> set[str]:
        """Return the digests that are of a valid key's secret, or of a valid sign-in's token."""
        valid = select(keys.c.digest).where(keys.c.revoked_at.is_(None))
        signed_in = valid.with_only_columns(sign_ins.c.digest).where(
            sign_ins.c.key_id == keys.c.id, sign_ins.c.expires_at > self.clock.now()
        )

        def find(connection: Connection) -> set[str]:
            found: set[str] = set()
            for start in range(0, len(digests), _DIGESTS_PER_QUERY):
                some = digests[start : start + _DIGESTS_PER_QUERY]
                found.update(connection.scalars(valid.where(keys.c.digest.in_(some))))
                found.update(connection.scalars(signed_in.where(sign_ins.c.digest.in_(some))))
            return found

        return await self._database.read(find)

    async def sign_out(self, token: str) -> None:
        await self._write(delete(sign_ins).where(sign_ins.c.digest == digest(token)))

    async def _find(self, query: Executable) -> Sequence[ApiKey]:
        await self._database.install(COMPONENT)
        rows = await self._database.read(lambda connection: connection.execute(query).all())
        return [ApiKey(*row) for row in rows]

    async def _write(self, *statements: Executable) -> None:
        await self._database.install(COMPONENT)
        await self._database.write(lambda connection: [*map(connection.execute, statements)])


def digest(secret: str) -> str:
    """A quick hash is enough: the secrets are 256 random bits, and not passwords."""
    return hashlib.sha256(secret.encode(errors="surrogatepass")).hexdigest()
