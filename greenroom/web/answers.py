"""This module reads a person's answer to a question or an approval from a request."""

from typing import Any, Self

from pydantic import Field, StrictBool, model_validator

from greenroom import Approve, Deny
from greenroom.web.context import Context
from greenroom.web.schema import Body, Name, Text


class PauseAnswer(Body):
    """This is a person's answer to a question, or their verdict on a tool call."""

    pause_id: Name
    text: Text | None = Field(None, description="The answer, or the reason for a refusal.")
    approve: StrictBool | None = Field(None, description="False also declines a question.")
    arguments: dict[str, Any] | None = Field(None, description="Approve the call with these.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        if self.approve is None and self.text is None:
            raise ValueError("give text, or approve")
        if self.approve and self.text is not None:
            raise ValueError("an approval takes no text")
        if self.arguments is not None and not self.approve:
            raise ValueError("arguments go with approve: true")
        return self

    def given_by(self, ctx: Context) -> str | Approve | Deny:
        if self.approve:
            ctx.require_admin("approve a tool call")
            return Approve(self.arguments)
        return Deny(self.text or "") if self.approve is False else str(self.text)
