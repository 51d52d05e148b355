"""A run's questions and approvals are put to the person at the terminal."""

import getpass
import json
from collections.abc import Mapping
from typing import Any

from greenroom import Approve, Conflict, Deny, InvalidInput, Pause, Run
from greenroom.cli.host import Host
from greenroom.cli.terminal import ask, note, one_line


def describe(pause: Pause) -> str:
    """Whole, since nobody can approve what they have not seen."""
    if pause.kind == "question":
        return f"{pause.agent_path} asks: {_indented(pause.arguments.get('question'))}"
    lines = (f"  {one_line(name)}: {_indented(value)}" for name, value in pause.arguments.items())
    return "\n".join([f"{pause.agent_path} wants to call {pause.tool}", *lines])


def ask_for_answer(host: Host, run: Run[Any], pause: Pause) -> None:
    """Ask until an answer is accepted. Raises `EOFError` if the input ends first."""
    note(describe(pause))
    while True:
        try:
            answer = _read_text() if pause.kind == "question" else _read_decision()
            host.blocking.wait(run.answer(pause.id, answer, by=user_name()))
        except InvalidInput as error:
            note(str(error))
            continue
        except Conflict as error:  # It has expired, or somebody else was quicker.
            note(str(error))
        return


def parse_arguments(text: str) -> Mapping[str, Any]:
    try:
        arguments = json.loads(text)
    except ValueError as error:
        raise InvalidInput(f"the arguments are not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise InvalidInput('the arguments must be a JSON object, as in {"amount": 250}')
    return arguments


def user_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return None


def _read_text() -> str:
    while not (text := ask("Answer: ").strip()):
        pass
    return text


def _read_decision() -> Approve | Deny:
    choice, _, reason = ask("Allow it? [y]es, [n]o and a reason, [e]dit: ").strip().partition(" ")
    match choice.lower().rstrip(",.:"), reason.strip():
        case "y" | "yes", "":
            return Approve()
        case "n" | "no", reason:
            return Deny(reason)
        case "e" | "edit", arguments:
            return Approve(parse_arguments(arguments or ask("Arguments, as a JSON object: ")))
    raise InvalidInput("Type y, n or e.")


def _indented(value: Any) -> str:
    """So that no line of it can pass for one of ours."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.replace("\n", "\n    ")
