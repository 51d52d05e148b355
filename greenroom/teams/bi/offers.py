"""A plain question pays for no words about reports, checks, exports or elaborate charts."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from greenroom import Middleware, ModelReply, ModelRequest, ToolSpec
from greenroom.teams.bi.names import LEAD
from greenroom.teams.written_calls import Proceed

_ASKS_FOR_MORE = re.compile(
    r"(?i)-agent\b|\b(?:reports?\b(?! to)|pdf|docx?\b|word\b|html|document|memo\b|brief|write.?up"
    r"|summar|present|dashboard|bericht|rapport|informe|relatorio"
    r"|export|excel|xlsx|workbook|(?:spread|work)?sheets|tabs\b|parquet|json|download"
    r"|valid|verif|check|audit|qualit|calidad|clean|duplicate|orphan|blank|missing|null|rule"
    r"|violat|inconsisten|anomal|errors?\b|wrong"
    r"|histogram|heat.?map|stack|distribution|visuali|redraw|refine|(?:best|better|right) chart)"
    r"|[^\x00-\x7f\W]"  # The words above are mostly English, so any letter outside ASCII counts.
)
_ASKS_FOR_A_FILE = re.compile(
    r"(?i)chart|gra(ph|fi)|diagram|plot|draw|visual|picture|image|\b(pie|bars?|csv|file|save)\b"
)
_LESS_USED = ("stacked_bar", "histogram", "heatmap", "parquet", "json")
_OPTIONAL = ("description", "run_in_background", "resume")  # A small model fills in all it sees.


class Offers(Middleware):
    """This middleware describes the specialists to the lead only once the user may want one.

    The same goes for the rarer kinds of chart and export. Those two tools are shown once the user
    asks for a chart or a file, and there may be a result. A call to any of them always works.
    Each change of tools costs a session one miss in the provider's cache.
    """

    def __init__(self, specialists: Collection[str]) -> None:
        self._specialists = specialists

    async def around_model(self, request: ModelRequest, proceed: Proceed) -> ModelReply:
        asked = [message.text for message in request.messages if message.role == "user"]
        if request.agent == LEAD and not any(map(_ASKS_FOR_MORE.search, asked)):
            tools: Iterable[ToolSpec] = map(self._shortened, request.tools)
            # A small model that is shown them before any result draws one that does not exist.
            may_have_result = len(asked) > 1 or request.messages[-1].role == "tool"
            if not (may_have_result and any(map(_ASKS_FOR_A_FILE.search, asked))):
                tools = (spec for spec in tools if spec.name not in ("draw_chart", "export"))
            request = replace(request, tools=tuple(tools))
        return await proceed(request)

    def _shortened(self, spec: ToolSpec) -> ToolSpec:
        if spec.name not in ("task", "draw_chart", "export"):
            return spec
        hidden = self._specialists if spec.name == "task" else _LESS_USED
        openings = tuple(f"- {name}:" for name in self._specialists)
        lines = [line for line in spec.description.split("\n") if not line.startswith(openings)]
        arguments: dict[str, Any] = {
            name: {**schema, "enum": [each for each in schema["enum"] if each not in hidden]}
            if "enum" in schema
            else schema
            for name, schema in spec.parameters["properties"].items()
            if name not in _OPTIONAL
        }
        parameters = {**spec.parameters, "properties": arguments}
        if spec.name == "draw_chart" and "y" in arguments.keys() - parameters["required"]:
            # Only a histogram does without y.
            arguments["y"] = {key: v for key, v in arguments["y"].items() if key != "default"}
            parameters["required"] = [*parameters["required"], "y"]
        return ToolSpec(name=spec.name, description="\n".join(lines), parameters=parameters)
