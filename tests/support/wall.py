"""Stand-ins for meters that are asked over HTTP, and a slow plug's readings made without waiting."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd

from tests.support.files import outside_data
from tests.support.readings import readings


class Site:
    """`reply(request)` gives a body, or status, headers and body. `asked` has every path."""

    def __init__(self, reply):
        self.reply, self.asked, site = reply, [], self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_GET(self):
                site.asked.append(self.path)
                given = site.reply(self)
                status, headers, body = given if isinstance(given, tuple) else (200, {}, given)
                body = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def polled(rng, joules_at, start, end, step, tells="mean", poll=0.25):
    """What the sampler writes of a source that moves each `step`, and tells the `mean`, a `moment` or a `count`."""
    unix = start + np.cumsum(poll * rng.uniform(0.8, 1.2, int((end - start) / poll)))
    phase = start + rng.uniform(0, step)
    told = (unix - phase) // step * step + phase
    window = np.r_[np.nan, np.diff(unix)]
    if tells == "count":
        return readings(unix, joules=1e6 + joules_at(told), window=window)
    over = step if tells == "mean" else 0.1
    return readings(unix, watts=np.round((joules_at(told) - joules_at(told - over)) / over, 1), window=window)


SHUNTS = ("square-3090", "square-A100", "step-4090", "step-A100")


class Shunt:
    """A real GPU's watts in each millisecond. It rests as long as is asked before and after them."""

    def __init__(self, name):
        unix, self.watts = pd.read_csv(outside_data(f"energy/{name}-meter-1ms.csv")).to_numpy().T
        marks = pd.read_csv(outside_data(f"energy/{name}-timestamps.csv")).iloc[:, 0] / 1e6
        self.start, self.end = marks.min(), marks.max()
        self._unix = np.r_[unix[0] - 100, unix, unix[-1] + 100]
        watts = np.r_[self.watts[:500].mean(), self.watts[:-1], self.watts[-500:].mean()]
        self._joules = np.r_[0, np.cumsum(watts * np.diff(self._unix))]

    def joules_at(self, unix):
        return np.interp(unix, self._unix, self._joules)
