"""Choose the categories that go to the cloud, never on the questions that the choice is judged on."""

import numpy as np
import pandas as pd

from ipw._records.routing import CategoryChoice

_FOLDS = 10
# Each fold helps to choose for the others. Where categories say nothing, that can double the variance of accuracy.
CHOICE_VARIANCE = 2.0


def folds_of(ids: pd.Series) -> np.ndarray:
    """By a hash of the id, so that the order of the rows makes no difference."""
    return (pd.util.hash_array(ids.to_numpy(object), categorize=False) % _FOLDS).astype(int)


def sent_by_category(category: np.ndarray, fold: np.ndarray, lead: np.ndarray) -> np.ndarray:
    """1 for each question whose category the other folds send. `lead` is the cloud's verdict less the local one."""
    cell, size = category * _FOLDS + fold, (int(category.max()) + 1) * _FOLDS
    leads, counts = (np.bincount(cell, own, size).reshape(-1, _FOLDS) for own in (lead, None))
    others = (own.sum(axis=1, keepdims=True) - own for own in (leads, counts))
    return _chosen(*others)[category, fold].astype(float)


def choices(names: list[str], category: np.ndarray, local: np.ndarray, cloud: np.ndarray) -> list[CategoryChoice]:
    """The rule to deploy, with the largest category first."""
    counts, mine, theirs = (np.bincount(category, own) for own in (None, local, cloud))
    rows = zip(names, counts.tolist(), mine.tolist(), theirs.tolist(), _chosen(theirs - mine, counts), strict=True)
    return [
        {
            "category": name,
            "questions": count,
            "local_accuracy": here / count,
            "cloud_accuracy": there / count,
            "goes_to": "cloud" if sent else "local",
        }
        for name, count, here, there, sent in sorted(rows, key=lambda row: (-row[1], row[0]))
    ]


def _chosen(leads: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Whether the cloud's lead in a category is above 0, and above half its mean lead m. The first axis is categories.

    The lead is (leads + m) / (counts + 1), so that a category that was hardly seen goes as the whole does.
    """
    mean = leads.sum(axis=0) / counts.sum(axis=0).clip(1)
    return (leads + mean) / (counts + 1) > np.maximum(mean / 2, 0) + 1e-12
