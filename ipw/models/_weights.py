"""Find, fetch or make the GGUF file that an embedded model spec names."""

import logging
import os
from pathlib import Path

import filelock

from ipw._cache import cache_folder
from ipw.errors import UsageError

DEMONSTRATION_REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEMONSTRATION_NAME = "SmolLM2-135M-Instruct"

_log = logging.getLogger("ipw")


def weights_path(spec: str) -> Path:
    """The file for `local`, `hf:ORG/REPO/FILE.gguf` or a path."""
    if spec == "local":
        return _demonstration_weights()
    path = _from_hub(spec) if spec.startswith("hf:") else Path(spec).expanduser()
    if not path.is_file():
        raise UsageError(f"There is no model file {path}. Check the path given to --model.")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise UsageError(f"{path} is not a GGUF file. Download it again, or name another with --model.")
    return path


def _from_hub(spec: str) -> Path:
    from ipw._hub import download

    parts = spec.removeprefix("hf:").split("/", 2)
    if len(parts) < 3 or not spec.lower().endswith(".gguf"):
        raise UsageError(f"{spec!r} names no GGUF file. Write hf:ORG/REPO/FILE.gguf.")
    return download("/".join(parts[:2]), parts[2])


def _demonstration_weights() -> Path:
    folder = cache_folder()
    path = folder / f"{DEMONSTRATION_NAME}-Q8_0.gguf"
    if path.exists():
        return path

    from ipw._hub import download
    from ipw.models._convert import FILES, convert

    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _log.info("Downloading %s (270 MB, once) and converting it into %s", DEMONSTRATION_NAME, folder)
            files = {name: download(DEMONSTRATION_REPOSITORY, name) for name in FILES}
            # The real name appears only on a whole file; an interrupted one is overwritten next time.
            partial = path.with_suffix(".partial")
            convert(files, DEMONSTRATION_NAME, partial)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    return path
