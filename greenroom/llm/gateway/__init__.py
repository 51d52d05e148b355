"""The only code that talks to a model."""

from greenroom.llm.gateway.endpoint import Endpoint, EndpointFactory

__all__ = ["Endpoint", "EndpointFactory"]
