"""A `Host` is a runtime that is built from the command line's options."""

import mimetypes
import re
import secrets
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from greenroom import (
    BlockingRuntime,
    Budget,
    File,
    InvalidInput,
    NotFound,
    Run,
    RunInfo,
    Runtime,
    Scope,
    Workspace,
    check_name,
)
from greenroom.cli.endpoint import require_endpoint, served_model, settings_of
from greenroom.cli.logs import configure_logging
from greenroom.cli.options import HostOptions, RequestOptions
from greenroom.cli.paths import artifact_folder_of
from greenroom.cli.terminal import note
from greenroom.memory import Memory
from greenroom.models import VIEWABLE_TYPES
from greenroom.teams.bi import ArtifactStore, BiTeam, Database

DEFAULT_TENANT = Scope().tenant

_RULE = re.compile(r"([^\s,(]+)(\(.*?\)(?=[\s,]|$)|\(.*)?")
_TEAM_AGENTS = ("bi-lead", "sql-analyst", "excel-analyst")
_TEAM_NEEDS = ("tool:artifact_reader", "tool:draw_chart", "tool:export")


class Host:
    """A host runs a runtime in a thread, which leaves the main one for the terminal and Ctrl-C."""

    def __init__(self, options: HostOptions, stack: ExitStack) -> None:
        self.options = options
        tools = tool_options(options)
        self._workspace = tools["workspace"]
        self._attached: list[str] = []
        self._shown: list[File] = []
        self._has_team = False
        self._has_files_to_keep = False
        self.artifacts = ArtifactStore(self._artifact_folder(stack))
        # Before the model, so that a mistyped path is not found only after a long download.
        self._team = bi_team_of(options, self.artifacts)
        self.blocking = BlockingRuntime(
            **stack.enter_context(served_model(options)),
            agents=options.agents,
            **tools,
            store=options.store,
            resume=False,
        )
        Memory(self.runtime).install(memory_subject)
        if options.agents is None:
            for problem in self.runtime.registry.discover().errors:
                note(f"not loaded: {problem}")
        if options.db or options.knowledge:
            self._install_team()
        stack.callback(self.blocking.close)
        self.blocking.open()

    @property
    def runtime(self) -> Runtime:
        return self.blocking.runtime

    def prepare(self, agent: str, request: RequestOptions, *, in_session: bool = False) -> Scope:
        """Check the agent's name and copy the attachments in, which takes a session."""
        paths = request.attach or ()
        tables = [path for path in paths if mimetypes.guess_type(path)[0] not in VIEWABLE_TYPES]
        self._shown = [File.from_path(path) for path in paths if path not in tables]
        if tables or agent in _TEAM_AGENTS or agent not in self.runtime.registry:
            self._install_team()
        if agent == "sql-analyst" and agent not in self.runtime.registry:
            raise InvalidInput("sql-analyst needs a database: pass --db URL")
        self.runtime.registry.get(agent)
        if request.subject is not None:
            check_name("--subject", request.subject)
        session = request.session
        if session is None and (in_session or tables):
            session = f"cli-{secrets.token_hex(6)}"
        scope = Scope(DEFAULT_TENANT if request.tenant is None else request.tenant, session)
        self._attached = [self.artifacts.attach(scope, path).name for path in tables]
        return scope

    def start(self, agent: str, prompt: str, scope: Scope, request: RequestOptions) -> Run[Any]:
        if self._attached:
            prompt += f"\n\nAttached files: {', '.join(self._attached)}"
        starting = self.runtime.start(
            agent,
            [prompt, *self._shown] if self._shown else prompt,
            settings=settings_of(self.options),
            tenant=scope.tenant,
            session=scope.session,
            metadata={} if request.subject is None else {"subject": request.subject},
            budget=budget_of(request),
            workspace=self._workspace,
        )
        return self.blocking.wait(starting)

    def forget_attachments(self) -> None:
        """The session's history names them by now."""
        self._attached, self._shown = [], []

    def prepare_to_resume(self, run: Run[Any]) -> RunInfo:
        """Get ready to continue a run that another process began."""
        info = self.blocking.wait(run.info())
        if any(need in _TEAM_NEEDS for need in info.requires):
            self._install_team()
        return info

    def files_of(self, run: Run[Any]) -> Sequence[Path]:
        """The charts and exports that a run made. They stay when this process ends."""
        if not self._has_team:
            return []
        made = self.artifacts.of_run(self.blocking.wait(run.info()).scope)
        files = [each.path for each in made if each.kind in ("chart", "export")]
        self._has_files_to_keep |= bool(files)
        return files

    def _install_team(self) -> None:
        """Only when it is wanted, or its agents would be offered to everybody's `task`."""
        if not self._has_team:
            self._has_team = True
            self._team.install(self.runtime)

    def _artifact_folder(self, stack: ExitStack) -> Path:
        if self.options.artifacts is not None:
            return self.options.artifacts
        if self.options.store is not None:
            return artifact_folder_of(self.options.store)
        folder = Path(tempfile.mkdtemp(prefix="greenroom-"))
        stack.callback(self._remove_if_unused, folder)
        return folder

    def _remove_if_unused(self, folder: Path) -> None:
        if not self._has_files_to_keep:
            shutil.rmtree(folder, ignore_errors=True)


def budget_of(request: RequestOptions) -> Budget:
    return Budget(
        tokens=request.max_tokens,
        requests=request.max_requests,
        cost=request.max_cost,
        seconds=request.max_seconds,
        depth=request.max_depth,
        agents=request.max_agents,
    )


@contextmanager
def hosting(options: HostOptions, *, needs_model: bool = True) -> Iterator[Host]:
    """Leaving hands unfinished runs back to the store, and so does SIGTERM."""
    configure_logging(verbose=options.verbose)
    if needs_model:
        require_endpoint(options)
    with ExitStack() as stack:
        stack.callback(
            signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _exit_on_signal)
        )
        yield Host(options, stack)


def _exit_on_signal(number: int, _frame: object) -> None:
    raise SystemExit(128 + number)


def memory_subject(scope: Scope) -> str | None:
    """A run's notes are those of its `--subject`, or of the user who started it over the API."""
    user = scope.metadata.get("api_user")
    return scope.metadata.get("subject") if user is None else f"user:{user}"


def tool_options(options: HostOptions) -> dict[str, Any]:
    """Return the options of a runtime that say which tools its agents have."""
    aliases = [entry.partition("=") for entry in options.tool_alias or ()]
    if not all(map(all, aliases)):
        raise InvalidInput("--tool-alias takes NAME=TOOL, as in WebSearch=mcp__search__find")
    tools = []
    if options.fetch:
        from greenroom.tools.fetch import web_fetch

        tools.append(web_fetch(" ".join(options.fetch).replace(",", " ").split()))
    return {
        "workspace": _workspace_of(options),
        "mcp": options.mcp,
        "skills": options.skills,
        "tools": tools,
        "tool_aliases": {name: tool for name, _, tool in aliases},
    }


def _workspace_of(options: HostOptions) -> Workspace | None:
    if options.workspace is not None:
        return Workspace(
            options.workspace,
            allow=_rules(options.allow),
            deny=_rules(options.disallow),
            trusted=options.trust,
            instructions=options.instructions,
        )
    for flag in ("allow", "disallow", "trust", "instructions"):
        if getattr(options, flag):
            raise InvalidInput(
                f"--{flag} is for the tools of a workspace: pass --workspace DIR too"
            )
    return None


def _rules(given: list[str] | None) -> list[str]:
    """Split `write,Bash(git log:*)` into rules. A tool's name may be in any case."""
    found = (each for text in given or () for each in _RULE.findall(text))
    return [name.capitalize() + scope for name, scope in found]


def bi_team_of(options: HostOptions, artifacts: ArtifactStore) -> BiTeam:
    return BiTeam(
        database=None if options.db is None else Database(_database_url(options.db)),
        artifacts=artifacts,
        knowledge=options.knowledge,
        delegates=["*"] if options.agents else [],
    )


def _database_url(given: str) -> str:
    if "://" in given:
        return given
    if not (file := Path(given).expanduser()).is_file():
        # The text is not repeated: it may be a connection string that holds a password.
        raise NotFound("--db names no file, and is not a URL such as postgresql://user@host/sales")
    return f"{'duckdb' if file.suffix in ('.duckdb', '.ddb') else 'sqlite'}:///{file}"
