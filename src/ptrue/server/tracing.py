"""OpenTelemetry spans in the GenAI conventions. They hold no text unless that is asked for."""

import json
import os
import time
from collections.abc import Sequence
from typing import Any

from opentelemetry import propagate
from opentelemetry import trace as otel

from ptrue.server.apis.api import present
from ptrue.server.asking import Asked
from ptrue.server.errors import log
from ptrue.server.exchange import Exchange
from ptrue.version import __version__

WITH_TEXT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_LONGEST_NAME = 200
_MOST_TURNS = 200


def export_spans() -> None:
    """For a process of the gateway's own. The usual OTEL_ variables say where to, and how."""
    if not any(map(os.environ.get, _ENDPOINTS)):
        return
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        log.warning('No spans are sent, as the `otel` extra is absent: pip install ".[otel]"')
        return
    name = os.environ.get("OTEL_SERVICE_NAME", "ptrue")
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    otel.set_tracer_provider(provider)


class Trace:
    """One request's span, made once it is over, so that no token waits for it."""

    def __init__(self, asked: Asked, mode: str, route: str) -> None:
        self._asked, self._began = asked, time.time_ns()
        self._about = {"ptrue.mode": mode, "ptrue.route": route or None}

    def answered(self, reply: str | None, ids: Sequence[str], judged: Sequence[Exchange]) -> None:
        if not (span := self._span()).is_recording():
            return
        first = judged[0]
        result, reading = first.result, first.reading
        read, written = (reading and reading.usage) or (None, None)
        figures: dict[str, Any] = {
            "gen_ai.response.id": reply,
            "gen_ai.response.model": reading and reading.served_as,
            "gen_ai.usage.input_tokens": read,
            "gen_ai.usage.output_tokens": written,
            "ptrue.id": ids[0],
            "ptrue.confidence": result.confidence,
            "ptrue.decision": result.decision,
            "ptrue.certified": result.certified,
            "ptrue.held": first.held,
            "ptrue.caveats": result.caveats or None,
        }
        span.set_attributes(present(figures))
        for id, one in zip(ids, judged, strict=True):
            score = {"value": one.result.confidence, "label": one.result.decision}
            event = {f"gen_ai.evaluation.score.{name}": value for name, value in score.items()}
            about = {"gen_ai.evaluation.name": "ptrue", "gen_ai.response.id": reply, "ptrue.id": id}
            span.add_event("gen_ai.evaluation.result", present(event | about))
        if os.environ.get(WITH_TEXT, "").lower() in ("true", "span_only", "span_and_event"):
            turns = [(turn.role, turn.text) for turn in first.row.messages[-_MOST_TURNS:]]
            answers = [("assistant", one.result.answer) for one in judged if not one.held]
            span.set_attribute("gen_ai.input.messages", _messages(turns))
            span.set_attribute("gen_ai.output.messages", _messages(answers))
        span.end()

    def failed(self, error: Exception) -> None:
        """An error's message may quote the request, so only its code is given."""
        span = self._span()
        span.set_attribute("error.type", getattr(error, "code", None) or type(error).__name__)
        span.set_status(otel.StatusCode.ERROR)
        span.end()

    def _span(self) -> otel.Span:
        asked = self._asked
        model = (asked.model or "")[:_LONGEST_NAME]
        about = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "anthropic" if asked.api.route == "/messages" else "openai",
            "gen_ai.request.model": model or None,
            "openinference.span.kind": "LLM",  # Phoenix sorts spans by this.
        }
        return otel.get_tracer("ptrue", __version__).start_span(
            f"chat {model}".strip(),
            propagate.extract(asked.origin.headers),
            otel.SpanKind.CLIENT,
            present(about | self._about),
            start_time=self._began,
        )


def _messages(turns: Sequence[tuple[str, str]]) -> str:
    listed = [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in turns]
    return json.dumps(listed)
