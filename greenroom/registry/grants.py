"""This module chooses the tools that a definition gets. What cannot be enforced is withheld."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from greenroom.registry.definition import Definition
from greenroom.registry.tool_lists import Permission, tool_list, without_exceptions, words
from greenroom.registry.tool_names import TASK, matching, mentioned, our_names


@dataclass(frozen=True, slots=True)
class Grant:
    """A Grant is what `grant` chose for a definition: its tools, and whom it may delegate to."""

    tools: tuple[str, ...]
    """Real names, in the order in which they were available."""
    missing: tuple[str, ...] = ()
    """Entries, as written, that gave nothing: the tool is absent, or the entry has a scope."""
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


def grant(definition: Definition, available: Collection[str], *, is_child: bool) -> Grant:
    """Choose from `available`, which holds "task" when there is anyone to delegate to."""
    # The more particular rule wins, wherever it was written.
    rules = sorted(definition.permissions, key=lambda rule: (rule.tool != "*", rule.is_scoped))
    task_rules = tuple(rule for rule in rules if _is_task(rule.tool) or rule.tool == "*")
    wanted, unwanted = without_exceptions(definition.tools or ())
    chosen, missing, delegates = _chosen(definition, wanted, available)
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
                chosen.difference_update(matching(each, available, denying=True))
    if rules:
        chosen -= _denied(rules, available) - {TASK}
        general = [rule.effect for rule in task_rules if not rule.is_scoped]
        particular = [rule.effect for rule in task_rules if rule.is_scoped]
        if general and "allow" not in (general[-1], *particular):
            chosen.discard(TASK)

    tools = tuple(name for name in available if name in chosen)
    return Grant(tools, tuple(missing), tuple(delegates or ["*"]), tuple(barred), task_rules)


def _chosen(
    definition: Definition, wanted: Iterable[str], available: Collection[str]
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


def _denied(rules: Iterable[Permission], available: Collection[str]) -> set[str]:
    denied: set[str] = set()
    for rule in rules:
        names = matching(rule.tool, available, denying=True)
        if rule.effect != "allow":
            denied.update(names)
        elif not rule.is_scoped:
            denied.difference_update(names)
    return denied


def _is_task(name: str) -> bool:
    return TASK in our_names(name)


def _fits(name: str, patterns: Iterable[str]) -> bool:
    name = name.casefold()
    return any(name == p.casefold() or fnmatchcase(name, p.casefold()) for p in patterns)
