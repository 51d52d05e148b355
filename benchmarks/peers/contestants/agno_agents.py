import os
from contextlib import asynccontextmanager
from uuid import uuid4

from agno.agent import Agent
from agno.models.openai import OpenAIChat, OpenAIResponses
from agno.run.agent import RunContentEvent

from benchmarks.peers import job as j


@asynccontextmanager
async def enter(job, checkpoint="tool-batch"):
    def agent(name, instructions, tool):
        return Agent(
            name=name, model=model, instructions=instructions, tools=[tool], telemetry=False, **kept
        )

    async def ask(agent, prompt):
        session = uuid4().hex if job.journal else None
        if not job.streamed:
            return (await agent.arun(prompt, session_id=session)).content
        text = []
        async for event in agent.arun(prompt, stream=True):
            if isinstance(event, RunContentEvent) and event.content:
                job.deltas += 1
                text.append(event.content)
        return "".join(text)

    async def ask_clerk(prompt: str) -> str:
        """Looks orders up."""
        return await ask(clerk, prompt)

    os.environ["AGNO_TELEMETRY"] = "false"  # It would override the argument.
    kept = {}
    if job.journal:
        from agno.db.sqlite import SqliteDb  # More objects would make the other modes dearer.

        kept = {"db": SqliteDb(db_file=str(job.journal)), "checkpoint": checkpoint}
    async with j.openai_client(job) as client:
        model = (OpenAIResponses if job.responses else OpenAIChat)(j.MODEL, async_client=client)
        clerk = agent("clerk", j.CLERK_PROMPT, j.lookup)
        lead = agent("lead", j.LEAD_PROMPT, ask_clerk)
        yield lambda: ask(lead, j.QUESTION)
