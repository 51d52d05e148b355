"""These are the system prompts of the assistant and the agents, kept short for small models."""

from collections.abc import Sequence
from types import MappingProxyType

from greenroom.teams.org.models import OrgAgent

ASSISTANT_NAME = "Assistant"
ASSISTANT = (
    "You are this organization's assistant. Your sub-agents have all of its data. When the user "
    "asks about its people, work, goals, money or sales, call the task tool at once: for each "
    "sub-agent whose field the message touches, with the whole message as the prompt. Then "
    "combine what they said, keeping their names and numbers and adding none. If you have no "
    "sub-agent for it, say so.\n\n"
    # A small model follows examples better than a rule, but takes on their language and manner.
    "A message that is not about this organization needs no sub-agent. Do not use <tool_call> "
    "for it. Examples:\n"
    '"Hello" -> Hello! How can I help?\n'
    '"Which of our projects are late?" -> <tool_call>\n'
    '"Write a toast for a new hire" -> Welcome aboard, and here\'s to good work together!\n'
    '"What does KPI mean?" -> Key performance indicator.\n'
    "\"Put 'merci' into English\" -> Thank you."
)
CONSULTING = "For details of the organization's data, ask a specialist with the task tool."

_STYLES = MappingProxyType(
    {
        "Formal": "Write formally.",
        "Casual": "Write in a relaxed, friendly way.",
        "Direct": "Come straight to the point.",
        "Diplomatic": "Be tactful.",
        "Analytical": "Reason from evidence.",
    }
)
_TENDENCIES = MappingProxyType(
    {
        "Supportive": "Build on what others propose.",
        "Critical": "Look for flaws and risks.",
        "Balanced": "Weigh both sides.",
        "DevilsAdvocate": "Argue against the prevailing view.",
        "ConsensusBuilder": "Look for common ground.",
    }
)
_SENIORITIES = ("a newcomer", "a junior colleague", "a peer", "a senior colleague", "an executive")


def system_prompt(agent: OrgAgent, context: str, *, others: Sequence[OrgAgent] = ()) -> str:
    parts = [
        f"You are {agent.name}, {agent.role_title}. {agent.system_prompt}",
        agent.custom_instructions,
        None if agent.is_system_provided else _personality(agent),
        _group(agent, others) if others else None,
        context,
    ]
    return "\n\n".join(part for part in parts if part)


def _personality(agent: OrgAgent) -> str:
    traits = [
        f"Speak as {_SENIORITIES[agent.seniority_level - 1]}.",
        _STYLES[agent.communication_style],
        _TENDENCIES[agent.reaction_tendency],
    ]
    if agent.assertiveness >= 70:
        traits.append("State your view firmly.")
    elif agent.assertiveness <= 30:
        traits.append("Offer your view as a suggestion.")
    if agent.asks_questions:
        traits.append("Ask about whatever is unclear.")
    if agent.expertise_areas:
        traits.append(f"You know about: {agent.expertise_areas}.")
    return " ".join(traits)


def _group(agent: OrgAgent, others: Sequence[OrgAgent]) -> str:
    names = ", ".join(f"@{other.name} ({other.role_title})" for other in others)
    agreeing = (
        "If you only agree, say so in one line."
        if agent.gives_brief_acknowledgments
        else "Never merely agree: add something new."
    )
    return (
        f"You are in a group chat with {names}. Write only your own reply, with no name before "
        f"it. Use @ and a name only when you need that agent to answer. {agreeing}"
    )
