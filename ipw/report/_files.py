"""Write a run's derived files."""

from ipw.analysis._results import Results, load
from ipw.store._folder import RunFolder


def rebuild(folder: RunFolder) -> Results:
    """Derive the tables and the summary again, and write them."""
    results = load(folder.path)
    folder.write_table("queries", results.queries)
    folder.write_table("spans", results.spans)
    folder.write_summary(results.summary)
    return results
