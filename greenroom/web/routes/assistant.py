"""These routes take a question, and give its answer in the same response."""

from fastapi import APIRouter

from greenroom.teams.org import Answer
from greenroom.web.context import Context
from greenroom.web.errors import ApiError, documented
from greenroom.web.ownership import conversation_for, run_metadata
from greenroom.web.schema import Body, Name, Text


class Question(Body):
    """This is a message for the assistant."""

    message: Text
    conversation_id: Name | None = None


class Consultation(Body):
    """This is a question for one specialist."""

    specialist_key: Name
    query: Text


def add_routes(router: APIRouter) -> None:
    router.post("/ai/orchestrate", responses=documented(409, 502))(orchestrate)
    router.post("/ai/consult-specialist", responses=documented(409, 502))(consult_specialist)


async def orchestrate(ctx: Context, body: Question) -> Answer:
    """Ask the assistant, which consults agents. Send the same `conversationId` to follow up.

    When `status` is `waiting` for a question, `message` is the question, and the next answers it.
    """
    ctx.count_run()
    id = body.conversation_id and await conversation_for(ctx, body.conversation_id)
    answer = await ctx.orchestrator.orchestrate(
        ctx.organization, body.message, conversation_id=id, sender_name=ctx.caller.user
    )
    return _unless_failed(answer)


async def consult_specialist(ctx: Context, body: Consultation) -> Answer:
    """Ask one built-in agent, outside any conversation. For an admin, it sees pay."""
    ctx.count_run()
    answer = await ctx.orchestrator.consult(
        ctx.organization,
        body.specialist_key,
        body.query,
        metadata=run_metadata(ctx.caller),
        as_admin=ctx.caller.is_admin,
    )
    return _unless_failed(answer)


def _unless_failed(answer: Answer) -> Answer:
    if answer.status != "failed" or (error := answer.error) is None:
        return answer
    status = 429 if error.kind == "budget" else 502
    message = f"{error.agent} gave no answer ({error.kind}): {error.message}"
    raise ApiError(status, message, code="run_failed", run_id=answer.run_id)
