"""Measures how often the orchestrator's assistant sends a message to the right agent.

    python benchmarks/routing.py --model local:

`questions/routing.csv` has model-labelled messages, each with the agents that could answer it.
The prompt is tuned on those. `routing-check.csv` has as many again, to check it with.
Routing is right when some of those are consulted and no other, or nobody where none is listed.
Only the assistant's first request goes to the model.
"""

import asyncio
import csv
import tempfile
from pathlib import Path

from model_options import chosen_model, model_parser

from greenroom import Message, Middleware, ModelReply, Runtime, Usage
from greenroom.teams.bi import BiTeam, sample
from greenroom.teams.org import Orchestrator

QUESTIONS = Path(__file__).with_name("questions")


class FirstRequestOnly(Middleware):
    """Answers every request but the one that routes."""

    async def around_model(self, request, proceed):
        if request.agent_path == "assistant" and request.messages[-1].role == "user":
            return await proceed(request)
        return ModelReply(Message.assistant("Done."), "none", Usage())


async def measure(model: dict, messages: Path) -> None:
    with messages.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    right = by_keywords = 0
    with tempfile.TemporaryDirectory() as folder:
        rt = Runtime(**model, store=f"{folder}/store.db", middleware=[FirstRequestOnly()])
        BiTeam(database=sample.write_database(f"{folder}/sales.db")).install(rt)
        # As `serve --demo` does, whose model asks the user what it should ask a specialist.
        async with rt, Orchestrator(rt, questions=False) as orchestrator:
            for row in rows:
                answer = await orchestrator.orchestrate("acme", row["message"])
                asked = {
                    name.replace("-", " ").split()[0].lower() for name in answer.agents_consulted
                }
                suitable = set(row["agents"].split())
                is_right = asked <= suitable and bool(asked) == bool(suitable) and not answer.error
                right += is_right
                by_keywords += is_right and answer.routed_by == "expertise"
                outcome = (
                    f"{sorted(asked)} by {answer.routed_by}" if asked else repr(answer.message)
                )
                print(f"{'right' if is_right else 'WRONG'}: {row['message']} {outcome:.120}")
    score = f"{right} of {len(rows)} right ({right / len(rows):.0%})"
    print(f"\n{messages.name}: {score}, {by_keywords} by keywords\n")


def main() -> None:
    with chosen_model(model_parser(__doc__).parse_args()) as model:
        for name in ("routing.csv", "routing-check.csv"):
            asyncio.run(measure(model, QUESTIONS / name))


if __name__ == "__main__":
    main()
