"""This module holds a conversation's state, and how a turn changes it. It does no I/O."""

import math
import textwrap
import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from pydantic import BaseModel, Field

from greenroom import Conflict
from greenroom.models import VIEWABLE_TYPES
from greenroom.teams.org.chat.models import (
    ArtifactInfo,
    ChatMessage,
    Conversation,
    ConversationChanges,
    NewMessage,
    Participant,
    Report,
    TurnStatus,
)
from greenroom.teams.org.chat.speakers import mentioned, volunteers
from greenroom.teams.org.memory import REMEMBERED_MESSAGES
from greenroom.teams.org.models import OrgAgent
from greenroom.teams.org.prompts import ASSISTANT_NAME


class ChatKey(NamedTuple):
    """The key of a conversation is its organization and its id."""

    organization: str
    conversation: str


class ChatState(BaseModel):
    """The stored state of a conversation is its settings and the turn that is under way."""

    organization: str
    id: str
    title: str | None
    participant_ids: tuple[str, ...]
    max_agent_turns: int
    created_at: datetime
    updated_at: datetime
    message_count: int = 0
    revision: int = 0
    owner: str | None = None

    reply: ChatMessage | None = None
    """The reply that is open. A turn lasts for as long as there is one."""
    queue: list[str] = []
    """The ids of the agents that are to speak after it."""
    replies: int = 0
    is_stopping: bool = False
    retried: ChatMessage | None = None
    """The open reply as it was when it failed, if it is being tried again."""

    unsaved: list[ChatMessage] = Field(default=[], exclude=True)

    @property
    def status(self) -> TurnStatus:
        if self.reply is None:
            return "idle"
        return "waiting" if self.reply.status == "waiting" and not self.is_stopping else "working"

    @property
    def run_key(self) -> str:
        """The idempotency key of the open reply's run, which is new for each try."""
        assert self.reply is not None
        return self.reply.id + ("" if self.retried is None else f":{self.retried.revision}")

    def present(self, everyone: Sequence[OrgAgent]) -> list[OrgAgent]:
        """The participants that can speak."""
        return [agent for agent in self._participants(everyone) if agent.is_active]

    def view(self, everyone: Sequence[OrgAgent], memory: float) -> Conversation:
        return Conversation(
            id=self.id,
            organization_id=self.organization,
            title=self.title,
            participants=tuple(
                Participant(**{name: getattr(agent, name) for name in Participant.model_fields})
                for agent in self._participants(everyone)
            ),
            max_agent_turns=self.max_agent_turns,
            status=self.status,
            message_count=self.message_count,
            revision=self.revision,
            owner=self.owner,
            memory_seconds=None if memory == math.inf else memory,
            memory_messages=REMEMBERED_MESSAGES,
            created_at=self.created_at,
            updated_at=self.updated_at,
        )

    def edit(self, changes: ConversationChanges) -> None:
        for name, value in changes:
            if value is not None:
                setattr(self, name, value)

    def begin(
        self,
        turn_id: str,
        new: NewMessage,
        attachments: tuple[ArtifactInfo, ...],
        everyone: Sequence[OrgAgent] | None,
        reads_files: Callable[[OrgAgent], bool],
    ) -> None:
        """Add a person's message, and open the first reply: the assistant's, with no `everyone`."""
        if self.reply is not None:
            raise self._busy()
        called, speakers = ([], []) if everyone is None else self._speakers(new.message, everyone)
        self.title = self.title or textwrap.wrap(" ".join(new.message[:999].split()) or "…", 60)[0]
        notices = [*self._absences(new.message, everyone or ())]
        unable = ", ".join(a.name for a in speakers[: self.max_agent_turns] if not reads_files(a))
        if unable and any(file.media_type not in VIEWABLE_TYPES for file in attachments):
            notices.append(f"{unable} can read only images and PDFs. The assistant reads the rest.")
        self._add(
            id=turn_id,
            turn_id=turn_id,
            sender_type="user",
            sender_name=new.sender_name,
            message=new.message,
            mentions=tuple(agent.id for agent in called),
            artifacts=attachments,
            notices=notices,
        )
        self.replies, self.queue = 0, [agent.id for agent in speakers[1:]]
        self._open_reply(turn_id, speakers[0] if speakers else None)

    def record(self, seen: ChatMessage, report: Report, everyone: Sequence[OrgAgent]) -> None:
        """Update the open reply, unless somebody has since `seen`. So each is recorded once."""
        if self.reply is None or self.reply.revision != seen.revision:
            return
        others = [agent for agent in self.present(everyone) if agent.id != seen.agent_id]
        called = [agent.id for agent in mentioned(report.message, everyone, others)]
        reply = seen.model_copy(update={**dict(report), "mentions": tuple(called)})
        if reply.is_open:
            self.reply = self._revise(reply)
            return
        self.reply = self.retried = None
        if seen.agent_id is not None:
            self.queue = list(dict.fromkeys([*self.queue, *called]))
        able = {agent.id: agent for agent in self._audience(everyone)}
        self.queue = [agent_id for agent_id in self.queue if agent_id in able]
        is_stopped = self.is_stopping or report.status == "cancelled"
        if self.queue and self.replies >= self.max_agent_turns and not is_stopped:
            names = ", ".join(able[agent_id].name for agent_id in self.queue)
            limit = f"the limit of replies to one message is {self.max_agent_turns}"
            reply = reply.model_copy(
                update={"notices": (f"{names} did not get to speak: {limit}.",)}
            )
        self._revise(reply)
        if self.queue and self.replies < self.max_agent_turns and not is_stopped:
            self._open_reply(seen.turn_id, able[self.queue.pop(0)])
        else:
            self.queue, self.is_stopping = [], False

    def check_follow_up(self, new: NewMessage, everyone: Sequence[OrgAgent]) -> None:
        """Raise `Conflict` unless the agent that is writing can take this message."""
        assert self.reply is not None
        if self.status == "waiting":
            raise self._busy()
        wait = f"{self.reply.sender_name} is still replying; let it finish, or stop it,"
        if new.attachments:
            raise Conflict(f"{wait} before you send files")
        for agent in mentioned(new.message, everyone, everyone):
            if agent.id != self.reply.agent_id:
                raise Conflict(f"{wait} before you call on {agent.name}")

    def retry(self, failed: ChatMessage) -> None:
        """Open the last reply again, unless somebody just has."""
        if self.reply is not None and self.reply.id == failed.id:
            return
        if failed.revision != self.revision or failed.status != "failed":
            raise Conflict("only the last message can be retried, and only if it is a failed reply")
        again = {"status": "writing", "run_id": None, "error": None, "failures": (), "notices": ()}
        self.retried, self.reply = failed, self._revise(failed.model_copy(update=again))

    def continued(self, report: Report) -> Report:
        """A retry's report keeps the answers, follow-ups and files of the try before it."""
        if (failed := self.retried) is None:
            return report
        follow_ups = {each.id: each for each in (*failed.follow_ups, *report.follow_ups)}
        kept = {
            "answered": (*failed.answered, *report.answered),
            "follow_ups": tuple(follow_ups.values()),
            "artifacts": tuple(dict.fromkeys((*failed.artifacts, *report.artifacts))),
        }
        return report.model_copy(update=kept)

    def stop(self) -> None:
        self.is_stopping = self.reply is not None

    def share(self) -> None:
        self.owner = None

    def _busy(self) -> Conflict:
        doing = "waits for an answer" if self.status == "waiting" else "is still at work"
        return Conflict(f"the conversation's last turn {doing}; let it finish, or stop it")

    def _absences(self, text: str, everyone: Sequence[OrgAgent]) -> Iterator[str]:
        audience = self._audience(everyone)
        absent = [agent for agent in everyone if agent not in audience]
        for agent in mentioned(text, everyone, absent, by_name=True):
            why = "is not in this conversation" if agent.is_active else "is disabled"
            yield f"{agent.name} {why}, and will not answer."

    def _participants(self, everyone: Sequence[OrgAgent]) -> list[OrgAgent]:
        by_id = {agent.id: agent for agent in everyone}
        return [by_id[each] for each in dict.fromkeys(self.participant_ids) if each in by_id]

    def _audience(self, everyone: Sequence[OrgAgent]) -> list[OrgAgent]:
        """Those that a person can mention."""
        if self.participant_ids:
            return self.present(everyone)
        return [agent for agent in everyone if agent.is_active]

    def _speakers(
        self, text: str, everyone: Sequence[OrgAgent]
    ) -> tuple[list[OrgAgent], list[OrgAgent]]:
        present = self.present(everyone)
        if self.participant_ids and not present:
            raise Conflict("every participant of this conversation is disabled or deleted")
        called = mentioned(text, everyone, self._audience(everyone))
        return called, called or volunteers(text, present)

    def _open_reply(self, turn_id: str, agent: OrgAgent | None) -> None:
        self.replies += 1
        self.reply = self._add(
            id=str(uuid.uuid4()),
            turn_id=turn_id,
            status="writing",
            sender_type="agent" if agent else "assistant",
            sender_name=agent.name if agent else ASSISTANT_NAME,
            agent_id=agent and agent.id,
            agent_type=agent and agent.agent_type,
        )

    def _add(self, **fields: object) -> ChatMessage:
        self.message_count += 1
        place = {"conversation_id": self.id, "position": self.message_count, "revision": 0}
        return self._revise(ChatMessage.parse({**fields, **place, "created_at": self.updated_at}))

    def _revise(self, message: ChatMessage) -> ChatMessage:
        self.revision += 1
        self.unsaved.append(message.model_copy(update={"revision": self.revision}))
        return self.unsaved[-1]
