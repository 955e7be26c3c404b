"""The tables of a study. Each has a row for each learner, from the best mean rank on."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from dospa.display import error_format, number
from dospa.report.results.statistics import Spread
from dospa.report.tables.table import ReportTable

_RANK = {"mean_rank": "{:.2f}".format}


def ranked(results: xr.Dataset) -> xr.Dataset:
    order = np.argsort(results.mean_rank.values, kind="stable")
    return results.isel(learner=order, other=order)


def labels(results: xr.Dataset) -> list[str]:
    """The learners without their modules, if that leaves them distinct."""
    names = results.learner.values.tolist()
    short = [name.partition(":")[2] if ":" in name.split("/")[0] else name for name in names]
    return short if len(set(short)) == len(names) else names


def _by_data(
    results: xr.Dataset, key: str, caption: str, shows: list[Callable[[float], str]]
) -> ReportTable:
    """For each data set a mean and, in the CSV file as another column, a deviation."""
    values, has_repeats = results[key].values, results.sizes["repeat"] > 1
    records: list[dict[str, Any]] = [{"learner": label} for label in labels(results)]
    # A data set may be called "learner", so its column has a prefix.
    columns = {f"{key}: {name}": name for name in results.data.values}
    for column, by_learner in zip(columns, values, strict=True):
        for record, repeats in zip(records, by_learner, strict=True):
            deviation = repeats.std(ddof=1) if has_repeats else np.nan
            record[column] = Spread(repeats.mean(), deviation)
    for record, rank in zip(records, results.mean_rank.values.tolist(), strict=True):
        record["mean_rank"] = rank
    formats = dict(zip(columns, shows, strict=True)) | _RANK
    return ReportTable(key, caption, records, columns, formats)


def errors(results: xr.Dataset) -> ReportTable:
    kinds = " or ".join(sorted(set(results.scored_on.values.flat) - {""}))
    count = results.sizes["repeat"]
    caption = f"The {kinds} error, or in regression the RMSE"
    caption += f", as the mean and the standard deviation of {count} seeds on one split" * (
        count > 1
    )
    caption += ". Rank 1 is the lowest error, and a learner that failed ranks last."
    return _by_data(results, "error", caption, [error_format(t) for t in results.task.values])


def times(results: xr.Dataset) -> ReportTable:
    caption = "Seconds of one core in the learner's steps, which include its predictions."
    return _by_data(results, "train_seconds", caption, [number] * results.sizes["data"])


def pairwise_tests(results: xr.Dataset) -> ReportTable:
    names, ranks = labels(results), results["rank"].values
    records = [
        {
            "first": names[i],
            "second": names[j],
            "wins": int(np.sum(ranks[:, i] < ranks[:, j])),
            "losses": int(np.sum(ranks[:, i] > ranks[:, j])),
            "p": float(results.p_value.values[i, j]),
        }
        for i, j in combinations(range(len(names)), 2)
    ]
    caption = (
        "Wilcoxon's two-sided signed-rank test over the data sets, with Holm's correction for the"
        " number of pairs. With under six data sets, no p can be below 0.05."
    )
    return ReportTable("pairwise_tests", caption, records, {"p": "p"}, {"p": "{:.3g}".format})
