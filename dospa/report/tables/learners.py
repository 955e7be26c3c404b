"""Tables with a row for each learner, or for each family of seeds."""

from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from dospa.report.results.runs import LearnerResults
from dospa.report.results.selection import Selection
from dospa.report.results.statistics import mcnemar, wilson
from dospa.report.tables.table import ReportTable
from dospa.runs.output.regret_file import EXPLANATION, summarize_regret
from dospa.runs.output.results import held_out_scored
from dospa.runs.output.summary import has_uneven_classes, uneven_measures

_MERGE_TITLES = {
    "single": "One alone, mean",
    "plain": "Plain mean",
    "invariant": "Invariant average",
    "mean_form_cut": "Mean form, cut to rank",
}


def headline(selection: Selection) -> ReportTable:
    records = [
        {
            "learner": learner.label,
            "cumulative_error": learner.final("cumulative_error"),
            **dict.fromkeys(selection.models),
            **{model: learner.estimate(model) for model in learner.models},
            "parameters": int(learner["parameters"]) if learner["parameters"] >= 0 else None,
            "train_seconds": learner.final("train_seconds"),
        }
        for learner in selection.learners
    ]
    caption = (
        f"Cumulative error over all {selection.noun}s, and the {selection.scored_on} error of each"
        " model with its 95% Wilson interval. Parameters are those of one model over all"
        f" {selection.noun}s. Training is the time that all workers spent in the learner's steps"
        " and averages."
    )
    titles = {"cumulative_error": "Cumulative", "train_seconds": "Training", **selection.models}
    formats = {"train_seconds": "{:,.1f} s".format}
    return ReportTable("headline", caption, records, titles, formats, rows_shown=len(records))


def uneven_classes(selection: Selection) -> ReportTable:
    records = []
    for learner in selection.learners:
        if has_uneven_classes(results := learner.run.results):
            measures = pd.DataFrame(uneven_measures(results, learner.number)).to_dict("index")
            records += [
                {"learner": learner.label, "model": selection.models[model], **measures[model]}
                for model in learner.models
                if model in measures
            ]
    caption = (
        "The classes differ in size, so a low error may only mean that the largest is favoured."
        f" Balanced error is the mean of the classes' own {selection.scored_on} errors."
    )
    titles = {"auc": "Area under the ROC curve"}
    return ReportTable("uneven_classes", caption, records, titles, {"auc": "{:.4f}".format})


def repeats(selection: Selection) -> ReportTable:
    errors, records = {"cumulative_error": "Cumulative", **selection.models}, []
    for family in (family for family in selection.families if len(family.members) > 1):
        finals = [
            {"cumulative_error": member.final("cumulative_error")}
            | {model: member.estimate(model).value for model in member.models}
            for member in family.members
        ]
        record = {"learner": family.label, "repeats": len(finals)}
        for key in errors:
            sample = np.array([final.get(key) for final in finals], float)
            record |= {f"{key}_mean": float(sample.mean()), f"{key}_sd": float(sample.std(ddof=1))}
        records.append(record)
    titles = {f"{key}_mean": errors[key] for key in errors} | {f"{key}_sd": "±" for key in errors}
    return ReportTable("repeats", "Mean and standard deviation over seeds.", records, titles)


def _scored_alike(first: LearnerResults, second: LearnerResults) -> bool:
    """Equal labels prove nothing, since many test sets are balanced and sorted by class."""
    one, other = first.run.results, second.run.results
    data, other_data = one.attrs["data"], other.attrs["data"]
    are_mnist = bool(data["generator"] and other_data["generator"])
    return (
        (are_mnist or data["identity"] == other_data["identity"])
        and held_out_scored(one) == held_out_scored(other)
        and np.array_equal(one.test_label.values, other.test_label.values)
    )


def paired_tests(selection: Selection) -> ReportTable:
    leader, leading_model = selection.require_leader()
    models = {learner: learner.main_model for learner in selection.learners}
    models[leader] = leading_model
    wrong = {learner: w for learner in models if (w := learner.wrong(models[learner])) is not None}
    rows = [
        (a.label_of(models[a]), b.label_of(models[b]), *mcnemar(wrong[a], wrong[b]))
        for a, b in combinations(wrong, 2)
        if (leader in (a, b) or a.name == b.name) and _scored_alike(a, b)
    ]
    keys = ["first", "second", "only_first_wrong", "only_second_wrong", "p"]
    formats = {"p": lambda p: f"{p:.2g}" if p >= 1e-6 else "below 1e-6"}
    caption = (
        "McNemar's exact two-sided test, for the model that leads this report against each other"
        " learner, and for learners of one name across runs. Only those scored on the same examples"
        " are compared. The p-values are not corrected for the number of tests."
    )
    records = pd.DataFrame(rows, columns=keys)
    return ReportTable("paired_tests", caption, records, {"p": "p"}, formats)


def merges(selection: Selection) -> ReportTable:
    records = []
    for family in selection.families:
        results = family.run.results
        if "merge_mistakes" in results and family.name in results.merge_family.values:
            sound, size = [m for m in family.members if not m.failure], int(results.test_size)
            alone = [m.estimate(d).value for m in sound if (d := m["default_model"]) in m.models]
            record: dict[str, Any] = {"learner": family.label, "merged": len(sound)}
            record["single"] = fmean(alone) if alone else None
            for method, n in (
                results.merge_mistakes.sel(merge_family=family.name).to_series().items()
            ):
                record[method] = wilson(n, size) if n >= 0 and size else None
            records.append(record)
    caption = (
        f"The {selection.scored_on} error after merging the seeds' default models. Different seeds"
        " of DoS find similar classifiers with unrelated factors, so their plain mean fails."
    )
    return ReportTable("merges", caption, records, _MERGE_TITLES)


def regret(selection: Selection) -> ReportTable:
    totals = {"hinge_loss": "Loss", "comparator_loss": "Comparator's", "regret": "Regret"}
    totals |= {"mistakes": "Mistakes", "comparator_mistakes": "Comparator's"}
    formats = dict.fromkeys(totals, "{:,.0f}".format) | {"growth": "{:.2f}".format}
    finals = {run: summarize_regret(run.regret)["learners"] for run in selection.runs if run.regret}
    records = [
        {"learner": learner.label} | {key: final[key] for key in ("comparator", *formats)}
        for learner in selection.learners
        if (final := finals.get(learner.run, {}).get(learner.name))
    ]
    caption = (
        f"Cumulative hinge loss and mistakes over all {selection.noun}s. {EXPLANATION} Growth is"
        " the p for which regret grew as examples to the power p, since an eighth of the stream."
    )
    return ReportTable("regret_totals", caption, records, totals, formats)
