"""One runtime shared by plain threads, as in Flask, Django or a script.

    python examples/threaded_program.py

It uses the endpoint in OPENAI_BASE_URL, OPENAI_API_KEY and GREENROOM_MODEL.
"""

from concurrent.futures import ThreadPoolExecutor

from greenroom import Agent, BlockingRuntime, Definition, Directive, State

SORTER = Definition(
    name="sorter",
    description="Sorts support tickets.",
    prompt="Reply with one word: billing, delivery or other.",
    tools=[],
)
TICKETS = ["I was charged twice.", "My parcel is late.", "The parcel came open."]


class Totals(State):
    by_topic: dict[str, int] = {}  # noqa: RUF012 (a State freezes it)


class Tally(Agent[Totals, str]):
    """It takes one message at a time, so the threads need no lock."""

    def cmd(self, state: Totals, action: str) -> tuple[Totals, list[Directive]]:
        count = state.by_topic.get(action, 0) + 1
        return state.evolve(by_topic={**state.by_topic, action: count}), []


def main() -> None:
    with BlockingRuntime(definitions=[SORTER]) as rt, ThreadPoolExecutor() as threads:
        tally = rt.spawn(Tally)

        def sort(ticket: str) -> str:
            topic = rt.run("sorter", ticket).unwrap().strip(" .\n").lower()
            tally.ask(topic)
            return f"{topic}: {ticket}"

        print(*threads.map(sort, TICKETS), sep="\n")
        print(sorted(tally.state.by_topic.items()))


if __name__ == "__main__":
    main()
