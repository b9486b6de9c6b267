"""Results for people: the terminal and the files."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.report._export import export
    from ipw.report._files import rebuild, write_comparison, write_route
    from ipw.report._forecast import forecast_as_text
    from ipw.report._gate import print_gate, pull_request
    from ipw.report._progress import Progress, ProgressDisplay
    from ipw.report._terminal import print_comparison, print_query, print_route, print_summary
else:
    __getattr__, __dir__ = on_first_use(__name__)
