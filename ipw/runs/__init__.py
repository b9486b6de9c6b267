"""Set a run up, record it, and report it."""
