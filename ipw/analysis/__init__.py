"""From a run folder to tables and metrics."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.analysis._attempts import replaced_in_words
    from ipw.analysis._breakdowns import outcomes
    from ipw.analysis._compare import Comparison, compare
    from ipw.analysis._electricity import electricity_in_words, with_electricity
    from ipw.analysis._figures import counted, dollars, figure, listed, percent, with_interval
    from ipw.analysis._forecast import needed, totals
    from ipw.analysis._journal import read_journal
    from ipw.analysis._likeness import machine_of, worded
    from ipw.analysis._measures import chosen_metrics
    from ipw.analysis._metering import Metered, Sensed, source_of, work_of
    from ipw.analysis._power import Power, power_of
    from ipw.analysis._results import Results, load, with_carbon
    from ipw.analysis._route.whole import Routing, route
    from ipw.analysis._rows import in_flight, numbers
    from ipw.analysis._steps import Steps, stories_of
    from ipw.analysis._summary import plain
    from ipw.analysis._unseen import OF_MODEL_CALLS
else:
    __getattr__, __dir__ = on_first_use(__name__)
