"""These routes take attachments, and serve the tables, charts and exports that runs make."""

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from greenroom import NotFound
from greenroom.teams.bi import Artifact
from greenroom.teams.org import ArtifactInfo
from greenroom.teams.org.files import describe, made_by
from greenroom.web.context import Context
from greenroom.web.ownership import visible_run
from greenroom.web.routes.conversations import ConversationId
from greenroom.web.routes.runs import RunId
from greenroom.web.schema import PAGE_SIZE, Cursor, Limit, Page, page_of
from greenroom.web.uploads import GIVES_A_FILE, MAX_FILES, TAKES_FILES, download, uploaded

FileName = Annotated[str, Path(alias="name")]


def add_routes(router: APIRouter) -> None:
    conversation, run = "/conversations/{conversationId}", "/runs/{runId}"
    router.post(f"{conversation}/attachments", status_code=201, openapi_extra=TAKES_FILES)(attach)
    router.get(f"{conversation}/artifacts")(list_conversation_artifacts)
    router.get(f"{conversation}/artifacts/{{name}}", **GIVES_A_FILE)(get_conversation_artifact)
    router.get(f"{run}/artifacts")(list_run_artifacts)
    router.get(f"{run}/artifacts/{{name}}", **GIVES_A_FILE)(get_run_artifact)


async def attach(ctx: Context, id: ConversationId, request: Request) -> Page[ArtifactInfo]:
    """Store files. List the names that come back, which may differ, in a message."""
    orchestrator = ctx.orchestrator
    async with uploaded(request) as files:
        stored = [
            await orchestrator.files.attach(ctx.organization, id, file.filename or "", file.file)
            for file in files
        ]
    return page_of(stored, None, MAX_FILES)


async def list_conversation_artifacts(
    ctx: Context, id: ConversationId, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[ArtifactInfo]:
    return page_of(await ctx.orchestrator.files.list(ctx.organization, id), cursor, limit)


async def get_conversation_artifact(ctx: Context, id: ConversationId, name: FileName) -> Response:
    return download(await ctx.orchestrator.files.get(ctx.organization, id, name))


async def list_run_artifacts(
    ctx: Context, id: RunId, cursor: Cursor = None, limit: Limit = PAGE_SIZE
) -> Page[ArtifactInfo]:
    return page_of([describe(each) for each in await _made_by(ctx, id)], cursor, limit)


async def get_run_artifact(ctx: Context, id: RunId, name: FileName) -> Response:
    for artifact in await _made_by(ctx, id):
        if artifact.name == name:
            return download(artifact)
    raise NotFound(f"this run made no artifact {name!r:.80}")


async def _made_by(ctx: Context, run_id: str) -> Sequence[Artifact]:
    _, info = await visible_run(ctx, run_id)
    return await made_by(ctx.services.artifacts, info.scope)
