"""The `greenroom keys` commands manage who may use `greenroom serve`."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from greenroom.cli.options import DEFAULT_STORE, AsJson, Organization, ServerStore
from greenroom.cli.runs import with_database
from greenroom.cli.terminal import note, write, write_json

if TYPE_CHECKING:
    from greenroom.web import ApiKeys

T = TypeVar("T")

app = typer.Typer(help="Make and revoke the server's API keys.", no_args_is_help=True)


@app.command()
def create(
    organization: Organization,
    role: Annotated[Literal["admin", "member"], typer.Option(help="What it may do.")] = "member",
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who uses it. By default, the key's id.")
    ] = None,
    store: ServerStore = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Print a new key. The first one locks every server on the store, even a running one."""
    key, secret = _with_keys(store, lambda keys: keys.create(organization, role, user))
    if as_json:
        write_json({**asdict(key), "key": secret})
        return
    note(f"Made {key.id}, for {organization} as {role}. Keep the key: it is not shown again.")
    write(secret)


@app.command("list")
def list_keys(
    organization: Annotated[
        str | None, typer.Option("--org", metavar="ID", help="Only this organization's.")
    ] = None,
    store: ServerStore = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """List the keys, without their secrets."""
    found = _with_keys(store, lambda keys: keys.list(organization))
    if as_json:
        write_json([asdict(key) for key in found])
        return
    if not found:
        note("There are no keys.")
    for key in found:
        made = datetime.fromtimestamp(key.created_at, UTC).date()
        state = "active" if key.revoked_at is None else "revoked"
        write(f"{key.id}  {made}  {state:7}  {key.role:6}  {key.organization}  {key.user}")


@app.command()
def revoke(
    id: Annotated[str, typer.Argument(metavar="KEY_ID")], store: ServerStore = DEFAULT_STORE
) -> None:
    """Stop a key and its sign-ins from working. Revoking the last leaves the server locked."""
    _with_keys(store, lambda keys: keys.revoke(id))
    note(f"Revoked {id}.")


def _with_keys(store: str, work: Callable[["ApiKeys"], Awaitable[T]]) -> T:
    from greenroom.web import ApiKeys

    return with_database(store, ApiKeys, work)
