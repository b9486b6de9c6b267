"""Answer extraction and scorers. None keeps state, and a judge is passed in as a callable."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.scoring._case import Case, Verdict
    from ipw.scoring._scorer import Scorer, find_scorer
else:
    __getattr__, __dir__ = on_first_use(__name__)


__all__ = ["Case", "Verdict"]

# name -> a function from a `Case` to a `Verdict`
_BUILT_IN = {
    "auto": "ipw.scoring._auto:score",
    "choice": "ipw.scoring._choice:score",
    "exact": "ipw.scoring._exact:score",
    "f1": "ipw.scoring._f1:score",
    "gaia": "ipw.scoring._gaia:score",
    "judge": "ipw.scoring._judge:score",
    "math": "ipw.scoring._math:score",
    "number": "ipw.scoring._number:score",
}
