import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from tests.support.recorded import ESTIMATE, recorded

REJECTED = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "too old"})


@pytest.fixture(autouse=True)
def _no_collector_of_the_developers(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            server.spans += request.resource_spans[0].scope_spans[0].spans
            server.asked.append((self.path, self.headers["x-key"]))
            status, kind, body = server.answer
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans, server.asked, server.answer = [], [], (200, "application/x-protobuf", b"")
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def attributes(span):
    return {own.key: getattr(own.value, own.value.WhichOneof("value")) for own in span.attributes}


@pytest.mark.slow
def test_a_collector_gets_a_trace_for_each_query_with_its_joules(run, main, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=secret")
    results = run(max_queries=2)
    assert main("export", results.path, "--format", "otlp", "--endpoint", collector.url).returncode == 0
    assert collector.asked == [("/v1/traces", "secret")] and not (results.path / "export").exists()
    roots = [span for span in collector.spans if not span.parent_span_id]
    assert [span.name for span in roots] == ["invoke_agent react"] * 2
    assert len({span.span_id for span in collector.spans}) == 8
    for root, row in zip(roots, results.queries.itertuples(), strict=True):
        calls = [own for own in collector.spans if (own.trace_id, own.parent_span_id) == (root.trace_id, root.span_id)]
        assert [span.name for span in calls] == ["chat scripted", "execute_tool calculator", "chat scripted"]
        whole, parts = attributes(root), [attributes(span) for span in calls]
        assert (whole["ipw.joules"], whole["gen_ai.evaluation.score.value"]) == (row.joules, row.correct)
        assert sum(part["ipw.joules"] for part in parts) + whole["ipw.overhead_joules"] == pytest.approx(row.joules)
        assert sum(part.get("gen_ai.usage.output_tokens", 0) for part in parts) == row.output_tokens
        assert {own["ipw.energy_source"] for own in [whole, *parts]} == {"estimated"}
        assert root.start_time_unix_nano <= calls[0].start_time_unix_nano < root.end_time_unix_nano
        assert (root.end_time_unix_nano - root.start_time_unix_nano) / 1e9 == pytest.approx(row.seconds)


def test_the_file_is_otlps_json_and_lacks_unknown_joules(main):
    known, unknown = recorded([10] * 100), recorded([10], devices=[ESTIMATE])
    (unknown / "readings-0.csv").write_text("")
    found = []
    for path in known, unknown:
        assert main("export", path, "--format", "otlp").returncode == 0
        requests = map(json.loads, (path / "export/otlp.jsonl").read_text().splitlines())
        found.append([span for own in requests for span in own["resourceSpans"][0]["scopeSpans"][0]["spans"]])
    first = found[0][0]
    assert len({bytes.fromhex(span["traceId"]) for span in found[0]}) == 100
    assert (len(first["traceId"]), len(first["spanId"]), first["kind"]) == (32, 16, 1)
    values = {own["key"]: own["value"] for own in first["attributes"]}
    assert values["ipw.joules"] == {"doubleValue": pytest.approx(10)}
    for span in found[1]:
        keys = {own["key"] for own in span["attributes"]}
        assert "ipw.joules" not in keys and "ipw.energy_note" in keys


@pytest.mark.slow
def test_the_variable_counts_only_when_this_format_is_asked_for(main, collector, monkeypatch, tmp_path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"{collector.url}/otel/")
    path = recorded([10])
    assert main("export", path).returncode == main("export", path, "--format", "otlp", "--output", "s").returncode == 0
    assert (tmp_path / "s").is_file() and not collector.asked
    assert main("export", path, "--format", "otlp").stdout.strip() == f"{collector.url}/otel/v1/traces"
    assert collector.asked == [("/otel/v1/traces", None)]


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((401, "text/plain", b""), "answered 401"),
        ((302, "text/plain", b""), "answered 302"),
        ((200, "text/html", b"<p>Log in</p>"), "a web page"),
        ((200, "application/x-protobuf", REJECTED.SerializeToString()), "rejected 2 spans ('too old')"),
        (None, "no answer"),
    ],
)
def test_spans_that_do_not_arrive_are_status_1(main, collector, monkeypatch, answer, said):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "30" if answer else "0.2")
    collector.answer = answer
    if not answer:
        collector.shutdown()
    url = collector.url.replace("//", "//me:password123@")
    ended = main("export", recorded([10]), "--format", "otlp", "--endpoint", url)
    assert ended.returncode == 1 and said in ended.stderr and "password123" not in ended.stderr


@pytest.mark.slow
def test_mistakes_are_refused_with_the_remedy(main, collector, monkeypatch):
    path = recorded([10])
    monkeypatch.setitem(sys.modules, "ipw.report._otlp", None)
    for arguments, remedy in [
        (f"--endpoint {collector.url}", "Add --format otlp"),
        (f"--format otlp --output {collector.url}", "--endpoint URL"),
        (f"--format otlp --endpoint {collector.url.removeprefix('http://')}", "http://"),
        ("--format otlp", ".[otel]"),
    ]:
        ended = main("export", path, *arguments.split())
        assert ended.returncode == 2 and remedy in ended.stderr
    assert not collector.asked
