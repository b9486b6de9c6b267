"""The last result for each hardware, server and model, which later runs cite."""

import hashlib
import json
from pathlib import Path

from ipw._cache import cache_folder
from ipw._records.run import MachineFacts
from ipw._records.verification import Check, Verification
from ipw.store import replace_file


def keep(record: MachineFacts, result: Verification) -> None:
    """Keep `result` for every later run with these facts."""
    (path := _path(record)).parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, lambda partial: partial.write_text(json.dumps(_cited(result), indent=2)))


def kept(record: MachineFacts) -> Verification | None:
    """What was kept for a run with this record. A damaged file counts as none."""
    try:
        return _cited(json.loads(_path(record).read_text(), parse_constant=int))
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _cited(result: object) -> Verification | None:
    match result:
        case {"holds": bool() as holds, "checks": list() as checks, "date": str() as date, "sentence": str() as said}:
            checks = [{key: check[key] for key in Check.__annotations__} for check in checks]
            return {"holds": holds, "checks": checks, "date": date, "sentence": said}
    return None


def _path(record: MachineFacts) -> Path:
    """The address has no part in it, since a server may take another port each time it starts."""
    identity = [
        record["model"],
        record["energy_scope"],
        [record["server"].get(key) for key in ("software", "version", "model", "quantization", "gpu", "threads")],
        [record["hardware"][key] for key in ("host", "cpu", "logical_cpus")],
        [[device.get(key) for key in ("name", "uuid", "sensor", "source")] for device in record["sensors"]["devices"]],
    ]
    return cache_folder() / "verified" / f"{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]}.json"
