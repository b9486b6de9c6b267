"""Sums over intervals of time, and the regression that the fits share."""

import numpy as np
from scipy.optimize import nnls


def running(amounts: np.ndarray) -> np.ndarray:
    """R[k] = amounts[0] + ... + amounts[k - 1], so that a range's sum is the difference of two entries."""
    return np.concatenate([[0.0], np.cumsum(amounts)])


def count_open(start: np.ndarray, end: np.ndarray, at: np.ndarray) -> np.ndarray:
    """For each of the times `at`, how many i have start[i] <= at < end[i]."""
    return np.searchsorted(np.sort(start), at, "right") - np.searchsorted(np.sort(end), at, "right")


def distance(times: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """From each of `times` to the nearest of the sorted `marks`."""
    marks = np.r_[-np.inf, marks, np.inf]
    following = np.searchsorted(marks, times)
    return np.minimum(marks[following] - times, times - marks[following - 1])


def robust_fit(design: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The c >= 0 with the least sum over i of |observed[i] - design[i] @ c|, by reweighted least squares."""
    scale, weights = np.abs(design).mean(axis=0).clip(1e-12), np.ones(len(observed))
    for _ in range(8):
        found = nnls(design / scale * weights[:, None], observed * weights, maxiter=1000)[0] / scale
        misfit = np.abs(observed - design @ found)
        weights = np.maximum(misfit, 0.1 * np.median(misfit) + 1e-6 * np.abs(observed).mean() + 1e-12) ** -0.5
    return found
