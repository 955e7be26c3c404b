"""Ranks over data sets and their tests, as Demšar (2006) recommends."""

from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats

LEVEL = 0.05


def _holm(p: np.ndarray) -> np.ndarray:
    order, corrected = np.argsort(p), np.empty_like(p)
    corrected[order] = np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p))))
    return corrected.clip(max=1)


def _wilcoxon(differences: np.ndarray) -> float:
    differences = differences[np.isfinite(differences)]
    if not len(differences):
        return np.nan
    return float(stats.wilcoxon(differences).pvalue) if differences.any() else 1.0


def _pairwise(errors: np.ndarray) -> np.ndarray:
    count = errors.shape[1]
    pairs, p = list(combinations(range(count), 2)), np.full((count, count), np.nan)
    raw = np.array([_wilcoxon(errors[:, i] - errors[:, j]) for i, j in pairs])
    for (i, j), corrected in zip(pairs, _holm(raw), strict=True):
        p[i, j] = p[j, i] = corrected
    return p


def with_statistics(results: xr.Dataset) -> xr.Dataset:
    """A learner that failed on a data set ranks last there, unless all of them failed."""
    means = results.error.values.mean(axis=-1)
    is_ranked = np.isfinite(means).any(axis=1)
    ranks = stats.rankdata(np.nan_to_num(means, nan=np.inf), axis=1)
    ranks[~is_ranked] = np.nan
    (n, k), tests = ranks[is_ranked].shape, dict[str, Any]()
    if n > 1 and k > 2 and np.ptp(ranks[is_ranked]):
        friedman = stats.friedmanchisquare(*ranks[is_ranked].T)
        quantile = stats.studentized_range.ppf(1 - LEVEL, k, np.inf)
        tests = {"friedman_statistic": friedman.statistic, "friedman_p": friedman.pvalue}
        tests["critical_difference"] = quantile * np.sqrt(k * (k + 1) / (12 * n))
    # An RMSE has the unit of its target, so it is taken relative to its data set's mean.
    units = np.nanmean(means[is_ranked], axis=1, keepdims=True)
    units[(results.task.values[is_ranked] != "regression") | (units[:, 0] == 0)] = 1
    return results.assign(
        rank=(("data", "learner"), ranks),
        mean_rank=("learner", ranks[is_ranked].sum(axis=0) / (n or np.nan)),
        p_value=(("learner", "other"), _pairwise(means[is_ranked] / units)),
        other=results.learner.values,
    ).assign_attrs({key: float(value) for key, value in tests.items()})
