"""Questions that get their answer in one response."""

from fastapi import APIRouter

from greenroom.teams.org import Answer
from greenroom.web.errors import ApiError, documented
from greenroom.web.ownership import conversation_for
from greenroom.web.run_views import RunErrorView
from greenroom.web.schema import Body, Name, Text
from greenroom.web.visit import Visit


class Question(Body):
    message: Text
    conversation_id: Name | None = None


class Consultation(Body):
    specialist_key: Name
    query: Text


def add_routes(router: APIRouter) -> None:
    router.post("/ai/orchestrate", responses=documented(409, 502))(orchestrate)
    router.post("/ai/consult-specialist", responses=documented(409, 502))(consult_specialist)


async def orchestrate(visit: Visit, body: Question) -> Answer:
    """Ask the assistant, which consults agents. Send the same `conversationId` to follow up."""
    visit.count_run()
    id = body.conversation_id and await conversation_for(visit, body.conversation_id)
    return _unless_failed(
        await visit.orchestrator.orchestrate(visit.organization, body.message, conversation_id=id)
    )


async def consult_specialist(visit: Visit, body: Consultation) -> Answer:
    """Ask one built-in agent, with no memory."""
    visit.count_run()
    return _unless_failed(
        await visit.orchestrator.consult(visit.organization, body.specialist_key, body.query)
    )


def _unless_failed(answer: Answer) -> Answer:
    if answer.status != "failed" or answer.error is None:
        return answer
    error = RunErrorView.model_validate(answer.error)
    status = 429 if error.kind == "budget" else 502
    message = f"{answer.error.agent} gave no answer ({error.kind}): {error.message}"
    raise ApiError(status, message, code="run_failed", run_id=answer.run_id)
