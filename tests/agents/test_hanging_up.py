"""A stopped query closes its connection, however slowly the reply drips, and connections are otherwise kept."""

import contextlib
import io
import resource
import select
import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import psutil
import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIResponses
from agno.models.openai.like import OpenAILike

from ipw.agents import Episode
from ipw.agents.react import React
from ipw.errors import QueryTimeoutError
from tests.support.server import ScriptedServer, _Handler, say

PATIENCE_SECONDS = 30
STARTS = {
    "headers": b"HTTP/1.1 200 OK\r\nX-Slow: ",
    "body": b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 99999\r\n\r\n",
    "stream": b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n: ",
}


class Dripping(_Handler):
    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.ports.append(self.client_address[1])
        if b"ready" in body:
            self.rfile, real = io.BytesIO(body), self.rfile
            super().do_POST()
            self.rfile = real
            return
        self.close_connection = True
        self.wfile.write(server.start)
        server.dripping.set()
        with contextlib.suppress(OSError):
            while not select.select([self.connection], [], [], 0.02)[0]:
                self.wfile.write(b" ")
        server.hung_up.set()


@pytest.fixture
def server():
    with contextlib.closing(ScriptedServer([say("ready")])) as own:
        own.RequestHandlerClass, own.start, own.ports = Dripping, STARTS["body"], []
        own.dripping, own.hung_up = threading.Event(), threading.Event()
        yield own


def through_the_proxy(stream):
    def agent(question, base_url, api_key):
        body = {"model": "m", "messages": [{"role": "user", "content": question}], "stream": stream}
        headers = {"Authorization": f"Bearer {api_key}"}
        return httpx.post(f"{base_url}/chat/completions", json=body, headers=headers, trust_env=False, timeout=60).text

    return agent


def stopped_while_dripping(agent, server):
    episode = Episode()
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(agent._run, episode, "Hi", None, {})
        try:
            assert server.dripping.wait(PATIENCE_SECONDS)
            episode.stop()
            assert server.hung_up.wait(PATIENCE_SECONDS)
        finally:
            if not server.hung_up.is_set():
                server.close()
        assert isinstance(outcome.exception(), QueryTimeoutError)
    assert not episode.flags


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "part"), [("simple", "headers"), ("agno", "body"), *(("proxy", p) for p in STARTS)])
def test_a_run_hangs_up_at_the_timeout(run, server, kind, part):
    server.start = STARTS[part]
    own = Agent(model=OpenAILike(id="scripted", base_url=server.url, api_key="none"))
    agent = {"simple": "simple", "agno": own, "proxy": through_the_proxy(part == "stream")}[kind]
    results = run(agent=agent, max_queries=1, query_timeout=1)
    assert list(results.queries.status) == ["timeout"]
    assert not server.dripping.is_set() or server.hung_up.wait(PATIENCE_SECONDS)


@pytest.mark.parametrize("part", STARTS)
@pytest.mark.parametrize("kind", [OpenAILike, OpenAIResponses])
def test_a_stop_hangs_up_at_once(server, kind, part):
    server.start = STARTS[part]
    stopped_while_dripping(React(kind(id="m", base_url=server.url, api_key="none"), stream=part == "stream"), server)


def test_a_connection_is_used_again_and_can_still_be_hung_up(server):
    agent = React("m", base_url=server.url)
    assert agent.run("ready").content == agent.run("ready").content == "ready"
    stopped_while_dripping(agent, server)
    assert agent.run("ready").content == "ready"
    assert len(set(server.ports[:3])) == 1 and server.ports[3] != server.ports[0]


def test_a_connection_that_the_server_closed_is_replaced_without_a_retry(server):
    agent = React("m", base_url=server.url, max_retries=0)
    agent.run("ready")
    for connection in list(server._open):
        with contextlib.suppress(OSError):
            connection.shutdown(2)
    assert agent.run("ready").content == "ready"


def test_a_proxy_from_the_environment_is_used_and_hung_up(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "")
    with contextlib.closing(ScriptedServer()) as behind:
        monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
        stopped_while_dripping(React(OpenAILike(id="m", base_url=behind.url, api_key="none")), server)
        assert not behind.requests


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_users_client_keeps_its_trust_and_is_hung_up_over_tls(server):
    made = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*made.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("cert", "key")
    server.get_request = lambda: (context.wrap_socket((new := server.socket.accept())[0], server_side=True), new[1])
    trust = ssl.create_default_context(cafile="cert")
    with openai.DefaultHttpxClient(verify=trust, trust_env=False) as http:
        url = server.url.replace("http", "https")
        agent = React(OpenAILike(id="m", base_url=url, api_key="none", client_params={"http_client": http}))
        assert agent.run("ready").content == "ready"
        stopped_while_dripping(agent, server)


@pytest.mark.slow
def test_a_run_raises_the_limit_on_open_files(run):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    low = psutil.Process().num_fds() + 50
    crowd = threading.Barrier(low, timeout=PATIENCE_SECONDS)
    with contextlib.closing(ScriptedServer(lambda _: [crowd.wait(), say("7")][1])) as own:
        resource.setrlimit(resource.RLIMIT_NOFILE, (low, before[1]))
        try:
            results = run(agent="simple", base_url=own.url, concurrency=low, max_queries=low, max_retries=0)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, before)
    assert set(results.queries.status) == {"ok"}


@pytest.mark.slow
def test_a_concurrency_past_the_hard_limit_is_refused(server):
    line = f"ulimit -n 200; exec {sys.executable} -m ipw run --model m --base-url {server.url} --concurrency 256"
    ended = subprocess.run(["sh", "-c", line], capture_output=True, text=True)
    assert ended.returncode == 2 and "ulimit -Hn" in ended.stderr
