"""The only code that talks to a model."""

from greenroom.llm.gateway.backoff import Retry
from greenroom.llm.gateway.endpoint import Endpoint, EndpointFactory
from greenroom.llm.gateway.gateway import Gateway

__all__ = ["Endpoint", "EndpointFactory", "Gateway", "Retry"]
