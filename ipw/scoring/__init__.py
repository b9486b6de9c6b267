"""Answer extraction and scorers. All are pure functions."""

# name -> a function from a `Case` to a `Verdict`
_BUILT_IN = {
    "auto": "ipw.scoring._auto:score",
    "exact": "ipw.scoring._exact:score",
    "gaia": "ipw.scoring._gaia:score",
    "number": "ipw.scoring._number:score",
}
