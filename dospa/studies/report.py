"""The page of a study, with every table also as CSV and LaTeX."""

import base64

import numpy as np
import xarray as xr

from dospa.report.escaping import frame_as_csv
from dospa.report.figures.canvas import WIDTH, house_style, render_figure
from dospa.report.page.rendering import TEMPLATES
from dospa.report.page.writer import write_files
from dospa.runs.output.folder import REPORT
from dospa.storage.folder import Folder
from dospa.studies import figures, tables
from dospa.studies.statistics import LEVEL

_ASSETS = "report_files"


def lead(results: xr.Dataset) -> str:
    """The first paragraph. The results must be in the order of their ranks."""
    count, about = int(results["rank"].notnull().any("learner").sum()), results.attrs
    ranks = results.mean_rank.values
    best = tables.labels(results)[: np.count_nonzero(ranks == ranks[0])]
    text = (
        f"The best mean rank on {count} data set{'s' * (count > 1)}, {ranks[0]:.2f}, is that of"
        f" {' and '.join(best)}."
    )
    if "friedman_p" not in about:
        return text + " Friedman's test needs two data sets, and three learners that differ."
    verdict = "differ" if about["friedman_p"] < LEVEL else "cannot be told apart"
    return (
        f"{text} By Friedman's test the learners {verdict}: χ² is"
        f" {about['friedman_statistic']:.2f}, and p is {about['friedman_p']:.2g}."
    )


def write_report(results: xr.Dataset, folder: Folder) -> None:
    runs = results[["error", "train_seconds", "model", "scored_on"]].to_dataframe().reset_index()
    results, files, drawings = tables.ranked(results), {"runs.csv": frame_as_csv(runs).encode()}, {}
    with house_style(embeds_fonts=True):
        for draw in figures.critical_difference, figures.error_by_time:
            drawings[draw.__name__], contents = render_figure(draw, results, WIDTH, pdf=True)
            files |= {f"{draw.__name__}.{suffix}": contents[suffix] for suffix in contents}
    shown = {
        "Errors": tables.errors(results),
        "Pairwise tests": tables.pairwise_tests(results),
        "Training time": tables.times(results),
    }
    shown = {title: table for title, table in shown.items() if len(table.records)}
    for table in shown.values():
        files[f"{table.name}.csv"] = table.csv().encode()
        files[f"{table.name}.tex"] = table.latex().encode()
    page = TEMPLATES.get_template("study.html.j2").render(
        title=results.attrs["name"],
        lead=lead(results),
        failures=results.attrs["failures"].values(),
        tables=shown,
        drawings=drawings,
        embed=lambda name: base64.b64encode(files[f"{name}.svg"]).decode(),
        assets=_ASSETS,
        is_running=False,
    )
    write_files(folder, REPORT, _ASSETS, page, files)
