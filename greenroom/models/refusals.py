"""This table says what a request does differently after a provider refuses an optional thing.

A protocol writes a request around the set of features that have been refused. The gateway takes
the first rule whose wording is in the error and which changes the request, and asks again at once.

Two rules concern a history that another model wrote. Its reasoning and its provider's own fields
are left out, and its calls get short ids, or the placeholder that a provider takes for a missing
signature.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from greenroom.models.failures import Failure

Feature = Literal[
    "protocol",
    "other_protocol",
    "json_schema",
    "forced_tool",
    "output_tool",
    "unsigned_calls",
    "calls_without_reasoning",
    "call_ids",
    "user_after_tool",
    "file_part",
    "signatures",
    "provider_fields",
    "encrypted_reasoning",
    "top_p",
    "temperature",
    "seed",
    "stop",
    "parallel_tool_calls",
    "stream_options",
    "token_limit_name",
    "default_token_limit",
    "automatic_cache",
    "cache",
    "reasoning_summary",
    "effort_level",
    "thinking_this_turn",
    "reasoning_effort",
]

_NOT_ATTACHED = "^(?!.*(image|file|document))"
_UNKNOWN_FIELD = (
    "unknown|unrecognized|unsupported|not (permitted|allowed|supported)|extra_forbidden"
)


@dataclass(frozen=True, slots=True)
class Rule:
    """A rule joins the wording of a refusal to the feature that the request then does without."""

    feature: Feature
    wording: str
    change: str
    """What happens instead, for signals and the log."""
    is_lasting: bool = True
    """Whether it is a fact about the model, to remember, rather than about one conversation."""


RULES = (
    Rule(
        "protocol",
        r"v1/responses|responses (api|endpoint)|only supported in v1/chat",
        "uses OpenAI's other protocol",
    ),
    Rule("other_protocol", r"^HTTP 40[45]", "goes back to chat completions, without reasoning"),
    Rule(
        "forced_tool",
        r"tool[_ ]choice|forced (function|tool)|function_calling_config",
        "offers the answer's tool without forcing it",
    ),
    Rule(
        "json_schema",
        r"response[_ ]?(format|mime|(json_?)?schema)|json[_ ](schema|mode)|structured output"
        r"|text\.format|output_config\.format|output[_ ]format|grammar",
        "asks for the typed answer by a tool",
    ),
    Rule(
        "output_tool",
        r"support(s|ed)?\W+(for )?(tool|function)|(tool|function)[\w ]{0,20} not (support|enable)"
        r"|enable-auto-tool-choice|tools param requires",
        "asks for the typed answer in the prompt",
    ),
    Rule("unsigned_calls", r"missing a.? thought_?signature", "marks calls that have no signature"),
    Rule(
        "calls_without_reasoning",
        r"reasoning_content.{0,80}(must be passed|is missing)|missing .?reasoning_content",
        "gives other models' calls an empty reasoning_content",
    ),
    Rule(
        "call_ids",
        r"tool.?call.?id.{0,200}(must be|too long)|tool_calls\[\d+\]\.id|tool_use\.id",
        "sends call ids of nine letters and digits",
    ),
    Rule(
        "user_after_tool",
        r"role .user. after role .tool.",
        "puts a reply between tools' results and their attachments",
    ),
    Rule("file_part", r"document_url", "sends files as document_url"),
    Rule(
        "signatures",
        r"(invalid|corrupt).{0,30}signature|signature.{0,30}(invalid|not valid)"
        r"|invalid_encrypted_content|encrypted content.{0,200}could not be"
        r"|item .{0,200}(not found|without its required)|thinking.{0,100}cannot be modified",
        "leaves out earlier reasoning",
        is_lasting=False,
    ),
    Rule(
        "encrypted_reasoning",
        r"encrypted.content|\binclude\b",
        "does not ask for encrypted reasoning",
    ),
    Rule("top_p", r"top_?p\b", "leaves out top_p"),
    Rule("temperature", r"temperature", "leaves out temperature"),
    Rule("seed", r"\bseed\b", "leaves out seed"),
    Rule("stop", r"\bstop\b|stop_?sequences", "cuts the reply at a stop sequence itself"),
    Rule("parallel_tool_calls", r"parallel_tool", "leaves out parallel_tool_calls"),
    Rule("stream_options", r"stream_options", "leaves out stream_options"),
    Rule(
        "token_limit_name",
        rf"^(?=.*({_UNKNOWN_FIELD})).*max_(completion_)?tokens",
        "uses the token limit's other name",
    ),
    Rule("default_token_limit", r"max_tokens", "lowers the default limit on output"),
    Rule("automatic_cache", r"cache_control", "marks the last message for the cache itself"),
    Rule("cache", r"cache_control|prompt_cache_key|prompt caching", "does not ask for caching"),
    Rule(
        "reasoning_summary",
        r"reasoning.summar|thinking.{0,20}display",
        "does not ask for a summary of the reasoning",
    ),
    Rule(
        "thinking_this_turn",
        r"must start with a thinking block|expected .thinking. or",
        "does not think until another model's tool loop is over",
        is_lasting=False,
    ),
    Rule(
        "provider_fields",
        rf"{_NOT_ATTACHED}(?=.*({_UNKNOWN_FIELD})).*(messages|reasoning_(content|details))",
        "does not send the provider's own fields back",
    ),
    Rule("effort_level", r"adaptive|effort|thinking.?level", "gives the effort as a token budget"),
    Rule("reasoning_effort", r"effort|thinking|\breasoning\b(?!_)", "leaves out reasoning_effort"),
    Rule(
        "provider_fields",
        rf"{_NOT_ATTACHED}(?=.*({_UNKNOWN_FIELD})).*(field|property)",
        "does not send the provider's own fields back",
    ),
)
LASTING = frozenset(rule.feature for rule in RULES if rule.is_lasting)


def rules_for(failure: Failure) -> Iterator[Rule]:
    """Yield the rules whose wording is in a failure, in the table's order."""
    text = " ".join(f"{failure.detail[:2000]} {failure.field}".split())
    return (rule for rule in RULES if re.search(rule.wording, text, re.IGNORECASE))
