"""Read back the file that the sampler appends to."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ipw.energy._curve import Readings
from ipw.energy._device import Device


def read_readings(path: Path, devices: list[Device]) -> dict[Device, Readings]:
    """Each device's readings. A torn last line is left out."""
    data = path.read_bytes() if path.exists() else b""
    types = {"device": pa.string(), "unix": pa.float64(), "joules": pa.float64(), "watts": pa.float64()}
    options = pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types))
    whole = data[: data.rfind(b"\n") + 1]
    table = (
        pyarrow.csv.read_csv(pa.BufferReader(whole), convert_options=options)
        if whole
        else pa.schema(types).empty_table()
    )
    rows = {device: table.filter(pc.field("device") == device.id) for device in devices}
    return {device: Readings(*(own[c].to_numpy() for c in ("unix", "joules", "watts"))) for device, own in rows.items()}
