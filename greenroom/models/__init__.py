"""This package is the only code that talks to a model."""

from greenroom.base.attachments import VIEWABLE_TYPES
from greenroom.models.endpoint import Endpoint, EndpointFactory
from greenroom.models.gateway import Gateway
from greenroom.models.messages import Part
from greenroom.models.prices import Price
from greenroom.models.providers import ProtocolName
from greenroom.models.retry import Retry

__all__ = [
    "VIEWABLE_TYPES",
    "Endpoint",
    "EndpointFactory",
    "Gateway",
    "Part",
    "Price",
    "ProtocolName",
    "Retry",
]
