"""Read back the file that the sampler appends to."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ipw.energy import Device, Gap, Readings
from ipw.telemetry._gaps import mark_of, read_reasons
from ipw.telemetry._poller import HEADER
from ipw.telemetry._remote.timeline import Timeline, timeline_of

_NAMES = HEADER.strip().split(",")
_TYPES = dict.fromkeys(("unix", "joules", "watts", "window_seconds"), pa.float64())
_TYPES |= dict.fromkeys(("utilization", "processes", "throttled"), pa.float32())
_TYPES |= {"device": pa.dictionary(pa.int32(), pa.string())}
_WHOLE_ROW = re.compile(
    rb"(?m)^[\d.]{1,20},[\w.:@-]+(?:,(?:-?\d+(?:\.\d+)?(?:e[-+]\d+)?)?){%d}\r?\n" % (len(_NAMES) - 2)
)
_BLOCK_BYTES = 1 << 23


class ReadingsFile:
    """The rows of one recording. A torn last line is left out; so are damaged ones, which are counted."""

    def __init__(self, path: Path) -> None:
        self.damaged_rows = 0
        self._reasons = read_reasons(path)
        self._table = pa.concat_tables([pa.schema(_TYPES).empty_table(), *map(self._parse, _blocks(path))])

    def close(self) -> None:
        """Give the rows' memory back to the system, which Arrow would otherwise keep."""
        del self._table
        pa.default_memory_pool().release_unused()

    def _parse(self, block: bytes) -> pa.Table:
        try:
            return _table(block)
        except pa.ArrowInvalid:
            whole = [row for row in _WHOLE_ROW.findall(block) if row.partition(b",")[0].count(b".") < 2]
            self.damaged_rows += block.count(b"\n") - len(whole)
            return _table(b"".join(whole))

    def timeline(self, device: Device) -> Timeline:
        """How the rows of a remote meter's device lie in this machine's time."""
        assert device.meter
        return timeline_of(device.meter, self._numbered(device.id), self._numbered)

    def gaps(self, device: Device, timeline: Timeline | None = None) -> list[Gap]:
        """Where reads of the device's counter or of its power failed, and why."""
        gaps = []
        for column in ("joules", "watts"):
            if not len((marks := self._numbered(mark_of(device.id, column)))["row"]):
                continue
            own = self._numbered(device.id, column)
            unix = timeline.unix if timeline else own["unix"]
            read = np.isfinite(own[column] + unix)
            start, end = np.r_[-np.inf, unix[read]], np.r_[unix[read], np.inf]
            if (column == "watts") == (device.source == "power"):
                # A value that stood still was seen later than it was written.
                start[:-1] = np.fmax(start[:-1], (unix - own["window_seconds"])[read])
            places, firsts = np.unique(np.searchsorted(own["row"][read], marks["row"]), return_index=True)
            for place, number in zip(places, marks["window_seconds"][firsts], strict=True):
                reason = self._reasons.get(number, "the message was not kept")
                gaps.append(Gap(column, reason, float(start[place]), float(end[place])))
        return gaps

    def _numbered(self, id: str, *columns: str) -> dict[str, np.ndarray]:
        own = pc.is_in(self._table["device"], pa.array([id]))
        rows = self._table.select(["unix", "window_seconds", *columns]).filter(own)
        return {name: rows[name].to_numpy() for name in rows.column_names} | {"row": np.flatnonzero(own.to_numpy())}

    def of(self, device: Device, timeline: Timeline | None = None) -> tuple[Readings, dict[str, np.ndarray]]:
        """The device's readings, and its other columns for the same rows."""
        rows = self._table.filter(pc.field("device") == device.id).drop_columns("device")
        columns = {name: rows[name].to_numpy() for name in rows.column_names}
        if timeline:
            columns["unix"] = timeline.unix
        # A row whose time is out of order cannot be placed, and which of two is wrong cannot be told.
        forward = np.diff(columns["unix"], prepend=-np.inf, append=np.inf) >= 0
        sound = forward[:-1] & forward[1:] & ~np.isinf(columns["joules"]) & ~np.isinf(columns["watts"])
        sound &= columns["unix"] >= np.maximum.accumulate(np.where(sound, columns["unix"], -np.inf))
        self.damaged_rows += int((~sound).sum())
        columns = {name: values[sound] for name, values in columns.items()}
        return Readings(*(columns.pop(name) for name in ("unix", "joules", "watts", "window_seconds"))), columns


def _blocks(path: Path) -> Iterator[bytes]:
    if path.exists():
        with path.open("rb") as file:
            file.readline()
            while block := file.read(_BLOCK_BYTES) + file.readline():
                yield block[: block.rfind(b"\n") + 1]
                if not block.endswith(b"\n"):
                    return


def _table(rows: bytes) -> pa.Table:
    return pyarrow.csv.read_csv(
        pa.BufferReader(rows or b"\n"),
        pyarrow.csv.ReadOptions(column_names=_NAMES),
        pyarrow.csv.ParseOptions(quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=_TYPES, include_columns=list(_TYPES)),
    )
