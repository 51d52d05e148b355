"""The only code that talks to a model."""

from greenroom.models.endpoint import Endpoint, EndpointFactory
from greenroom.models.gateway import Gateway
from greenroom.models.retry import Retry

__all__ = ["Endpoint", "EndpointFactory", "Gateway", "Retry"]
