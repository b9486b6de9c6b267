"""OpenTelemetry spans in OTLP: as lines of JSON for a file, or as protobuf over HTTP for a collector."""

import base64
import contextlib
import itertools
import json
import logging
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import requests
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from ipw._secrets import masked
from ipw.errors import IpwError

# A collector reads lines of up to 1 MiB.
_BATCH_SPANS = 256

# The library's own messages can quote a header's key.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


def lines_of(spans: Iterator[ReadableSpan]) -> Iterator[str]:
    """A request on each line."""
    for batch in _batches(spans):
        request = MessageToDict(encode_spans(batch), use_integers_for_enums=True)
        # OTLP's JSON has ids in hex, where protobuf's has base64.
        for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[name] = base64.b64decode(span[name]).hex()
        yield json.dumps(request, separators=(",", ":")) + "\n"


def send(spans: Iterator[ReadableSpan], url: str) -> None:
    """Raise unless the collector at `url` takes every span."""
    session, sent = _Session(), 0
    exporter = OTLPSpanExporter(url, session=session)
    with contextlib.ExitStack() as stack:
        stack.callback(exporter.shutdown)
        for batch in _batches(spans):
            session.last = None
            failed = exporter.export(batch) is SpanExportResult.FAILURE
            if (fault := _fault(session.last)) or failed:
                raise IpwError(
                    f"Cannot send the spans to {masked(url)}: {fault or 'no request could be made'}. "
                    f"{sent:,} spans had been sent before.\n"
                    "Name a collector that takes OTLP over HTTP, usually on port 4318, and give any key in "
                    "OTEL_EXPORTER_OTLP_HEADERS. Or write a file with --output."
                )
            sent += len(batch)


class _Session(requests.Session):
    """Keeps its last outcome, since the exporter takes a redirect, a web page or a partial refusal for a success."""

    last: requests.Response | OSError | None = None

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        try:
            self.last = response = super().send(request, **options)
        except OSError as error:
            self.last = error
            raise
        return response


def _fault(last: requests.Response | OSError | None) -> str | None:
    if not isinstance(last, requests.Response):
        return f"it gave no answer ({type(last).__name__})" if last else None
    if last.status_code >= HTTPStatus.MULTIPLE_CHOICES:
        return f"it answered {last.status_code}"
    if "html" in last.headers.get("content-type", ""):
        return "it answered with a web page"
    # Some backends answer in JSON of their own.
    with contextlib.suppress(DecodeError):
        if (partial := ExportTraceServiceResponse.FromString(last.content).partial_success).rejected_spans:
            return f"it rejected {partial.rejected_spans:,} spans ({partial.error_message!r:.200})"
    return None


def _batches(spans: Iterator[ReadableSpan]) -> Iterator[list[ReadableSpan]]:
    while batch := list(itertools.islice(spans, _BATCH_SPANS)):
        yield batch
