"""Poll this machine's sensors, and hand their latest readings to whoever may ask."""

import asyncio
import dataclasses
import hmac
import ipaddress
import logging
import secrets
import socket
import threading

from aiohttp import web
from aiohttp.typedefs import Handler

from ipw._records.note import Note
from ipw._settings.energy import SensorSettings
from ipw.errors import UsageError
from ipw.telemetry._clock import ANCHOR_SECONDS, now
from ipw.telemetry._poller import Recording, sample
from ipw.telemetry._remote import wire
from ipw.telemetry._sampling import offered_by, open_sensors

# For each device: what a new client is given, so that it has readings from before its first query.
_HISTORY_BYTES = 2048

_log = logging.getLogger("ipw")


class Buffer:
    """The latest rows. A place is a count of bytes since the first row, and stays valid as old rows are dropped."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._held, self._dropped = most_bytes, bytearray(), 0
        self._lock = threading.Lock()
        self.reasons: dict[int, str] = {}

    def add(self, rows: str) -> None:
        """Keep `rows`, at the cost of the oldest."""
        with self._lock:
            self._held += rows.encode()
            cut = self._row_at(len(self._held) - self._most_bytes)
            del self._held[:cut]
            self._dropped += cut

    def read(self, place: int) -> tuple[int, int, bool, str]:
        """Whole rows from `place` on: their start and end, and whether more follow. Below 0, it counts from the end."""
        with self._lock:
            start = self._row_at(place + len(self._held) if place < 0 else place - self._dropped)
            end = self._row_at(start + wire.MOST_BATCH_BYTES)
            return self._dropped + start, self._dropped + end, end < len(self._held), self._held[start:end].decode()

    def _row_at(self, index: int) -> int:
        """Where the first row starts that does not start before `index`."""
        return self._held.index(b"\n", min(index, len(self._held)) - 1) + 1 if index > 0 and self._held else 0


def serve_readings(settings: SensorSettings, host: str, port: int, buffer_bytes: int) -> None:
    """Serve until interrupted."""
    authorization = wire.authorization()
    if not authorization and not _is_loopback(host):
        raise UsageError(
            f"Other machines could read a meter on {host!r}, so it needs a token.\n"
            f"Set {wire.TOKEN_VARIABLE} here and on the client, or leave --host out and use an SSH tunnel."
        )
    with _listener(host, port) as listener:
        readers, facts = open_sensors(settings.sensors, offered_by(settings))
        buffer, ready = Buffer(buffer_bytes), threading.Event()
        recording = Recording(ANCHOR_SECONDS, buffer.add, buffer.reasons.__setitem__)
        threading.Thread(target=sample, args=(readers, recording, ready.set), daemon=True).start()
        ready.wait()
        devices = [reader.device for reader in readers]
        about = wire.About(
            wire.PROTOCOL,
            secrets.token_hex(8),
            wire.machine(),
            wire.kernel(),
            devices=[device for device in devices if device.kind != "machine"],
            machines=[device for device in devices if device.kind == "machine"],
            probe={id: dict(found) for id, found in facts["probe"].items()},
            warnings=facts["warnings"],
            warning_records=[Note(**record) for record in facts["warning_records"]],
        )
        for device in devices:
            _log.info("%s (%s): %s", device.id, device.name, "estimated" if device.source == "estimate" else "measured")
        for warning in about.warnings:
            _log.warning("Note: %s", warning)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        asyncio.run(_run(_application(about, buffer, authorization), listener, address))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --host or --port.") from error


def _application(about: wire.About, buffer: Buffer, authorization: str | None) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if authorization and not hmac.compare_digest(given, authorization.encode()):
            return web.Response(status=401, headers={"WWW-Authenticate": 'Bearer realm="ipw meter"'})
        return await handler(request)

    async def sensors(request: web.Request) -> web.Response:
        return web.json_response(dataclasses.asdict(about))

    async def readings(request: web.Request) -> web.Response:
        try:
            place = int(request.query.get("start", -_HISTORY_BYTES * len(about.probe)))
        except ValueError:
            return web.Response(status=400, text="start must be a whole number.")
        batch = wire.Batch(about.instance, now(), *buffer.read(place))
        if ":no-" in batch.rows:
            batch.reasons.update(buffer.reasons)
        return web.json_response(dataclasses.asdict(batch))

    application = web.Application(middlewares=[guard])
    application.add_routes([web.get("/sensors", sensors), web.get("/readings", readings)])
    return application


async def _run(application: web.Application, listener: socket.socket, address: str) -> None:
    # aiohttp would log a malformed request, and with it the token.
    silent = logging.Logger("silent", logging.CRITICAL + 1)
    runner = web.AppRunner(application, access_log=None, logger=silent)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    print(f"Serving on {address}. Stop with Ctrl-C.", flush=True)
    await asyncio.Event().wait()
