"""This module turns the markdown of a Claude Code, OpenCode or Copilot agent into a definition."""

import fnmatch
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from greenroom.base.errors import InvalidInput, explain
from greenroom.registry import front_matter
from greenroom.registry.definition import Definition
from greenroom.registry.document import ParseError, split
from greenroom.registry.hooks import TOOL_EVENT_KEY, read_hooks
from greenroom.registry.keys import known_key
from greenroom.registry.tool_lists import Permission, permission_rules, tool_list
from greenroom.registry.tool_names import WORKSPACE_TOOLS

MAX_FILE_BYTES = 1024 * 1024

_NEVER_AN_AGENT = re.compile(
    r"((?i:readme([._-][a-z]{2}([_-][a-z]{2,4})?)?)|README[A-Z._-]*|SKILL)\.(?i:md)"
)
_SUFFIX = re.compile(r"(\.agent|\.chatmode)?\.(md|markdown)$", re.IGNORECASE)
_BLOCK_KEYS = ("schema", "channels", "signals", "agent_module", "budget", "settings", "handoffs")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_YES = ("true", "yes", "on", "allow", "1")
_READ_ONLY = (("permission_mode", "plan"), *(("read_only", word) for word in _YES))
_NO = ("false", "no", "off", "deny", "0")


class NotAnAgent(InvalidInput):
    """The file is sound, and defines no agent."""


class Disabled(NotAnAgent):
    """The file's agent is switched off."""


@dataclass(frozen=True, slots=True)
class ParsedFile:
    """A ParsedFile is the definition in an agent file, and the warnings about the file."""

    definition: Definition
    warnings: tuple[tuple[int, str], ...] = ()
    """Each with its line."""


def read_file(path: Path, *, trusted: bool = False) -> ParsedFile:
    """Raises `NotAnAgent` or `ParseError`."""
    if _NEVER_AN_AGENT.fullmatch(path.name):
        raise NotAnAgent(f"{path.name} is not an agent")
    return read_text(text_of(path), path, trusted=trusted)


def text_of(path: Path) -> str:
    """Read a file of UTF-8 text within the limit on size, or raise `ParseError`."""
    try:
        if not path.is_file():
            raise ParseError("it is not a regular file, or is a link to nothing")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise ParseError(f"it has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ParseError("it is not UTF-8 text; save it as UTF-8", line) from None
    except OSError as error:
        raise ParseError(f"it cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise ParseError("it is not UTF-8 text; save it as UTF-8")
    return text


def read_text(text: str, path: Path, *, trusted: bool = False) -> ParsedFile:
    document = split(text)
    if document is None:
        raise NotAnAgent("it does not begin with front matter between `---` lines")
    values, lines = front_matter.parse(document.front_matter, document.first_line)
    if not any(map(known_key, values)):
        raise NotAnAgent("its front matter has no name, description, tools or model")

    builder = _DefinitionBuilder(path, document.body, trusted)
    for key, value in values.items():
        builder.take(key, value, lines.get(key, document.first_line))
    definition = builder.finish()
    # Taken for part of a description, or of broken YAML, a hook would restrict nothing.
    if not isinstance(values.get("hooks"), Mapping) and TOOL_EVENT_KEY.search(
        document.front_matter
    ):
        line = lines.get("hooks", document.first_line)
        raise ParseError("the hooks are not valid YAML under a `hooks:` key of their own", line)
    return ParsedFile(definition, tuple(builder.warnings))


class _DefinitionBuilder:
    """This gathers a definition's fields, and remembers the line that each came from."""

    def __init__(self, path: Path, body: str, trusted: bool) -> None:
        self.warnings: list[tuple[int, str]] = []
        self._trusted = trusted
        self._fields: dict[str, Any] = {
            "name": unicodedata.normalize("NFC", _SUFFIX.sub("", path.name)),
            "path": str(path),
            "prompt": body,
        }
        self._lines: dict[str, int] = {}
        self._extra: dict[str, Any] = {}
        self._denied: list[str] = []
        self._rules: list[Any] = []
        self._allowed: tuple[str, ...] | None = None
        self._settings: dict[str, Any] = {}

    def take(self, key: str, value: Any, line: int) -> None:
        meaning = known_key(key)
        self._lines[meaning or key] = line
        try:
            if meaning == "block":
                self._take_block(value, line)
            elif key == "hooks":
                self._take_hooks(value, line)
            elif key == "skills" and _is_names(value):
                self._fields[key] = value
            elif not (self._take_setting(meaning, value) or self._take_limit(meaning, value)):
                self._extra[key] = _without_keys(value) if "mcp" in key.lower() else value
                if key != "prompt" or self._fields["prompt"]:
                    self.warnings.append((line, f"`{key}` has no effect"))
        except NotAnAgent:
            raise
        except InvalidInput as error:
            raise ParseError(f"{key}: {error}", line) from None

    def finish(self) -> Definition:
        fields = self._fields
        if self._allowed is not None and "tools" not in fields:
            self._rules += permission_rules({"*": "deny", "allow": self._allowed})
        elif self._allowed is not None:
            self._extra["allowed-tools"] = list(self._allowed)
            message = "`allowed-tools` has no effect beside `tools`"
            self.warnings.append((self._lines["allowed_tools"], message))
        settings = {name: value for name, value in self._settings.items() if value is not None}
        if settings and isinstance(fields.setdefault("settings", {}), dict):
            fields["settings"] = settings | fields["settings"]
        if not fields["prompt"] and isinstance(self._extra.get("prompt"), str):
            fields["prompt"] = self._extra.pop("prompt")
        try:
            return Definition(
                **fields, disallowed_tools=self._denied, permissions=self._rules, extra=self._extra
            )
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
            cause = explain(error).replace("Value error, ", "")
            raise ParseError(cause, self._lines.get(field, self._lines.get("top_p", 1))) from None

    def _take_setting(self, meaning: str | None, value: Any) -> bool:
        if meaning == "disabled" and str(value).lower() in _YES:
            raise Disabled("it is disabled")
        if meaning == "top_p":
            self._settings[meaning] = value
        elif meaning == "reasoning_effort" and str(value).strip().lower() in _EFFORTS:
            # Any other value, such as "2 days", is the author's own note.
            self._settings[meaning] = value and str(value).strip().lower()
        elif meaning == "description" and isinstance(value, list | dict):
            self._fields[meaning] = _flattened(value)
        elif meaning == "max_turns" and isinstance(value, list | dict):
            return False  # `steps` may also be an outline of the work.
        elif meaning == "model" and isinstance(value, dict):
            raise InvalidInput("expected a name such as sonnet, or a list of names")
        elif meaning in ("name", "description", "model", "max_turns", "temperature"):
            if value not in (None, ""):
                self._fields[meaning] = value.strip() if isinstance(value, str) else value
        else:
            return False
        return True

    def _take_limit(self, meaning: str | None, value: Any) -> bool:
        if meaning == "tools" and isinstance(value, Mapping):
            self._take_switches(value)
        elif meaning == "tools":
            self._fields["tools"] = _names(value)
        elif meaning == "disallowed_tools":
            self._denied += _names(value)
        elif meaning == "allowed_tools":
            self._allowed = _names(value)
        elif meaning == "permissions":
            self._rules += permission_rules({} if value is None else value)
        elif meaning == "agents" and isinstance(value, str | list):
            self._rules.append(Permission("task", "deny"))
            self._rules += [Permission("task", "allow", name) for name in _names(value)]
        elif (meaning, str(value).lower()) in _READ_ONLY:
            self._denied += ["Write", "Edit", "Bash"]
        else:
            return False
        return True

    def _take_switches(self, switches: Mapping[str, Any]) -> None:
        on = [name for name, value in switches.items() if str(value).lower() in _YES]
        off = [name for name, value in switches.items() if str(value).lower() not in _YES]
        # `"*": false` is the default that the true keys override, and `edit` leaves `write` be.
        if not any("*" in name for name in on):
            off = [name for name in off if "*" not in name or not fnmatch.filter(on, name)]
        off = [name for name in off if name != "*" or not on]
        self._denied += ["Edit" if name == "edit" and "write" in on else name for name in off]
        self._fields["tools"] = on
        if switches and all(str(value).lower() in _NO for value in switches.values()):
            self._fields["implied_tools"] = WORKSPACE_TOOLS

    def _take_hooks(self, written: Any, line: int) -> None:
        if isinstance(written, Mapping) or "tooluse" in str(written).lower():
            self._fields["hooks"], others = read_hooks(written, trusted=self._trusted)
            if others:
                self._extra["hooks"] = {event: written[event] for event in others}
            self.warnings += [(line, f"`hooks.{event}` has no effect") for event in others]
        else:
            self._extra["hooks"] = written
            self.warnings.append((line, "`hooks` has no effect"))

    def _take_block(self, block: Any, line: int) -> None:
        if not isinstance(block, Mapping | None):
            raise InvalidInput(f"expected a map with any of {', '.join(_BLOCK_KEYS)}")
        for key, value in (block or {}).items():
            if key not in _BLOCK_KEYS:
                self.warnings.append((line, f"`{key}` is not one of {', '.join(_BLOCK_KEYS)}"))
                self._extra.setdefault("greenroom", {})[key] = value
            elif key in ("agent_module", "settings") and not self._trusted:
                # `settings` can put anything in a request, the model's id included.
                self.warnings.append((line, f"`{key}` is ignored: this source is not trusted"))
                self._extra.setdefault("greenroom", {})[key] = "…"
            elif value is not None:
                self._fields[key], self._lines[key] = value, line


def _is_names(value: Any) -> bool:
    return all(isinstance(each, str) for each in (value if isinstance(value, list) else [value]))


def _names(value: Any) -> tuple[str, ...]:
    if value is None or isinstance(value, bool):
        return ("*",) if value else ()
    if isinstance(value, list):
        return tool_list([_listed_tool(entry) for entry in value if entry is not None])
    return tool_list(value)


def _listed_tool(entry: Any) -> str:
    """What follows `- Read:` is about that tool, and must not be taken for more names."""
    if not isinstance(entry, dict) or not entry or "(" in next(iter(entry)):
        return _flattened(entry)
    if isinstance(entry.get("name"), str) and entry.keys() <= {"name", "description", "type"}:
        return str(entry["name"])
    name, remark = next(iter(entry.items()))
    word = str(remark).lower()
    if word in _YES + _NO:
        return f"{'!' * (word in _NO)}{name}"
    return f"{name}({re.sub(r'[()]', '', _flattened(remark))})"


def _flattened(value: Any) -> str:
    """The text that YAML took for a structure, as it does `- Bash(git: status)`."""
    if isinstance(value, dict):
        return " ".join(f"{key}: {_flattened(each)}" for key, each in value.items())
    return ", ".join(map(_flattened, value)) if isinstance(value, list) else str(value)


def _without_keys(value: Any) -> Any:
    """A definition is recorded with each run, and an inline MCP server's settings hold keys."""
    if isinstance(value, list):
        return [_without_keys(each) for each in value]
    if isinstance(value, dict):
        secret = ("env", "headers", "args", "url")
        return {key: "…" if key in secret else _without_keys(each) for key, each in value.items()}
    return value
