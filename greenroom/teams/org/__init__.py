"""This team gives an organization specialists, custom agents, an assistant and group chat."""

from typing import TYPE_CHECKING, Any

from greenroom import needs_extra
from greenroom.teams.org.chat.models import (
    AgentFailure,
    Answer,
    AnsweredPause,
    AnswerSource,
    ArtifactInfo,
    ChatMessage,
    Conversation,
    ConversationChanges,
    FollowUp,
    NewConversation,
    NewMessage,
    OpenPause,
    Participant,
    ToolUse,
    Turn,
)
from greenroom.teams.org.models import AgentChanges, LockedFields, NewAgent, OrgAgent, Page
from greenroom.teams.org.monitoring.models import (
    Alert,
    Decision,
    Digest,
    OrgMemory,
    OrgSettings,
    Preference,
    Recommendation,
)
from greenroom.teams.org.specialists import BUILT_IN_SPECIALISTS, Specialist

if TYPE_CHECKING:
    from greenroom.teams.org.orchestrator import Orchestrator

__all__ = [
    "BUILT_IN_SPECIALISTS",
    "AgentChanges",
    "AgentFailure",
    "Alert",
    "Answer",
    "AnswerSource",
    "AnsweredPause",
    "ArtifactInfo",
    "ChatMessage",
    "Conversation",
    "ConversationChanges",
    "Decision",
    "Digest",
    "FollowUp",
    "LockedFields",
    "NewAgent",
    "NewConversation",
    "NewMessage",
    "OpenPause",
    "Orchestrator",
    "OrgAgent",
    "OrgMemory",
    "OrgSettings",
    "Page",
    "Participant",
    "Preference",
    "Recommendation",
    "Specialist",
    "ToolUse",
    "Turn",
]


def __getattr__(name: str) -> Any:
    if name != "Orchestrator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("store"):  # On use: SQLAlchemy is optional, and slow to import.
        from greenroom.teams.org.orchestrator import Orchestrator
    return Orchestrator
