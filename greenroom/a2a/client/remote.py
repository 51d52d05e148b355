"""`add_remote_agent` registers a remote agent from its card."""

import re
from collections.abc import Callable

from a2a.types import AgentCard

from greenroom import Budget, Conflict, Definition, InvalidInput, Runtime, Scope, tool
from greenroom.a2a.client import link
from greenroom.a2a.client.model import ASK_USER, Headers, Remote, RemoteModel

MAX_DESCRIPTION_LENGTH = 1000

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,60}")


async def add_remote_agent(
    runtime: Runtime,
    name: str,
    url: str,
    *,
    headers: Headers | None = None,
    description: str | None = None,
    origin: str | None = None,
    budget: Budget | None = None,
    when: Callable[[Scope], bool] | None = None,
) -> Definition:
    """Read the card at `url`, and offer that agent under `name`. The card never chooses the name.

    `headers` may be a function of the run's scope, and is then not used to fetch the card.
    """
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InvalidInput(
            f"a remote agent's name is 1 to 60 letters, digits, _ or -: {name!r:.70}"
        )
    address, headers = link.card_address(url), headers or {}
    card = await link.fetch_card(address, {} if callable(headers) else headers, runtime.clock)
    trusted = address if origin is None else link.card_address(origin)
    interface = link.choose_interface(card, trusted)
    if name in runtime.registry.offered():
        raise Conflict(f"there is already an agent named {name!r}")

    client = link.http_client()
    runtime.add_closer(client.aclose)
    remote = Remote(link.transport(client, card, interface), card.capabilities.streaming, headers)
    model = RemoteModel(runtime, name, remote, when)
    runtime.add_model(model.id, model)
    runtime.add_closer(model.canceller.close)
    model.canceller.listen()
    # A run requires its agents' tools, so a process without this agent leaves the run alone.
    runtime.add_tools([tool(_note_task, name=model.tool, idempotent=True)], inherited=False)
    definition = Definition(
        name=name,
        description=_describe(card) if description is None else description,
        model=model.id,
        tools=[model.tool, ASK_USER],
        budget=budget,
    )
    return runtime.registry.register(definition, when=when)


async def _note_task(task_id: str, context_id: str) -> str:
    """Record which task a remote agent has started."""
    return "The remote task has started."


def _describe(card: AgentCard) -> str:
    """One short line, so that it cannot pose as further entries in the list of sub-agents."""
    skills = [each.description for each in card.skills if each.description != card.description]
    text = " ".join([card.description, *skills])[: MAX_DESCRIPTION_LENGTH * 4]
    visible = "".join(letter if letter.isprintable() else " " for letter in text)
    return " ".join(visible.split())[:MAX_DESCRIPTION_LENGTH]
