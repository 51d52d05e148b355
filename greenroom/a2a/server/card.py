"""This module builds the agent card."""

from collections.abc import Mapping
from importlib.metadata import version

from a2a import types
from a2a.utils.constants import PROTOCOL_VERSION_1_0

from greenroom import Definition
from greenroom.a2a.server.messages import WORKBOOK_TYPE, input_types

_FILE_TYPES = ("image/png", "image/svg+xml", "text/csv", WORKBOOK_TYPE)


def key_schemes() -> dict[str, types.SecurityScheme]:
    """The two ways in which `KeyAccess` takes an API key."""
    bearer = types.HTTPAuthSecurityScheme(scheme="Bearer")
    header = types.APIKeySecurityScheme(location="header", name="X-API-Key")
    return {
        "bearer": types.SecurityScheme(http_auth_security_scheme=bearer),
        "apiKey": types.SecurityScheme(api_key_security_scheme=header),
    }


def card_of(
    agent: Definition, url: str, schemes: Mapping[str, types.SecurityScheme], *, has_files: bool
) -> types.AgentCard:
    """It is public, so it has the agent's name and description, and not its prompt or tools."""
    description = agent.description or f"The agent {agent.name}."
    skill = types.AgentSkill(
        id=agent.name, name=agent.name, description=description, tags=[agent.name]
    )
    return types.AgentCard(
        name=agent.name,
        description=description,
        version=version("greenroom"),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding=b, protocol_version=PROTOCOL_VERSION_1_0)
            for b in ("JSONRPC", "HTTP+JSON")
        ],
        capabilities=types.AgentCapabilities(
            streaming=True, push_notifications=False, extended_agent_card=False
        ),
        security_schemes=schemes,
        security_requirements=[
            types.SecurityRequirement(schemes={name: types.StringList()}) for name in schemes
        ],
        default_input_modes=input_types(has_files=has_files),
        default_output_modes=["text/plain", *(_FILE_TYPES if has_files else ())],
        skills=[skill],
    )
