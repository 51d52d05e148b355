"""One runtime inside a FastAPI service, shared by all its requests.

    uvicorn --app-dir examples fastapi_service:app
    curl localhost:8000/ask -H 'x-tenant: acme' --json '{"text": "Where is order 7?"}'

It needs the `web` extra, and uses the endpoint in OPENAI_BASE_URL, OPENAI_API_KEY and
GREENROOM_MODEL.
"""

import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException, Request
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel

from greenroom import Definition, InvalidInput, Refused, Runtime, ToolContext, tool

ORDERS = {("acme", 7): "shipped from Leeds", ("globex", 7): "waiting for payment"}
CLERK = Definition(
    name="clerk", description="Finds orders.", prompt="Answer briefly.", tools=["find_order"]
)


@tool
async def find_order(context: ToolContext, number: int) -> str:
    """Look an order up by its number."""
    # The tenant comes from the runtime, so no prompt can reach another tenant's orders.
    return ORDERS.get((context.tenant, number), "no such order")


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with Runtime(definitions=[CLERK], tools=[find_order]) as app.state.runtime:
        yield


def runtime(request: Request) -> Runtime:
    return request.app.state.runtime


class Question(BaseModel):
    text: str
    session: str | None = None


SharedRuntime = Annotated[Runtime, Depends(runtime)]
Tenant = Annotated[str, Header(alias="x-tenant")]  # A real service takes it from its own sign-in.

app = FastAPI(lifespan=lifespan)


@app.exception_handler(Refused)
async def refuse(request: Request, refusal: Refused) -> JSONResponse:
    return JSONResponse({"detail": str(refusal)}, 422 if isinstance(refusal, InvalidInput) else 409)


@app.post("/ask")
async def ask(question: Question, tenant: Tenant, rt: SharedRuntime) -> dict[str, str]:
    result = await rt.run("clerk", question.text, tenant=tenant, session=question.session)
    if result.error is not None:
        raise HTTPException(503 if result.error.retryable else 502, result.error.kind)
    return {"answer": result.unwrap()}


@app.post("/stream")
async def stream(question: Question, tenant: Tenant, rt: SharedRuntime) -> StreamingResponse:
    """The answer as it is written, in server-sent events."""
    run = await rt.start("clerk", question.text, tenant=tenant, session=question.session)

    async def events() -> AsyncIterator[str]:
        async for signal in run.signals():
            # Other signals hold prompts and tool results, which are not for the customer.
            if signal.type in ("model.delta", "model.reset", "run.finished"):
                yield f"data: {json.dumps(signal.to_cloudevent())}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")
