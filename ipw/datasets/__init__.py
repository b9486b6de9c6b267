"""Where questions come from. A `Dataset` of your own is made of the same two types as those here."""

from typing import TYPE_CHECKING

from ipw._offers import on_first_use

if TYPE_CHECKING:
    from ipw.datasets._dataset import Dataset, Question
    from ipw.datasets._formats import read_rows
    from ipw.datasets._formats.row import Row, key_of
    from ipw.datasets._formats.xlsx import sheets
    from ipw.datasets._questions import Questions
else:
    __getattr__, __dir__ = on_first_use(__name__)


__all__ = ["Dataset", "Question"]

# name -> a `Dataset`
_BUILT_IN = {
    "arithmetic": "ipw.datasets._arithmetic:DATASET",
    "frames": "ipw.datasets._frames:DATASET",
    "gaia": "ipw.datasets._gaia:DATASET",
    "gpqa": "ipw.datasets._gpqa:DATASET",
    "gsm8k": "ipw.datasets._gsm8k:DATASET",
    "hotpotqa": "ipw.datasets._hotpotqa:DATASET",
    "math500": "ipw.datasets._math500:DATASET",
    "mmlu-pro": "ipw.datasets._mmlu_pro:DATASET",
    "simpleqa": "ipw.datasets._simpleqa:DATASET",
}
