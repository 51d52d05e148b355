"""This module has the TodoWrite tool. An agent's list is the last one that it wrote.

The call is recorded like any other, so the terminal and the console read the list from the facts.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from greenroom.tools.tool import tool

_MARKS = {"pending": "[ ]", "in_progress": "[>]", "completed": "[x]", "cancelled": "[-]"}


class Todo(BaseModel):
    """One step of the work."""

    content: Annotated[str, Field(min_length=1, max_length=500)]
    status: Literal["pending", "in_progress", "completed", "cancelled"] = "pending"


@tool(name="TodoWrite", idempotent=True)
async def todo_write(todos: Annotated[list[Todo], Field(max_length=100)]) -> str:
    """Replace your to-do list, which the user sees. Give every step, also the completed ones."""
    lines = [f"{_MARKS[each.status]} {each.content}" for each in todos]
    return "\n".join(["Your list is now:", *lines]) if todos else "Your list is now empty."
