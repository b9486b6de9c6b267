"""How the queries are run, and where the results go."""

from dataclasses import dataclass

from ipw._settings.field import setting


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Run"""

    concurrency: int = setting(1, "Queries in flight at once.", at_least=1, at_most=1024)
    repeats: int = setting(1, "Whole passes over the questions.", metavar="K", at_least=1)
    max_cost: float | None = setting(None, "Stop once a hosted model has cost this much.", metavar="USD", above=0)
    wait_for_server: float = setting(
        0.0, "Seconds to wait, unmetered, for a server that is down.", metavar="S", at_least=0, at_most=1e6
    )
    output_dir: str = setting("results", "Where the run's folder is made.", metavar="DIR")
