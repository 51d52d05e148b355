"""These functions choose who answers a message: by mention, expertise and personality."""

import re
from collections.abc import Sequence

from greenroom.teams.org.data.cells import fold
from greenroom.teams.org.models import OrgAgent

EVERYONE = ("all", "everyone")

# Chinese, Japanese and Korean letters are left out, since no space need follow their words.
_LETTER = r"[^\W\u2e80-\ud7ff]"
_JOINS_IN_AT = 70


def folded(text: str) -> str:
    """Without the differences of case, spacing and Unicode form that a reader would not see."""
    return fold(text).replace("\u2019", "'")


def mentioned(
    text: str, everyone: Sequence[OrgAgent], present: Sequence[OrgAgent], *, by_name: bool = False
) -> list[OrgAgent]:
    """In order of mention. The longest name wins, even when its owner is not present."""
    exact = {folded(agent.name): [agent] if agent in present else [] for agent in everyone}
    named = {loose: exact[name] for name in exact for loose in _spellings(name)} | exact
    named.update(dict.fromkeys(EVERYONE, [] if by_name else by_eagerness(text, present)))
    names = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    found = re.findall(rf"(?<!{_LETTER})@({names})(?!{_LETTER})", folded(text))
    return list({agent.id: agent for name in found for agent in named[name]}.values())


def experts(text: str, agents: Sequence[OrgAgent]) -> list[OrgAgent]:
    """Those whose areas of expertise the text names, best first."""
    text = folded(text)
    scored = [(_areas_named(text, agent), agent) for agent in agents]
    return [agent for score, agent in sorted(scored, key=lambda pair: -pair[0]) if score]


def by_eagerness(text: str, agents: Sequence[OrgAgent]) -> list[OrgAgent]:
    text = folded(text)
    return sorted(agents, key=lambda agent: -_eagerness(text, agent))


def volunteers(text: str, agents: Sequence[OrgAgent]) -> list[OrgAgent]:
    """Who speaks when nobody is mentioned: the most eager, and all who are eager enough."""
    ranked, text = by_eagerness(text, agents), folded(text)
    return ranked[:1] + [agent for agent in ranked[1:] if _eagerness(text, agent) >= _JOINS_IN_AT]


def _spellings(name: str) -> list[str]:
    """As people type a name after an @, such as `devils-advocate`."""
    bare = name.replace("'", "") or name
    return [form.replace(" ", gap) for form in (name, bare) for gap in (" ", "-", "_", "")]


def _eagerness(text: str, agent: OrgAgent) -> int:
    return (
        agent.assertiveness
        + 40 * min(_areas_named(text, agent), 2)
        + 5 * (agent.seniority_level - 3)
        + 20 * (agent.reaction_tendency in ("Critical", "DevilsAdvocate"))
        + 10 * agent.asks_questions
    )


def _areas_named(text: str, agent: OrgAgent) -> int:
    areas = {folded(area) for area in re.split(r"[,;\n]", agent.expertise_areas or "")}
    return sum(_names(text, area) for area in areas if area)


def _names(text: str, area: str) -> bool:
    """Whether the text has the area as whole words, in the singular or the plural."""
    stem = re.sub(r"(?<=...)(ies|es|[sy])$", "", area)
    ending = "(?:e?s)?" if stem == area else "(?:[ey]|ies|e?s|ses)?"
    pattern = rf"(?<!{_LETTER}){re.escape(stem)}{ending}(?!{_LETTER})"
    return stem in text and re.search(pattern, text) is not None
