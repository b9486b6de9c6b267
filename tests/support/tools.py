"""Invented documents, a loopback web site, and a way to call tools through the real agent."""

import contextlib
import io
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openpyxl

from ipw.agents.react import React
from tests.support.server import calls, say

MCP_COMMAND = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]


def agent_for(server, *tools, **options):
    return React("scripted", tools, base_url=server.url, **options)


def use(agent, server, *pairs):
    """Have the scripted model make these calls in one turn. Gives the observations, and the result."""
    server.requests.clear()
    server.script = [calls(*pairs), say("done")]
    result = agent.run("Go.")
    return [step.observation for step in result.trajectory[:-1]], result


def observe(agent, server, tool, /, **arguments):
    return use(agent, server, (tool, arguments))[0][0]


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def xlsx(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def docx(text):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    body = f'<w:document xmlns:w="{space}"><w:body><w:p><w:r><w:t>{text}</w:t></w:r></w:p></w:body></w:document>'
    return zipped({"word/document.xml": body})


def pptx(title):
    from pptx import Presentation

    deck = Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = title
    deck.save(data := io.BytesIO())
    return data.getvalue()


def pdf(text):
    content = f"BT /F1 12 Tf 72 700 Td ({text}) Tj ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents 4 0 R /Resources <</Font <</F1 5 0 R>>>> >>",
        f"<< /Length {len(content)} >>\nstream\n{content}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    out, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(out):010} 00000 n \n"
        out += f"{number} 0 obj\n{body}\nendobj\n"
    return f"{out}{table}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{len(out)}\n%%EOF".encode()


def png():
    from PIL import Image

    Image.new("RGB", (2, 2), "red").save(data := io.BytesIO(), "PNG")
    return data.getvalue()


def eventually(condition, seconds=20):
    end = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < end:
        time.sleep(0.02)
    return value


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Host"]))
        body, status, headers = self.server.pages.get(self.path.partition("?")[0], (b"", 404, {}))
        if body is None:
            self.server.closed.wait()
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body.encode() if isinstance(body, str) else body)


class Site(ThreadingHTTPServer):
    """A web site on loopback. A page whose body is None never answers."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.pages, self.seen, self.closed = f"http://127.0.0.1:{self.server_port}", {}, [], threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def add(self, path, body="", status=200, content_type="text/html", **headers):
        self.pages[path] = (body, status, {"content_type": content_type, **headers})
        return self.url + path

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()
