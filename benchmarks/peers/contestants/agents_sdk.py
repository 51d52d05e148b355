from contextlib import asynccontextmanager

from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    Runner,
    function_tool,
    set_tracing_disabled,
)

from benchmarks.peers import job as j


@asynccontextmanager
async def enter(job):
    def read(event):
        is_raw = event.type == "raw_response_event"
        job.deltas += is_raw and event.data.type == "response.output_text.delta"

    async def plain():
        return (await Runner.run(lead, j.QUESTION)).final_output

    async def streamed():
        result = Runner.run_streamed(lead, j.QUESTION)
        async for event in result.stream_events():
            read(event)
        return result.final_output

    set_tracing_disabled(True)
    async with j.openai_client(job) as client:
        kind = OpenAIResponsesModel if job.responses else OpenAIChatCompletionsModel
        model = kind(j.MODEL, client)
        tools = [function_tool(j.lookup)]
        clerk = Agent(name="clerk", instructions=j.CLERK_PROMPT, model=model, tools=tools)
        on_stream = (lambda nested: read(nested["event"])) if job.streamed else None
        ask_clerk = clerk.as_tool("clerk", j.CLERK_DESCRIPTION, on_stream=on_stream)
        lead = Agent(name="lead", instructions=j.LEAD_PROMPT, model=model, tools=[ask_clerk])
        yield streamed if job.streamed else plain
