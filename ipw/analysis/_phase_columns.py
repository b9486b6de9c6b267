"""The ledger's phases as columns of the spans table."""

import numpy as np
import pandas as pd

from ipw.energy import Ledger

_NEXT = {"stream": "its phases are from its stream", "fitted": "its phases are fitted"}


def phase_columns(ledger: Ledger, joules: np.ndarray) -> pd.DataFrame:
    """A row for each span, given its `joules` on all devices. Only a model call has values.

    The joules of the devices that do not run the model are divided in the same parts as those of the ones that do.
    """
    phases, spans = ledger.service.phases, ledger.call_span
    models = [account for account in ledger.accounts.values() if account.runs_model]

    def of_calls(values: np.ndarray) -> np.ndarray:
        return np.where(np.bincount(spans, minlength=len(joules)) > 0, np.bincount(spans, values, len(joules)), np.nan)

    def words(values: np.ndarray | list[str | None]) -> pd.Series:
        column = np.full(len(joules), None)
        column[spans] = values
        return pd.Series(column, dtype="str")

    whole = sum((account.spans.joules for account in models), np.zeros(len(joules)))
    scale = of_calls(np.where(phases.divided & bool(models), 1, np.nan)) * joules / np.where(whole == 0, 1, whole)
    unsure = (phases.source == "fitted") & np.isnan(ledger.service.call_seconds)
    notes = [note and f"{note}, so {_NEXT[source]}" for note, source in zip(phases.note, phases.source, strict=True)]
    return pd.DataFrame(
        {
            "queue_seconds": of_calls(np.where(unsure, np.nan, phases.served - phases.start)),
            "prefill_joules": scale * sum(account.prefill_joules for account in models),
            "decode_joules": scale * sum(account.decode_joules for account in models),
            "phase_source": words(phases.source),
            "energy_note": words(notes),
        }
    )
