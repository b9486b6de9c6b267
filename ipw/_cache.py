"""Where ipw keeps what outlasts a run."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """It may not exist yet."""
    return Path(os.environ.get("IPW_CACHE_DIR") or platformdirs.user_cache_dir("ipw"))
