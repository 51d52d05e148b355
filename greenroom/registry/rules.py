"""This module turns written permissions into the rules that decide each call of one tool."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from greenroom.registry.tool_lists import EFFECTS, Effect, Permission
from greenroom.registry.tool_names import matching


@dataclass(frozen=True, slots=True)
class ToolRules:
    """ToolRules is what one source, such as a settings file, says about the calls of one tool.

    A call must pass the rules of every source, so a source can narrow and never widen.
    """

    source: str
    default: Effect = "allow"
    """What becomes of a call that no scoped rule matches."""
    scoped: tuple[Permission, ...] = ()

    @classmethod
    def of(cls, tool: str, permissions: Iterable[Permission], source: str) -> "ToolRules":
        """Pick out the rules about `tool`. A rule that names it wins over one for `*`."""
        rules = [rule for rule in permissions if _names(rule.tool, tool)]
        rules.sort(key=lambda rule: rule.tool != "*")
        general = [rule.effect for rule in rules if not rule.is_scoped]
        scoped = (r for r in rules if r.is_scoped and (r.tool, r.effect) != ("*", "allow"))
        return cls(source, general[-1] if general else "allow", tuple(scoped))

    @property
    def worst(self) -> Effect:
        """What becomes of a call that cannot be compared with the scopes."""
        return strictest([self.default, *(rule.effect for rule in self.scoped)])

    @property
    def best(self) -> Effect:
        return min([self.default, *(rule.effect for rule in self.scoped)], key=EFFECTS.index)

    def deciding(self, matches: Callable[[Permission], bool]) -> Permission | None:
        """Find the rule that decides a call, or `None` if the default does.

        OpenCode has let the longest pattern win, and later the last. The stricter of the two does.
        """
        if not (found := [rule for rule in self.scoped if matches(rule)]):
            return None
        longest = max(reversed(found), key=lambda rule: len(rule.scope))
        return max(found[-1], longest, key=lambda rule: EFFECTS.index(rule.effect))


@lru_cache(maxsize=16_384)
def _names(written: str, tool: str) -> bool:
    return bool(matching(written, [tool], denying=True))


def strictest(effects: Iterable[Effect]) -> Effect:
    return max(effects, key=EFFECTS.index, default="allow")
