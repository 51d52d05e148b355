"""Plan, critique, then implement in parallel, on a pool of three workers.

    python examples/plan_critique_implement.py "Add a wish list to the shop"

It uses the endpoint in OPENAI_BASE_URL, OPENAI_API_KEY and GREENROOM_MODEL.
"""

import asyncio
import sys

from pydantic import BaseModel, Field

from greenroom import Pool, RunResult, Runtime, Signal

MAX_REVIEWS = 2


class Plan(BaseModel):
    tasks: list[str] = Field(min_length=1, max_length=8)


class Critique(BaseModel):
    problems: list[str] = Field(description="Empty if the plan is sound.")


async def plan(pool: Pool, goal: str) -> Plan:
    # The planner keeps its lease through the reviews, so it remembers the plan that it revises.
    async with pool.lease(role="planner", task=goal) as planner:
        draft: Plan = (await planner.run(goal, output_type=Plan)).unwrap()
        for _ in range(MAX_REVIEWS):
            if not (problems := await critique(pool, goal, draft)):
                break
            revision = "Revise the plan to answer this:\n" + "\n".join(problems)
            draft = (await planner.run(revision, output_type=Plan)).unwrap()
    return draft


async def critique(pool: Pool, goal: str, draft: Plan) -> list[str]:
    async with pool.lease(role="analyst", task="review", timeout=60) as analyst:
        prompt = f"Goal: {goal}\nPlan: {draft.model_dump_json()}"
        review: Critique = (await analyst.run(prompt, output_type=Critique)).unwrap()
    return review.problems


async def implement(pool: Pool, goal: str, task: str) -> RunResult[str]:
    async with pool.lease(role="engineer", task=task) as engineer:
        return await engineer.run(f"Goal: {goal}\nYour task: {task}")


def show(signal: Signal) -> None:
    print(f"[{signal.data.name} starts as {signal.data.role}]")


async def main(goal: str) -> int:
    async with Runtime() as rt:
        rt.bus.subscribe("agent.allocated", show)
        pool = await rt.start_pool(size=3, cooldown=0.1)
        tasks = (await plan(pool, goal)).tasks
        results = await asyncio.gather(*(implement(pool, goal, task) for task in tasks))

    for task, result in zip(tasks, results, strict=True):
        print(f"\n{task}\n{result.error.message if result.error else result.output}")
    return 0 if all(result.status == "completed" for result in results) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main(" ".join(sys.argv[1:]) or "Add a wish list to the shop")))
