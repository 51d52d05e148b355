import os
from contextlib import AsyncExitStack, asynccontextmanager
from uuid import uuid4

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from benchmarks.peers import job as j


def asking(text):
    return {"messages": [{"role": "user", "content": text}]}


@asynccontextmanager
async def enter(job):
    @tool(description=j.CLERK_DESCRIPTION)
    async def ask_clerk(prompt: str) -> str:
        return (await clerk.ainvoke(asking(prompt)))["messages"][-1].text

    def config():
        return {"configurable": {"thread_id": uuid4().hex}} if job.journal else None

    async def plain():
        return (await lead.ainvoke(asking(j.QUESTION), config()))["messages"][-1].text

    async def streamed():
        text = []
        stream = lead.astream(asking(j.QUESTION), config(), stream_mode="messages", subgraphs=True)
        async for namespace, (message, _) in stream:
            if message.type == "AIMessageChunk" and message.content:
                job.deltas += 1
                text += [] if namespace else [message.content]
        return "".join(text)

    os.environ["LANGSMITH_TRACING"] = "false"
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(j.openai_client(job))
        model = ChatOpenAI(
            model=j.MODEL,
            base_url=job.base_url,
            api_key="unused",
            root_async_client=client,
            async_client=client.chat.completions,
            use_responses_api=job.responses,
        )
        saver = None
        if job.journal:
            opening = AsyncSqliteSaver.from_conn_string(str(job.journal))
            saver = await stack.enter_async_context(opening)
        clerk = create_agent(model, [tool(j.lookup)], system_prompt=j.CLERK_PROMPT)
        lead = create_agent(model, [ask_clerk], system_prompt=j.LEAD_PROMPT, checkpointer=saver)
        yield streamed if job.streamed else plain
