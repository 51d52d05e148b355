"""This package traces runs with OpenTelemetry, following the GenAI span conventions."""

from greenroom import needs_extra

with needs_extra("otel"):
    from greenroom.otel.tracing import Tracing, instrument

__all__ = ["Tracing", "instrument"]
