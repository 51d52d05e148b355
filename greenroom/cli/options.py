"""The options that several commands share are declared here, in groups."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Log more, with tracebacks.")]
Tenant = Annotated[str, Option(metavar="NAME", help="Whose runs these are.")]
Organization = Annotated[str, Option("--org", metavar="ID", help="The organization's id.")]
_STORE = Option(metavar="URL", envvar="GREENROOM_STORE", help="A SQLite file or PostgreSQL URL.")
Store = Annotated[str | None, _STORE]
ServerStore = Annotated[str, _STORE]

DEFAULT_STORE = "greenroom.db"


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """These options choose the model."""

    model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            envvar="GREENROOM_MODEL",
            help="The endpoint's model, or local:OWNER/NAME or local:FILE.gguf to serve one here.",
        ),
    ] = None
    base_url: Annotated[
        str | None, Option(metavar="URL", help="The endpoint, in place of OPENAI_BASE_URL.")
    ] = None
    protocol: Annotated[
        Literal["auto", "chat", "responses", "anthropic", "gemini"] | None,
        Option(metavar="NAME", help="auto, chat, responses, anthropic or gemini."),
    ] = None
    effort: Annotated[
        str | None, Option(metavar="LEVEL", help="How much to reason: none, low, medium, high.")
    ] = None
    temperature: Annotated[float | None, Option(metavar="N", min=0, max=2, help="Of sampling.")] = (
        None
    )
    max_output_tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="The longest reply, with its reasoning.")
    ] = None
    context_window: Annotated[
        int | None, Option(metavar="N", min=500, help="Summarise to stay within this many tokens.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class HostOptions(ModelOptions):
    """These options give a process what it needs in order to work on runs."""

    agents: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Load these agents, and not the discovered ones. Repeatable."),
    ] = None
    db: Annotated[
        str | None, Option(metavar="URL", help="A SQLite, DuckDB or PostgreSQL database to query.")
    ] = None
    knowledge: Annotated[
        Path | None, Option(metavar="DIR", help="Notes for bi-lead to search.")
    ] = None
    artifacts: Annotated[
        Path | None,
        Option(metavar="DIR", envvar="GREENROOM_ARTIFACTS", help="Keep files and charts here."),
    ] = None
    workspace: Annotated[
        Path | None, Option(metavar="DIR", help="A folder that agents may read, and ask to change.")
    ] = None
    allow: Annotated[
        list[str] | None,
        Option(metavar="TOOLS", help="What runs unasked: Edit, 'Bash(git:*)'. Repeatable."),
    ] = None
    disallow: Annotated[
        list[str] | None, Option(metavar="TOOLS", help="What is refused: 'Read(.env)'. Repeatable.")
    ] = None
    trust: Annotated[bool, Option("--trust", help="Run the workspace's hooks.")] = False
    instructions: Annotated[
        bool, Option("--instructions", help="Give agents the workspace's CLAUDE.md or AGENTS.md.")
    ] = False
    skills: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A folder of skills. Repeatable.")
    ] = None
    fetch: Annotated[
        list[str] | None, Option(metavar="HOST", help="A host that WebFetch may read. Repeatable.")
    ] = None
    tool_alias: Annotated[
        list[str] | None,
        Option(metavar="NAME=TOOL", help="As in WebSearch=mcp__search__find. Repeatable."),
    ] = None
    mcp: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A .mcp.json of servers. Repeatable.")
    ] = None
    store: Store = None
    verbose: Verbose = False


@dataclass(frozen=True, kw_only=True)
class RequestOptions:
    """These options are recorded with a run when it starts."""

    attach: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A table, image or PDF. Repeatable.")
    ] = None
    session: Annotated[
        str | None, Option(metavar="NAME", help="Continue this session's history, in the store.")
    ] = None
    tenant: Annotated[
        str | None, Option(metavar="NAME", help="Whose run it is.  [default: default]")
    ] = None
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Whose notes agents remember and recall.")
    ] = None
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=0, help="A budget of tokens for the whole run.")
    ] = None
    max_requests: Annotated[int | None, Option(metavar="N", min=0, help="Of model requests.")] = (
        None
    )
    max_cost: Annotated[float | None, Option(metavar="N", min=0, help="Of dollars.")] = None
    max_seconds: Annotated[float | None, Option(metavar="N", min=0, help="Of working time.")] = None
    max_depth: Annotated[int | None, Option(metavar="N", min=0, help="Of nesting.")] = None
    max_agents: Annotated[int | None, Option(metavar="N", min=0, help="Of agents started.")] = None


@dataclass(frozen=True, kw_only=True)
class ServeOptions:
    """These options say where the server listens, and what it serves."""

    host: Annotated[
        str, Option(metavar="ADDRESS", help="Anything but loopback needs an API key first.")
    ] = "127.0.0.1"
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8000
    demo: Annotated[
        bool, Option("--demo", help="Add sample data and, with no endpoint, a local model.")
    ] = False
    a2a: Annotated[
        str | None, Option("--a2a", metavar="AGENT", help="Also serve this agent over A2A.")
    ] = None
    a2a_deduplicate: Annotated[
        bool, Option("--a2a-deduplicate", help="Give a retried A2A message its earlier task.")
    ] = False
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Do the runs on this Ray cluster, as HOST:PORT.")
    ] = None
    shards: Annotated[int, Option(metavar="N", min=1, help="Processes to start on Ray.")] = 1
    max_model_requests: Annotated[
        int | None,
        Option(metavar="N", min=1, help="In flight at once, over all shards.  [default: 72]"),
    ] = None
    pool_size: Annotated[int, Option(metavar="N", min=1, help="Workers in the pool.")] = 20
    pool_cooldown: Annotated[
        float, Option(metavar="SECONDS", min=0, help="A worker's rest after each job.")
    ] = 1.0
    requests_per_minute: Annotated[
        int | None, Option(metavar="N", min=1, help="For each user.  [default: 3000]")
    ] = None
    runs_per_minute: Annotated[
        int | None, Option(metavar="N", min=1, help="For each organization.  [default: 600]")
    ] = None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter, and give the command the dataclass."""
    shown: list[inspect.Parameter] = []
    groups: dict[str, Any] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation):
            groups[name] = group
            shown += inspect.signature(group).parameters.values()  # type: ignore[arg-type]
        else:
            shown.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    @wraps(command)
    def gathering(**given: Any) -> None:
        gathered = {
            name: group(**{field: given.pop(field) for field in group.__dataclass_fields__})
            for name, group in groups.items()
        }
        command(**given, **gathered)

    gathering.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in shown}
    return gathering
