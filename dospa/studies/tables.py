"""The tables of a study. Each has a row for each learner, from the best mean rank on."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import xarray as xr

from dospa.display import error_format
from dospa.report.results.statistics import Spread
from dospa.report.tables.table import ReportTable
from dospa.studies.statistics import LEVEL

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
    values, digests = results[key].values, results.model_sha256.values
    differ = (digests != digests[..., :1]).any(axis=-1)  # or else the repeats are one run
    records: list[dict[str, Any]] = [{"learner": label} for label in labels(results)]
    # A data set may be called "learner", so its column has a prefix.
    columns = {f"{key}: {name}": name for name in results.data.values}
    for i, column in enumerate(columns):
        for j, record in enumerate(records):
            deviation = values[i, j].std(ddof=1) if differ[i, j] else np.nan
            record[column] = Spread(values[i, j].mean(), deviation)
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
    caption += ", if the seed changes the model" * (count > 1)
    caption += ". Rank 1 is the lowest error, and a learner that failed ranks last."
    return _by_data(results, "error", caption, [error_format(t) for t in results.task.values])


def times(results: xr.Dataset) -> ReportTable:
    caption = "Seconds of one core in the learner's steps, which include its predictions."
    return _by_data(results, "train_seconds", caption, ["{:,.2f}".format] * results.sizes["data"])


def pairwise_tests(results: xr.Dataset) -> ReportTable:
    names, means = labels(results), results.error.values.mean(axis=-1)
    records = [
        {
            "first": names[i],
            "second": names[j],
            "wins": int(np.sum(means[:, i] < means[:, j])),
            "losses": int(np.sum(means[:, i] > means[:, j])),
            "p": float(results.p_value.values[i, j]),
        }
        for i, j in combinations(range(len(names)), 2)
    ]
    caption = (
        "Wilcoxon's two-sided signed-rank test over the data sets on which both finished, with"
        " Holm's correction for the number of pairs."
    )
    if (least := len(records) * 2.0 ** (1 - len(means))) > LEVEL:
        caption += f" With so few data sets, no p can be below {min(least, 1):.2g}."
    return ReportTable("pairwise_tests", caption, records, {"p": "p"}, {"p": "{:.3g}".format})
