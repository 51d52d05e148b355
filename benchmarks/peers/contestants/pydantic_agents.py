from contextlib import asynccontextmanager

from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.peers import job as j


@asynccontextmanager
async def enter(job):
    async def read(context, events):
        async for event in events:
            job.deltas += isinstance(event, PartStartEvent) and isinstance(event.part, TextPart)
            job.deltas += isinstance(event, PartDeltaEvent) and type(event.delta) is TextPartDelta

    async def ask_clerk(prompt: str) -> str:
        """Looks orders up."""
        return (await clerk.run(prompt, event_stream_handler=reader)).output

    async def run():
        return (await lead.run(j.QUESTION, event_stream_handler=reader)).output

    reader = read if job.streamed else None
    async with j.openai_client(job) as client:
        model = OpenAIChatModel(j.MODEL, provider=OpenAIProvider(openai_client=client))
        clerk = Agent(model, name="clerk", instructions=j.CLERK_PROMPT, tools=[j.lookup])
        lead = Agent(model, name="lead", instructions=j.LEAD_PROMPT, tools=[ask_clerk])
        yield run
