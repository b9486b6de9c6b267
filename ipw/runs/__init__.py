"""Set a run up, record it, and report it."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.runs._doctor import examine
    from ipw.runs._forecast import Planner, plan
    from ipw.runs._meter import Meter
    from ipw.runs._record.gather import bring_up_to_date
    from ipw.runs._record.whole import record_command
    from ipw.runs._resume import go_on, resume
    from ipw.runs._run import Outcome, run, start
    from ipw.runs._scoring import score_again
    from ipw.runs._study.plan import read_plan
    from ipw.runs._study.whole import Study, carry_out, combine, preview, study
    from ipw.runs._verify.result import as_text
    from ipw.runs._verify.whole import verify
else:
    __getattr__, __dir__ = on_first_use(__name__)
