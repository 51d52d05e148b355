"""The only code that talks to a model."""

from greenroom.models.backoff import Retry
from greenroom.models.endpoint import Endpoint, EndpointFactory
from greenroom.models.gateway import Gateway

__all__ = ["Endpoint", "EndpointFactory", "Gateway", "Retry"]
