import os
from contextlib import asynccontextmanager

from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.peers import job as j


@asynccontextmanager
async def enter(job):
    def agent(name, prompt, tool, *capabilities):
        return Agent(model, name=name, instructions=prompt, tools=[tool], capabilities=capabilities)

    async def read(context, events):
        async for event in events:
            job.deltas += isinstance(event, PartStartEvent) and isinstance(event.part, TextPart)
            job.deltas += isinstance(event, PartDeltaEvent) and type(event.delta) is TextPartDelta

    async def ask_clerk(prompt: str) -> str:
        """Looks orders up."""
        return (await clerk.run(prompt, event_stream_handler=reader)).output

    async def run():
        return (await lead.run(j.QUESTION, event_stream_handler=reader)).output

    os.environ["PYDANTIC_AI_NO_BANNER"] = "1"
    reader = read if job.streamed else None
    async with j.openai_client(job) as client:
        kind = OpenAIResponsesModel if job.responses else OpenAIChatModel
        model = kind(j.MODEL, provider=OpenAIProvider(openai_client=client))
        if not job.journal:
            clerk = agent("clerk", j.CLERK_PROMPT, j.lookup)
            lead = agent("lead", j.LEAD_PROMPT, ask_clerk)
            yield run
            return

        # Imported only here, since more objects in a process make its collections dearer.
        from dbos import DBOS
        from pydantic_ai.durable_exec.dbos import DBOSDurability

        database = {"system_database_url": f"sqlite:///{job.journal}"}
        DBOS(config={"name": "peers", "enable_otlp": False, "log_level": "ERROR", **database})
        clerk = agent("clerk", j.CLERK_PROMPT, DBOS.step()(j.lookup), DBOSDurability())
        lead = agent("lead", j.LEAD_PROMPT, ask_clerk, DBOSDurability())
        workflow = DBOS.workflow()(run)
        DBOS.launch()
        try:
            yield workflow
        finally:
            DBOS.destroy()
