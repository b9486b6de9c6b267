"""Unix time that never steps: the machine's monotonic clock, anchored once."""

import time

# The monotonic clock is the same in every process, so a helper given this number tells the same time.
ANCHOR_SECONDS = time.time() - time.perf_counter()


def now() -> float:
    """Unix seconds."""
    return ANCHOR_SECONDS + time.perf_counter()
