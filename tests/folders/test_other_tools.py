"""TodoWrite, and the aliases by which a host supplies a tool such as WebSearch."""

import pytest

from greenroom import InvalidInput, Runtime, tool


@tool
def find_pages(query: str) -> str:
    return f"pages on {query}"


async def test_an_agent_that_names_todo_write_keeps_a_list(folder):
    assert "TodoWrite" not in await folder.tools()
    folder.agent("tools: TodoWrite")
    todos = [
        {"content": "Read", "status": "completed", "activeForm": "Reading"},
        {"content": "Mend", "status": "in_progress", "id": "2", "priority": "high"},
    ]

    assert await folder.use("TodoWrite", todos=todos) == "Your list is now:\n[x] Read\n[>] Mend"


async def test_a_hosts_own_todo_write_is_used_instead(folder):
    folder.options["tools"] = [tool(lambda: "mine", name="TodoWrite")]

    assert await folder.use("TodoWrite") == "mine"


@pytest.fixture
def searching(folder):
    folder.options = {"tools": [find_pages], "tool_aliases": {"WebSearch": "find_pages"}}
    return folder


async def test_an_alias_is_given_to_the_agents_that_name_it(searching):
    assert "WebSearch" not in await searching.tools()
    searching.agent("tools: WebSearch")

    assert await searching.tools() == ["WebSearch"]
    assert await searching.use("WebSearch", query="tides") == "pages on tides"


@pytest.mark.parametrize(
    "front_matter", ["disallowedTools: WebSearch", "tools: WebSearch\ndisallowedTools: find_*"]
)
async def test_denying_either_name_denies_both(searching, front_matter):
    searching.agent(front_matter)

    assert {"WebSearch", "find_pages"}.isdisjoint(await searching.tools())


def test_a_tool_that_rules_know_by_name_cannot_have_an_alias():
    with pytest.raises(InvalidInput, match="'Grep' is built in"):
        Runtime(tool_aliases={"Search": "Grep"})
