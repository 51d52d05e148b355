"""`instrument` subscribes to a runtime's signals, and traces its runs.

A run that was started outside any span is the root of its own trace. It stays in that trace if the
same runtime continues it and it is among the latest 10,000 unfinished ones. Otherwise it starts a
new trace, and `greenroom.run.id` connects the two.
"""

from collections import OrderedDict
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, TracerProvider
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from greenroom import BlockingRuntime, Runtime, Signal
from greenroom.otel.spans import RunSpans, SpanOptions

# Not "model.*": anybody who listens for deltas makes every request stream.
_PATTERNS = ("run.*", "conversation.*", "model.requested", "model.replied", "tool.*")
_REMEMBERED_RUNS = 10_000


def instrument(
    runtime: Runtime | BlockingRuntime,
    *,
    tracer_provider: TracerProvider | None = None,
    content: bool = False,
    provider_name: str = "openai",
    max_queue: int = 100_000,
) -> "Tracing":
    """Trace the runs that start or resume from now on. `content` records what is said in them."""
    tracer = trace.get_tracer("greenroom", tracer_provider=tracer_provider)
    inner = runtime.runtime if isinstance(runtime, BlockingRuntime) else runtime
    return Tracing(inner, SpanOptions(tracer, provider_name, content), max_queue)


class Tracing:
    """`instrument(rt)` returns this handle. Tracing ends with the runtime, or at `close`."""

    def __init__(self, runtime: Runtime, options: SpanOptions, max_queue: int) -> None:
        self._clock = runtime.clock
        self._options = options
        self._runs: dict[str | None, RunSpans] = {}
        self._first_spans: OrderedDict[str | None, SpanContext] = OrderedDict()
        """The first span of each unfinished run that is the root of its own trace."""
        self._dropped = 0
        self._subscription = runtime.bus.subscribe(_PATTERNS, self._on_signal, max_queue=max_queue)
        self._forget_subscription = self._subscription.on_finished
        self._subscription.on_finished = self._finished
        runtime.set_trace_source(_current_headers)

    @property
    def dropped(self) -> int:
        """How many signals were lost because tracing fell behind."""
        return self._subscription.dropped

    def close(self) -> None:
        """Stop tracing. Open spans end once the signals already queued have been handled."""
        self._subscription.close()

    def _on_signal(self, signal: Signal) -> None:
        if self.dropped != self._dropped:
            # There is no telling whose signals they were, and any run's last may be among them.
            self._dropped = self.dropped
            self._end_all(signal.timestamp)
        if signal.type in ("run.started", "run.resumed"):
            self._begin(signal)
        elif signal.type in ("run.finished", "run.waiting", "run.suspended"):
            self._end(signal)
        elif spans := self._runs.get(signal.run_id):
            spans.handle(signal)

    def _begin(self, signal: Signal) -> None:
        run_id = signal.run_id
        if earlier := self._runs.pop(run_id, None):
            earlier.end(signal.timestamp, "suspended")
        parent = TraceContextTextMapPropagator().extract(signal.data.trace, Context())
        if first := self._first_spans.get(run_id):
            parent = trace.set_span_in_context(NonRecordingSpan(first), parent)
        spans = self._runs[run_id] = RunSpans(self._options, signal, parent)
        if not (first or signal.data.trace):
            self._first_spans[run_id] = spans.root.get_span_context()
            if len(self._first_spans) > _REMEMBERED_RUNS:
                self._first_spans.popitem(last=False)

    def _end(self, signal: Signal) -> None:
        if signal.type == "run.finished":
            self._first_spans.pop(signal.run_id, None)
        if (spans := self._runs.pop(signal.run_id, None)) is None:
            return
        if signal.type == "run.suspended":
            spans.end(signal.timestamp, "suspended")
        else:
            spans.end(signal.timestamp, signal.data.result.status, signal.data.result.error)

    def _finished(self, subscription: Any) -> None:
        self._forget_subscription(subscription)
        self._end_all(self._clock.now())

    def _end_all(self, at: float) -> None:
        while self._runs:
            self._runs.popitem()[1].end(at, "untraced")


def _current_headers() -> dict[str, str]:
    # Not the global propagator, which would also put the host's baggage into the store.
    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return headers
