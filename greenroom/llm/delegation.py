"""These tools pass work between agents: `task`, `task_control` and `handoff`.

Each may be called again after a crash, and then finds what the first call did.
"""

from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import Any

from greenroom.base.frozen import EMPTY
from greenroom.base.limiter import OverBudget
from greenroom.base.results import RunError
from greenroom.llm import facts
from greenroom.llm.conversation import IN_THE_BACKGROUND, ConversationState, last_states
from greenroom.llm.tool_access import HANDOFF, TASK_CONTROL
from greenroom.llm.tool_calls import ChildWaiting, ToolOverBudget
from greenroom.llm.tree import ConversationServer
from greenroom.models.messages import Message
from greenroom.registry.lookup import unknown_agent
from greenroom.registry.tool_names import TASK
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError, parse_any

MAX_HANDOFFS = 8
STOPPED = RunError("cancelled", "its parent stopped it")
_NO_RESUME = ("", "None", "none", "null")  # How small models write that they leave it out.

Arguments = dict[str, Any]


def built_in_tool(server: ConversationServer, name: str) -> Tool | None:
    """The tool of this name that acts on the run itself, if the conversation has it."""
    toolset = server.context.toolset
    handler: Callable[..., Any]
    if name == TASK and (toolset.delegates or server.sub_agents):
        handler = _task
    elif name == TASK_CONTROL.name and server.state.has_detached_task:
        handler = _task_control
    elif name == HANDOFF and toolset.handoffs:
        handler = _handoff
    else:
        return None
    return Tool(
        name=name,
        description="",
        parameters=EMPTY,
        handler=MethodType(handler, server),
        parse=parse_any,
        timeout=None,  # Budgets bound its time.
        idempotent=True,
    )


async def _task(parent: ConversationServer, arguments: Arguments, context: ToolContext[Any]) -> Any:
    call_id = context.call_id
    in_background = arguments.get("run_in_background")
    if not isinstance(in_background, bool | None):
        raise ToolError("Invalid arguments: run_in_background must be true or false")
    try:
        child = parent.sub_agents.get(call_id) or await _add_child(parent, arguments, call_id)
        if in_background and not parent.state.is_detached(call_id):
            text = f"{child.path} {IN_THE_BACKGROUND}"
            await parent.take(facts.ToolDetached(call_id, TASK, text))
        child = await parent.tree.converse(child)
    except OverBudget as error:
        raise ToolOverBudget(f"{arguments['subagent_type']} was not started: {error}") from None
    if (finished := child.state.finished) is None:
        raise ChildWaiting
    if (failure := finished.error) is not None:
        kind = ToolOverBudget if failure.kind == "budget" else ToolError
        raise kind(f"{child.name} gave no answer ({failure.kind}): {failure.message}")
    return finished.output


async def _add_child(
    parent: ConversationServer, arguments: Arguments, call_id: str
) -> ConversationServer:
    name, prompt = _text(arguments, "subagent_type"), _text(arguments, "prompt")
    delegates = parent.context.toolset.delegates
    if name not in delegates:
        raise ToolError(str(unknown_agent(name, delegates)))
    more: dict[str, Any] = {"description": str(arguments.get("description") or "")}
    if (resume := arguments.get("resume")) and str(resume).strip() not in _NO_RESUME:
        more["resumes"], more["history"] = await _earlier(parent, name, _text(arguments, "resume"))
    return await parent.tree.add(delegates[name], Message.user(prompt), parent, call_id, **more)


async def _earlier(
    parent: ConversationServer, name: str, wanted: str
) -> tuple[str | None, tuple[Message, ...]]:
    """The path, if it is of this run, and the messages of the sub-agent to follow up."""
    servers = parent.tree.conversations
    own = _own_sub_agents({path: each.started for path, each in servers.items()}, parent.name, name)
    if (path := _latest(own, wanted)) is not None:
        if (state := servers[path].state).finished is None:
            raise ToolError(f"{path} is still at work, so it cannot be resumed yet.")
        return path, tuple(state.messages)
    known = dict.fromkeys(own)
    async for entries in parent.tree.earlier_runs():
        if not parent.tree.session_history:
            break  # It has expired, or this run was told not to remember.
        own = _own_sub_agents(starts := _starts(entries), parent.name, name)
        if (path := _latest(own, wanted)) is not None:
            below_the_root = (e for e in entries if e.agent_path and starts[e.agent_path].parent)
            return None, tuple(last_states(below_the_root)[path].messages)
        known.update(dict.fromkeys(own))
    raise ToolError(
        f"there is no earlier {name} called {wanted!r:.80}. "
        f"You can resume: {', '.join(known) or 'none'}. Leave resume out to start a new one."
    )


def _starts(entries: Iterable[facts.Entry]) -> dict[str, facts.ConversationStarted]:
    return {
        str(each.agent_path): each.fact
        for each in entries
        if isinstance(each.fact, facts.ConversationStarted)
    }


def _own_sub_agents(
    starts: Mapping[str, facts.ConversationStarted], parent: str, name: str
) -> dict[str, facts.ConversationStarted]:
    """An agent may not read what the sub-agents of another were told."""
    return {
        path: each
        for path, each in starts.items()
        if each.parent
        and (starts[each.parent].definition.name, each.definition.name) == (parent, name)
    }


def _latest(starts: Mapping[str, facts.ConversationStarted], wanted: str) -> str | None:
    """The last with that path or name, or else the last that followed that one up."""
    found = None
    for path, started in starts.items():
        if wanted in (path, started.definition.name) or (found and found == started.resumes):
            found = path
    return found


async def _task_control(
    parent: ConversationServer, arguments: Arguments, context: ToolContext[Any]
) -> Any:
    action, child = _text(arguments, "action"), _background_child(parent, _text(arguments, "agent"))
    call_id = str(child.started.call_id)
    if action == "wait":
        return await _wait(parent, child.path, call_id)
    if action == "message":
        id, message = f"{parent.path}:{context.call_id}", Message.user(_text(arguments, "message"))
        is_open = child.state.finished is None
        if is_open and await child.take(facts.MessageReceived(id, message, parent.path)):
            return f"{child.path} will read it before its next step."
        raise ToolError(f"{child.path} has ended. To follow it up, call task with resume.")
    if action != "stop":
        raise ToolError("Invalid arguments: action must be wait, message or stop")
    if child.state.finished is not None:
        return f"{child.path} had already ended."
    child.abort(STOPPED)
    await child.ended
    parent.proceed()  # If it waited for a person, its call has yet to hear.
    return f"{child.path} has stopped."


def _background_child(parent: ConversationServer, wanted: str) -> ConversationServer:
    at_work = {id: each for id, each in parent.sub_agents.items() if each.state.finished is None}
    for among in (at_work, parent.sub_agents):
        found = [each for each in among.values() if wanted in (each.path, each.name)]
        if len(found) == 1:
            return found[0]
    paths = ", ".join(each.path for each in at_work.values()) or "none"
    raise ToolError(f"{wanted!r:.80} does not name one of your sub-agents. At work: {paths}")


async def _wait(parent: ConversationServer, path: str, call_id: str) -> str:
    def outcome(state: ConversationState) -> str | None:
        if all(each.call.id != call_id for each in state.open_calls):
            return f"{path} has ended. Its answer comes in a message."
        if state.call(call_id).phase == "waiting":
            return f"{path} waits for a person."
        if any(not each.is_result for each in state.inbox):
            return f"{path} is still at work, but a message has come for you."
        return None

    await parent.until(outcome)
    return str(outcome(parent.state))


async def _handoff(
    server: ConversationServer, arguments: Arguments, context: ToolContext[Any]
) -> Any:
    name, targets = _text(arguments, "agent"), server.context.toolset.handoffs
    if name not in targets:
        raise ToolError(str(unknown_agent(name, targets)))
    if (handoff := server.state.handoff) is None:
        _check_handoff(server)
        await server.take(facts.HandedOff(context.call_id, name))
        handoff = server.state.handoff
    if handoff is not None and handoff.call_id != context.call_id:
        raise ToolError(f"the conversation already goes to {handoff.agent}.")
    return f"The conversation is now with {name}, who answers the user from here on."


def _check_handoff(server: ConversationServer) -> None:
    if server.state.detached:
        raise ToolError("you have calls that are still open. Hand off once they have ended.")
    handoffs, earlier = 0, server
    while earlier.started.continues is not None:
        earlier = server.tree.conversations[earlier.started.continues]
        handoffs += earlier.state.finished.handed_to is not None
    if handoffs >= MAX_HANDOFFS:
        raise ToolError(f"this request has had its {MAX_HANDOFFS} hand-offs. Answer it yourself.")
    try:
        (server.parent or server.tree).meter.check_agent(server.depth)
    except OverBudget as error:
        raise ToolOverBudget(f"the hand-off was refused: {error}") from None


def _text(arguments: Arguments, name: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str) or not value.strip():
        raise ToolError(f"Invalid arguments: {name} must be text that is not empty")
    return value
