"""Line up the questions of two runs or tables."""

import numpy as np
import pandas as pd

from ipw.analysis._route.source import Source
from ipw.errors import UsageError


def matched(local: Source, cloud: Source) -> tuple[Source, Source, list[str]]:
    """Both, on the questions that both have a verdict for and in one order, and notes on what was left out."""
    a, b = local.texts, cloud.texts
    hashed = bool(a.question_hash.notna().all() and b.question_hash.notna().all())
    by_id = places = _places(a.query_id, b.query_id)
    if hashed and len(b):
        places = np.where(a.question_hash.array == b.question_hash.array[by_id], by_id, -1)
        if (places < 0).any():
            # A recording numbers its questions as they arrive.
            by_text = _places(_numbered(a.question_hash), _numbered(b.question_hash))
            places = max(places, by_text, key=lambda own: np.count_nonzero(own >= 0))
    mine = np.flatnonzero(places >= 0)
    theirs, both, notes = places[mine], f"{local.facts['label']} and {cloud.facts['label']}", []
    extra = [_only_in(own, at) for own, at in ((local, mine), (cloud, theirs)) if len(own.texts) > len(at)]
    if len(mine) < 2:
        why = "the same ids stand for other questions" if (by_id >= 0).sum() > 1 else "; ".join(extra)
        raise UsageError(
            f"{both} share {'only one question' if len(mine) else 'no question'}{why and ': '}{why}.\n"
            "Give two runs of the same questions, or tables with the same ids under query_id."
        )
    # Without the questions' hashes, nothing shows that ids which overlap in part mean the same.
    if len(extra) > 1 and not hashed:
        raise UsageError(
            f"{both} have different ids: {'; '.join(extra)}.\n"
            "Check that both name the questions alike under query_id, and delete the rows that only one has."
        )
    if extra:
        notes.append(f"Only the {len(mine):,} questions that both have are used: {'; '.join(extra)}.")
    scored = ~np.isnan(local.means["correct"][mine] + cloud.means["correct"][theirs])
    if scored.sum() < 2:
        raise UsageError(f"{both} share under two questions with a verdict in both. Score them, or fill in correct.")
    if not scored.all():
        notes.append(f"{(~scored).sum():,} of the {len(mine):,} questions lack a verdict, and are left out.")
    return local.among(mine[scored]), cloud.among(theirs[scored]), notes


def _places(wanted: pd.Series, held: pd.Series) -> np.ndarray:
    """The index in `held` of each of `wanted`, or -1."""
    if wanted.array.equals(held.array):
        return np.arange(len(wanted))
    return pd.Index(held).get_indexer(pd.Index(wanted))


def _numbered(hashes: pd.Series) -> pd.Series:
    """A dataset may ask one question twice."""
    return hashes + " " + hashes.groupby(hashes, sort=False).cumcount().astype("str")


def _only_in(source: Source, shared: np.ndarray) -> str:
    others = np.delete(np.arange(len(source.texts)), shared)
    named = ", ".join(f"{name!r:.40}" for name in source.texts.query_id.iloc[others[:3]])
    return f"{len(others):,} only in {source.facts['label']} ({named}{', …' * (len(others) > 3)})"
