"""Release 0.1.0 exported these names from here. New code takes them from `greenroom.models`."""

from greenroom.models import Endpoint, EndpointFactory, Gateway, Retry

__all__ = ["Endpoint", "EndpointFactory", "Gateway", "Retry"]
