"""Copy a meter's readings into a recording, by the meter's own clock, with samples of that clock among them."""

import dataclasses
import logging
import math
import re
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ipw._records.note import Note, sensor_notes
from ipw._records.sensors import Probe
from ipw._text import inert
from ipw.energy import is_slow
from ipw.errors import IpwError, UsageError
from ipw.telemetry._clock import now
from ipw.telemetry._gaps import MOST_REASONS, append_reason
from ipw.telemetry._poller import POWER_LINGER_SECONDS
from ipw.telemetry._reader import shown
from ipw.telemetry._remote import marks
from ipw.telemetry._remote.wire import About, Batch, claim_of
from ipw.telemetry.sensors._channel import COLUMNS

if TYPE_CHECKING:
    from ipw.telemetry._remote.link import Link

_POLL_SECONDS = 0.25
_FIRST_CLOCK_SAMPLES = 8
# How long a run goes on without its meter, and how long its end waits for the last readings.
MOST_SILENT_SECONDS, LAST_WAIT_SECONDS = 120.0, 15.0
_ROW = re.compile(rf"(?am)^([\d.]+),([\w.-]+)((?::no-\w+)?(?:,[-+.e\d]*){{{len(COLUMNS) + 1}}})$")

_log = logging.getLogger("ipw")


class Follower:
    """Greets the meter at once. A thread is enough to follow it, since the meter keeps what a stall delays.

    `name` sets its devices apart from other machines'. Those that `claimed` holds are left out, and its own are added.
    """

    def __init__(self, link: "Link", name: str, claimed: set[str]) -> None:
        self._link, self.name = link, name
        self.about = about = link.about()
        own = [device for device in about.devices + about.machines if claim_of(about.kernel, device) not in claimed]
        if not own:
            raise UsageError(f"The meter at {link.url} reads only what another --meter does. Leave one out.")
        claimed |= {claim_of(about.kernel, device) for device in own}
        self._ids = {device.id for device in own}
        # The machine is in the name so that resume and compare, which go by names, tell two hosts apart.
        self.devices = [
            dataclasses.replace(d, id=f"{name}-{d.id}", name=inert(f"{d.name} on host {about.machine}"), meter=name)
            for d in own
        ]
        self.probe = {f"{name}-{id}": cast(Probe, found) for id, found in about.probe.items() if id in self._ids}
        notes = about.warning_records or sensor_notes(about.warnings, [])
        self.notes = [Note(inert(note.code), f"On {name}: {inert(note.cause)}", inert(note.remedy)) for note in notes]
        self._reasons: set[int] = set()
        # A counter that ticks, and averaged power, tell of the work a little after it.
        late = any(d.kind == "gpu" or d.source == "power" for d in own)
        self._linger_seconds = POWER_LINGER_SECONDS if late else _POLL_SECONDS
        self._linger_seconds += max((d.tick_seconds or 0 for d in own if is_slow(d)), default=0)
        self.failure: str | None = None
        # Roughly how far the meter's clock is ahead.
        self.ahead_seconds = 0.0
        self._place: int | None = None
        self._wanted_until = self._deadline = math.inf
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._follow, name=f"ipw-{name}", daemon=True)

    def start(self, path: Path) -> None:
        """Append to `path` from now on."""
        self._path = path
        for _ in range(_FIRST_CLOCK_SAMPLES):
            self._fetch()
        self._thread.start()

    def end(self) -> None:
        """The work is over: fetch what a late sensor still has to say of it, and no more."""
        if not self._ended.is_set():
            self._wanted_until, self._deadline = now() + self._linger_seconds, now() + LAST_WAIT_SECONDS
            self._deadline += self._linger_seconds
            self._ended.set()

    def wait(self) -> None:
        """After `end`: until the last readings are in, or the time for them is up."""
        try:
            if self._thread.is_alive():
                self._thread.join(max(0, self._deadline - now()))
        finally:
            self._deadline = -math.inf

    def _follow(self) -> None:
        silent_since, complete_until = None, now()
        while complete_until < self._wanted_until and now() < self._deadline and not self.failure:
            asked = now()
            try:
                if self._fetch().more:
                    continue
                silent_since, complete_until = None, asked
            except OSError as error:
                self.failure = f"Cannot write {self._path}: {error.strerror}. Make room."
            except IpwError as error:
                if self.failure:
                    return
                if silent_since is None:
                    silent_since = asked
                    _log.warning("The meter at %s does not answer. Its readings will be fetched later.", self._link.url)
                elif now() - silent_since > MOST_SILENT_SECONDS:
                    self.failure = f"No readings came for {MOST_SILENT_SECONDS:.0f} s. {error}"
            if self._ended.wait(_POLL_SECONDS):
                time.sleep(_POLL_SECONDS / 4)

    def _fetch(self) -> Batch:
        asked, batch, answered = now(), self._link.batch(self._place), now()
        if batch.instance != self.about.instance:
            self._restarted(self._link.about())
            self._append(marks.row(self.name, marks.RESTARTED, batch.unix))
            return dataclasses.replace(batch, more=True)
        rows = [
            marks.row(self.name, marks.DROPPED, batch.unix) * (self._place not in (None, batch.start)),
            marks.row(self.name, marks.ASKED, batch.unix, asked),
            marks.row(self.name, marks.ANSWERED, batch.unix, answered),
            *(f"{unix},{self.name}-{id}{rest}\n" for unix, id, rest in _ROW.findall(batch.rows) if id in self._ids),
        ]
        for number in batch.reasons.keys() - self._reasons:
            if len(self._reasons) < 2 * MOST_REASONS * len(self.about.probe) and now() < self._deadline:
                self._reasons.add(number)
                append_reason(self._path, number, shown(batch.reasons[number]))
        self._append("".join(rows))
        self._place, self.ahead_seconds = batch.end, batch.unix - answered
        return batch

    def _restarted(self, about: About) -> None:
        def identity(about: About) -> object:
            return about.machine, [(d.id, d.uuid, d.sensor, d.source) for d in about.devices + about.machines]

        if identity(about) != identity(self.about):
            self.failure = f"The meter at {self._link.url} came back with other sensors. Start it as it was before."
            raise IpwError(self.failure)
        self.about, self._place = about, 0

    def _append(self, rows: str) -> None:
        # One write each, since the sampler's process appends to the same file. A late reply finds the books closed.
        if now() < self._deadline:
            with self._path.open("ab") as file:
                file.write(rows.encode())
