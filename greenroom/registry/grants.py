"""This module chooses the tools that a definition gets. What cannot be enforced is withheld."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from greenroom.registry.definition import Definition
from greenroom.registry.rules import ToolRules
from greenroom.registry.tool_lists import Effect, Permission, tool_list, without_exceptions, words
from greenroom.registry.tool_names import TASK, matching, mentioned, our_names


@dataclass(frozen=True, slots=True)
class Grant:
    """A Grant is what `grant` chose for a definition: its tools, and whom it may delegate to."""

    tools: tuple[str, ...]
    """Real names, in the order in which they were available."""
    missing: tuple[str, ...] = ()
    """Entries, as written, that gave nothing: the tool is absent, or its scope is not enforced."""
    _delegates: tuple[str, ...] = ("*",)
    _barred: tuple[str, ...] = ()
    _rules: tuple[Permission, ...] = ()

    def may_delegate_to(self, name: str) -> bool:
        if TASK not in self.tools or _fits(name, self._barred) or not _fits(name, self._delegates):
            return False
        effects = [
            r.effect for r in self._rules if not r.is_scoped or _fits(name, tool_list(r.scope))
        ]
        return not effects or effects[-1] == "allow"


def grant(
    definition: Definition,
    available: Collection[str],
    *,
    is_child: bool,
    enforced: Collection[str] | None = None,
) -> Grant:
    """Choose from `available`, which holds "task" when there is anyone to delegate to.

    A tool with an `ask` rule or a scope is withheld, unless the caller applies `own_rules` to
    each call. It says so by giving `enforced`, the tools on which it can enforce a scope.
    """
    # The more particular rule wins, wherever it was written.
    rules = sorted(definition.permissions, key=lambda rule: (rule.tool != "*", rule.is_scoped))
    task_rules = tuple(rule for rule in rules if _is_task(rule.tool) or rule.tool == "*")
    wanted, unwanted = without_exceptions(definition.tools or ())
    chosen, missing, delegates = _chosen(definition, wanted, available, enforced or ())
    if definition.tools is None and any(r.tool != "*" and r.effect == "allow" for r in task_rules):
        delegates.append("*")
    if is_child and not delegates:
        chosen.discard(TASK)

    barred: list[str] = []
    for name, scope in _parts([*definition.disallowed_tools, *unwanted]):
        if scope and _is_task(name):
            barred += tool_list(scope)
        else:
            for each in (name, *mentioned(name)):
                denied = set(matching(each, available, denying=True))
                chosen -= denied.difference(enforced or ()) if _is_scope(scope) else denied
    if rules:
        chosen = {n for n in chosen if n == TASK or _is_permitted(n, definition, enforced)}
        general = [rule.effect for rule in task_rules if not rule.is_scoped]
        particular = [rule.effect for rule in task_rules if rule.is_scoped]
        if general and "allow" not in (general[-1], *particular):
            chosen.discard(TASK)

    tools = tuple(name for name in available if name in chosen)
    return Grant(tools, tuple(missing), tuple(delegates or ["*"]), tuple(barred), task_rules)


def own_rules(definition: Definition, tool: str, available: Collection[str]) -> list[ToolRules]:
    """Return what a definition says about the calls of one tool."""
    source = f"the agent {definition.name!r}"
    wanted, unwanted = without_exceptions(definition.tools or ())
    parts = [part for entry in wanted for part in _granting_parts(entry)]
    scopes = [scope for name, scope in parts if tool in matching(name, available)]
    barred = [
        rule
        for name, scope in _parts([*definition.disallowed_tools, *unwanted])
        for rule in _permissions(name, "deny", scope)
    ]
    rules = [ToolRules.of(tool, each, source) for each in (definition.permissions, barred)]
    if scopes and all(map(_is_scope, scopes)) and tool not in definition.implied_tools:
        allowed = (rule for scope in scopes for rule in _permissions(tool, "allow", scope))
        rules.append(ToolRules(source, "deny", tuple(allowed)))
    return rules


def _permissions(tool: str, effect: Effect, scope: str | None) -> list[Permission]:
    """Brackets may hold several scopes, as in `Bash(git add:*, git commit:*)`."""
    scopes = re.split(r",(?![^{]*\})", scope or "*")
    return [Permission(tool, effect, each.strip()) for each in scopes if each.strip()]


def _is_scope(scope: str | None) -> bool:
    return bool(scope) and Permission("", "deny", scope or "").is_scoped


def _is_permitted(tool: str, definition: Definition, enforced: Collection[str] | None) -> bool:
    rules = ToolRules.of(tool, definition.permissions, definition.name)
    if enforced is None:
        return rules.worst == "allow"
    return (rules.best if tool in enforced else rules.worst) != "deny"


def _chosen(
    definition: Definition,
    wanted: Iterable[str],
    available: Collection[str],
    enforced: Collection[str],
) -> tuple[set[str], list[str], list[str]]:
    """The tools asked for, the entries that gave none, and the agents named as delegates."""
    if definition.tools is None:
        return set(available), [], []
    chosen = {name for name in definition.implied_tools if name in available}
    missing: list[str] = []
    delegates: list[str] = []
    for entry in wanted:
        found: list[str] = []
        for name, scope in _granting_parts(entry):
            if _is_task(name):
                named = ("*",) if scope is None else tool_list(scope)
                delegates += named
                found += [TASK] if named and TASK in available else []
            elif scope in (None, "*"):
                found += matching(name, available)
            elif scope:
                found += (tool for tool in matching(name, available) if tool in enforced)
        chosen.update(found)
        if not found and entry not in missing and entry != "*":
            missing.append(entry)
    return chosen, missing, delegates


def _granting_parts(entry: str) -> list[tuple[str, str | None]]:
    if entry.lower() in ("all", "all tools", "everything", "inherit"):
        return [("*", None)]
    parts = list(_parts([entry]))
    # `Read Grep` is a list, but `no Bash` is prose, and must grant nothing.
    if len(parts) > 1 and not all(name[:1].isupper() and our_names(name) for name, _ in parts):
        return []
    return parts


def _parts(entries: Iterable[str]) -> Iterator[tuple[str, str | None]]:
    """Each tool's name, and what is in the brackets after it."""
    for entry in entries:
        for word in words(entry):
            name, bracket, scope = word.partition("(")
            yield name.strip(), scope.removesuffix(")").strip() if bracket else None


def _is_task(name: str) -> bool:
    return TASK in our_names(name)


def _fits(name: str, patterns: Iterable[str]) -> bool:
    name = name.casefold()
    return any(name == p.casefold() or fnmatchcase(name, p.casefold()) for p in patterns)
