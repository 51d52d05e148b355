"""These are the names that `greenroom` exports."""

from greenroom.actors.agent import Agent, ErrorPolicy, Outcome, Subscribe
from greenroom.actors.exits import AgentDied, Exit
from greenroom.actors.mailbox import MailboxFull
from greenroom.actors.ref import AgentRef
from greenroom.actors.state import Action, Request, State
from greenroom.base.budget import Budget
from greenroom.base.clock import Clock
from greenroom.base.errors import (
    Conflict,
    GreenroomError,
    InvalidInput,
    LimitReached,
    MissingExtra,
    NotFound,
    Refused,
    StoreError,
    TimedOut,
    WouldDeadlock,
)
from greenroom.base.extras import needs_extra
from greenroom.base.log import log_error
from greenroom.base.results import Pause, RunError, RunFailed, RunResult, Source, Usage
from greenroom.base.scope import Scope, check_name
from greenroom.base.settings import ModelSettings
from greenroom.directives.builtin import (
    CancelSchedule,
    Emit,
    Error,
    Monitor,
    Perform,
    Reply,
    RunAgent,
    Schedule,
    Spawn,
    Stop,
    StopChild,
    Tell,
)
from greenroom.directives.directive import Directive
from greenroom.directives.router import Issuer
from greenroom.durable.agents import DurableInfo
from greenroom.durable.pending import Interrupted, OutcomeUnknown
from greenroom.durable.service import Receipt
from greenroom.llm import facts
from greenroom.llm.answers import Approve, Deny
from greenroom.llm.middleware import AgentSetup, Middleware, ToolRequest
from greenroom.models import Endpoint, Retry
from greenroom.models.messages import File, Image, Message, ToolCall
from greenroom.models.model import Model, ModelError, ModelReply, ModelRequest
from greenroom.models.model import Stream as ModelStream
from greenroom.models.permits import Permits
from greenroom.pool.lease import LeaseEnded, Worker
from greenroom.pool.pool import Pool
from greenroom.pool.status import PoolStatus, PoolSummary, WorkerStatus
from greenroom.registry.definition import Definition
from greenroom.registry.registry import Registry
from greenroom.runs.handle import Run
from greenroom.runtime.blocking import BlockingRuntime
from greenroom.runtime.runtime import Runtime, Statistics
from greenroom.signals.signal import Signal
from greenroom.signals.subscription import Subscription
from greenroom.store.records import RunInfo
from greenroom.supervision.policy import RestartPolicy
from greenroom.supervision.ref import SupervisorRef
from greenroom.tools.context import ToolContext
from greenroom.tools.tool import Tool, ToolError, ToolSpec, tool
from greenroom.tools.workspace import Workspace

__all__ = [
    "Action",
    "Agent",
    "AgentDied",
    "AgentRef",
    "AgentSetup",
    "Approve",
    "BlockingRuntime",
    "Budget",
    "CancelSchedule",
    "Clock",
    "Conflict",
    "Definition",
    "Deny",
    "Directive",
    "DurableInfo",
    "Emit",
    "Endpoint",
    "Error",
    "ErrorPolicy",
    "Exit",
    "File",
    "GreenroomError",
    "Image",
    "Interrupted",
    "InvalidInput",
    "Issuer",
    "LeaseEnded",
    "LimitReached",
    "MailboxFull",
    "Message",
    "Middleware",
    "MissingExtra",
    "Model",
    "ModelError",
    "ModelReply",
    "ModelRequest",
    "ModelSettings",
    "ModelStream",
    "Monitor",
    "NotFound",
    "Outcome",
    "OutcomeUnknown",
    "Pause",
    "Perform",
    "Permits",
    "Pool",
    "PoolStatus",
    "PoolSummary",
    "Receipt",
    "Refused",
    "Registry",
    "Reply",
    "Request",
    "RestartPolicy",
    "Retry",
    "Run",
    "RunAgent",
    "RunError",
    "RunFailed",
    "RunInfo",
    "RunResult",
    "Runtime",
    "Schedule",
    "Scope",
    "Signal",
    "Source",
    "Spawn",
    "State",
    "Statistics",
    "Stop",
    "StopChild",
    "StoreError",
    "Subscribe",
    "Subscription",
    "SupervisorRef",
    "Tell",
    "TimedOut",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolRequest",
    "ToolSpec",
    "Usage",
    "Worker",
    "WorkerStatus",
    "Workspace",
    "WouldDeadlock",
    "check_name",
    "facts",
    "log_error",
    "needs_extra",
    "tool",
]
