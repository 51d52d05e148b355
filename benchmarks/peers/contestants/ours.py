from contextlib import asynccontextmanager

from benchmarks.peers import job as j
from greenroom import Definition, Runtime, tool

LEAD = Definition(name="lead", prompt=j.LEAD_PROMPT, tools=["task(clerk)"])
CLERK = Definition(
    name="clerk", description=j.CLERK_DESCRIPTION, prompt=j.CLERK_PROMPT, tools=["lookup"]
)


def runtime(base_url, **options):
    return Runtime(
        base_url=base_url,
        api_key="unused",
        model=j.MODEL,
        definitions=[LEAD, CLERK],
        tools=[tool(j.lookup)],
        **options,
    )


@asynccontextmanager
async def enter(job):
    async def plain():
        return (await rt.run("lead", j.QUESTION)).unwrap()

    async def streamed():
        run = await rt.start("lead", j.QUESTION)
        async for signal in run.signals():
            job.deltas += signal.type == "model.delta"
        return (await run.result()).unwrap()

    options = {"store": job.journal}
    if job.responses:
        options["protocol"] = "responses"
    if job.crowd:
        options["max_model_requests"] = job.crowd
    async with runtime(job.base_url, **options) as rt:
        yield streamed if job.streamed else plain
