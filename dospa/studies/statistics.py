"""Ranks over data sets and their tests, as Demšar (2006) recommends."""

from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

LEVEL = 0.05


def _holm(p: np.ndarray) -> np.ndarray:
    order, corrected = np.argsort(p), np.empty_like(p)
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return corrected.clip(max=1)


def _wilcoxon(differences: np.ndarray) -> float:
    differences = differences[np.isfinite(differences)]
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def _pairwise(errors: np.ndarray) -> np.ndarray:
    count = errors.shape[1]
    pairs, p = list(combinations(range(count), 2)), np.full((count, count), np.nan)
    raw = np.array([_wilcoxon(errors[:, i] - errors[:, j]) for i, j in pairs])
    for (i, j), corrected in zip(pairs, _holm(raw), strict=True):
        p[i, j] = p[j, i] = corrected
    return p


def with_statistics(results: xr.Dataset) -> xr.Dataset:
    """A learner that failed on a data set ranks last there. One where all failed is left out."""
    means = results.error.values.mean(axis=-1)
    counts = np.isfinite(means).any(axis=1)
    ranks = stats.rankdata(np.nan_to_num(means, nan=np.inf), axis=1)
    ranks[~counts] = np.nan
    (n, k), tests = ranks[counts].shape, dict[str, Any]()
    if n > 1 and k > 2 and np.ptp(ranks[counts]):
        friedman = stats.friedmanchisquare(*ranks[counts].T)
        quantile = stats.studentized_range.ppf(1 - LEVEL, k, np.inf)
        tests = {"friedman_statistic": friedman.statistic, "friedman_p": friedman.pvalue}
        tests["critical_difference"] = quantile * np.sqrt(k * (k + 1) / (12 * n))
    # An RMSE has the unit of its target, so it is taken relative to its data set's mean.
    units = np.nanmean(means[counts], axis=1, keepdims=True)
    units[(results.task.values[counts] != "regression") | (units[:, 0] == 0)] = 1
    return results.assign(
        rank=(("data", "learner"), ranks),
        mean_rank=("learner", ranks[counts].sum(axis=0) / (n or np.nan)),
        p_value=(("learner", "other"), _pairwise(means[counts] / units)),
        other=results.learner.values,
    ).assign_attrs({key: float(value) for key, value in tests.items()})
