"""`RunHandler` carries out A2A's operations. The SDK parses, validates and serialises."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import RequestHandler
from a2a.utils import errors
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import apply_history_length, validate_history_length

from greenroom import Run, RunInfo, StoreError
from greenroom.a2a.server.context import RequestContext
from greenroom.a2a.server.listing import list_tasks
from greenroom.a2a.server.messages import Received, receive
from greenroom.a2a.server.stream import TaskStream, Update
from greenroom.a2a.server.views import artifacts_of, task_of
from greenroom.web.errors import ApiError, describe
from greenroom.web.run_views import ENDED

_ERRORS = {400: errors.InvalidParamsError, 409: errors.UnsupportedOperationError}

Events = AsyncGenerator[types.Task | Update]


class RunHandler(RequestHandler):
    """The handler treats each task as a run, and keeps no state of its own."""

    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with _serving(context, params) as ctx:
            received = await receive(ctx, params)
            if not (params.configuration.return_immediately or received.asks_again):
                error = (await received.run.result()).error
                if error is not None and error.kind in ("store", "interrupted"):
                    raise StoreError(error.message)  # The task goes on, and a retry finds it.
            return (await _reply(ctx, received, params))[0]

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> Events:
        with _serving(context, params) as ctx:
            ctx.count_stream()
            received = await receive(ctx, params)
            task, info, cursor = await _reply(ctx, received, params)
            yield task
            if info.result is None:
                async for update in _updates(ctx, received.run, info, cursor, False):
                    yield update

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> Events:
        with _serving(context, params) as ctx:
            ctx.count_stream()
            run, _ = await ctx.find(params.id)
            task, info, cursor = await _snapshot(ctx, run)
            if info.status in ENDED:
                raise errors.UnsupportedOperationError(f"the task is {info.status}; get it instead")
            yield task
            async for update in _updates(ctx, run, info, cursor, True):
                yield update

    async def on_get_task(
        self, params: types.GetTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _serving(context, params) as ctx:
            validate_history_length(params)
            run, _ = await ctx.find(params.id)
            return apply_history_length((await _snapshot(ctx, run))[0], params)

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        with _serving(context, params) as ctx:
            return await list_tasks(ctx, params)

    async def on_cancel_task(
        self, params: types.CancelTaskRequest, context: ServerCallContext
    ) -> types.Task:
        with _serving(context, params) as ctx:
            run, info = await ctx.find(params.id)
            if info.status in ENDED or (await run.cancel()).status != "cancelled":
                raise errors.TaskNotCancelableError("the task has already ended")
            return (await _snapshot(ctx, run))[0]

    async def _refuse_push(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _refuse_push
    on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = _refuse_push
    on_delete_task_push_notification_config = _refuse_push

    async def on_get_extended_agent_card(
        self, params: types.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> NoReturn:
        raise errors.UnsupportedOperationError("this agent has no extended card")


@contextmanager
def _serving(context: ServerCallContext, params: Any) -> Iterator[RequestContext]:
    """Check a request, and give it A2A's errors. The SDK would send the text of any other."""
    validate_proto_required_fields(params)
    ctx: RequestContext = context.state["greenroom"]
    try:
        yield ctx
    except errors.A2AError:
        raise
    except Exception as error:
        status, view = describe(error)
        if status not in (*_ERRORS, 500):
            ctx.refusal = error if isinstance(error, ApiError) else ApiError(status, view.message)
        kind = _ERRORS.get(status, errors.InternalError if status >= 500 else _ERRORS[409])
        raise kind(view.message) from None


async def _snapshot(ctx: RequestContext, run: Run[Any]) -> tuple[types.Task, RunInfo, int]:
    """The task, its run, and the sequence number from which to follow it."""
    info, before = await run.info(), None
    while info != before:  # Until it has stood still while its entries were read.
        before, entries, info = info, await run.entries(), await run.info()
    task = task_of(info, entries)
    task.artifacts.extend(await artifacts_of(ctx, info))
    return task, info, entries[-1].sequence


async def _reply(
    ctx: RequestContext, received: Received, params: types.SendMessageRequest
) -> tuple[types.Task, RunInfo, int]:
    task, info, cursor = await _snapshot(ctx, received.run)
    if received.asks_again is not None and info.status == "waiting":
        task.status.message.CopyFrom(received.asks_again)
    return apply_history_length(task, params.configuration), info, cursor


async def _updates(
    ctx: RequestContext, run: Run[Any], info: RunInfo, cursor: int, through_waits: bool
) -> AsyncGenerator[Update]:
    updates = TaskStream(ctx, run, info, cursor).updates(through_waits=through_waits)
    ctx.exit_stack.push_async_callback(updates.aclose)
    async for update in updates:
        if not await ctx.is_still_valid():
            return
        yield update
