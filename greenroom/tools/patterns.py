"""This module compiles patterns that a model or an untrusted file wrote, within safe bounds.

One pattern such as `(a+)+$` can keep `re` busy for ever while it holds the interpreter lock.
Pydantic ships Rust's engine, which takes linear time and speaks ripgrep's dialect.
"""

import re
from collections.abc import Callable

from pydantic_core import SchemaError, SchemaValidator, core_schema

from greenroom.tools.tool import ToolError

MAX_ALTERNATIVES = 256

Matcher = Callable[[str], bool]

_INNERMOST_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def compile_pattern(pattern: str, *, ignore_case: bool = False, multiline: bool = False) -> Matcher:
    flags = "m" + "i" * ignore_case + "s" * multiline
    schema = core_schema.str_schema(pattern=f"(?{flags}){pattern}", regex_engine="rust-regex")
    try:
        return SchemaValidator(schema).isinstance_python
    except SchemaError as error:
        cause = str(error).splitlines()[-1].strip().removeprefix("error: ")
        raise ToolError(f"The pattern is not a valid regular expression: {cause}") from None


def without_braces(pattern: str) -> list[str]:
    pending, done = [pattern], []
    while pending:
        text = pending.pop()
        if braces := _INNERMOST_BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            pending += (before + choice + after for choice in braces[1].split(","))
        else:
            done.append(text)
        if len(pending) + len(done) > MAX_ALTERNATIVES:
            raise ToolError(f"A pattern's braces may give at most {MAX_ALTERNATIVES} alternatives.")
    return done
