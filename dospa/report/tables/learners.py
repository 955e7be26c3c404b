"""Tables with a row for each learner, or for each family of seeds."""

from itertools import combinations
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd

from dospa.report.results.runs import BASELINE_LABELS, LearnerResults
from dospa.report.results.selection import Selection
from dospa.report.results.statistics import mcnemar, wilson
from dospa.report.tables.table import ReportTable
from dospa.runs.output.regret_file import EXPLANATION, summarize_regret
from dospa.runs.output.results import held_out_scored
from dospa.runs.output.summary import baseline_errors, final_measures, prequential_measures

_TITLES = {"auc": "Area under the ROC curve", "mae": "MAE", "rmse": "RMSE", "r2": "R²"}
_TITLES |= {"prequential_mae": "MAE", "prequential_r2": "R²"}
_FORMATS = dict.fromkeys(("auc", "log_loss", "r2", "kappa", "prequential_r2"), "{:.4f}".format)
_MERGE_TITLES = {
    "single": "One alone, mean",
    "plain": "Plain mean",
    "invariant": "Invariant average",
    "mean_form_cut": "Mean form, cut to rank",
}


def _online(learner: LearnerResults, key: str) -> float | None:
    return learner.final(key) if key in learner.run.results else None


def _online_titles(selection: Selection) -> dict[str, str]:
    """A cumulative error says something of its own only if it is pooled over several parts."""
    titles = {"cumulative_error": "Cumulative", "prequential_error": "Prequential"}
    whole = [_online(learner, "prequential_error") is not None for learner in selection.learners]
    if not any(whole):
        del titles["prequential_error"]
    elif all(whole) and all(run.problem.part_kind != "binary" for run in selection.runs):
        del titles["cumulative_error"]
    return titles


def headline(selection: Selection) -> ReportTable:
    online, error = _online_titles(selection), selection.error_name
    records = [
        {
            "learner": learner.label,
            **{key: _online(learner, key) for key in online},
            **dict.fromkeys(selection.models),
            **{model: learner.estimate(model) for model in learner.models},
            "parameters": int(learner["parameters"]) if learner["parameters"] >= 0 else None,
            "train_seconds": learner.final("train_seconds"),
        }
        for learner in selection.learners
    ]
    interval = "Wilson " * (not selection.is_regression)
    caption = (
        f"The cumulative error is pooled over the {selection.noun}s. "
        * ("cumulative_error" in online)
        + f"The prequential {error} is of the whole model's prediction before each update. "
        * ("prequential_error" in online)
        + f"Each model has its {selection.scored_on} {error}, with a 95% {interval}interval. "
        * bool(selection.models)
        + "Parameters are those of one whole model. Training is the time that all workers spent in"
        " the learner's steps and averages."
    )
    titles = online | {"train_seconds": "Training", **selection.models}
    formats = {"train_seconds": "{:,.1f} s".format}
    return ReportTable("headline", caption, records, titles, formats, rows_shown=len(records))


def _by_model(selection: Selection, keys: tuple[str, ...]) -> list[dict[str, Any]]:
    """A record for each model that has the first of these final measures."""
    records = []
    for learner in selection.learners:
        found = final_measures(learner.run.results, learner.number)
        for model in (model for model in learner.models if model in found.get(keys[0], ())):
            measures = {key: found[key].get(model) for key in keys if key in found}
            records.append({"learner": learner.label, "model": selection.models[model], **measures})
    return records


def uneven_classes(selection: Selection) -> ReportTable:
    caption = (
        "The classes differ in size, so a low error may only mean that the largest is favoured."
        f" Balanced error is the mean of the classes' own {selection.scored_on} errors."
    )
    records = _by_model(selection, ("balanced_error", "auc"))
    return ReportTable("uneven_classes", caption, records, _TITLES, _FORMATS)


def probabilities(selection: Selection) -> ReportTable:
    caption = (
        f"On the {selection.scored_on} examples. With more than two classes, the area is the mean"
        " of each class against the rest."
    )
    caption += " The calibration was fitted on them too." * (selection.scored_on == "validation")
    records = _by_model(selection, ("log_loss", "auc"))
    return ReportTable("probabilities", caption, records, _TITLES, _FORMATS)


def residuals(selection: Selection) -> ReportTable:
    caption = f"On the {selection.scored_on} examples. MAE and RMSE are in the target's unit."
    records = _by_model(selection, ("mae", "rmse", "r2"))
    return ReportTable("residual_sizes", caption, records, _TITLES, _FORMATS)


def prequential(selection: Selection) -> ReportTable:
    records = []
    for run in (run for run in selection.runs if run.is_prequential):
        for learner in selection.learners_of(run).values():
            records.append(
                {"learner": learner.label} | prequential_measures(run.results, learner.number)
            )
        for name, error in baseline_errors(run.results).items():
            label = f"{run.title}: " * (len(selection.runs) > 1) + BASELINE_LABELS[name]
            records.append({"learner": label, "prequential_error": error})
    caption = "Each example is predicted before its label arrives, by the baselines too. "
    caption += (
        "R² is against the mean so far."
        if selection.is_regression
        else "Cohen's kappa is 0 for guessing by the shares of the classes, and 1 for no mistake."
    )
    titles = _TITLES | {"prequential_error": f"Prequential {selection.error_name}"}
    if any("recovery_time" in record for record in records):
        caption += (
            " The recovery time counts the examples from the change to the first window whose"
            " error has lost nine tenths of its rise. It is 0 without a clear rise, and a dash if"
            " the error stays high."
        )
    formats = _FORMATS | {"recovery_time": "{:,.0f}".format}
    return ReportTable("prequential", caption, records, titles, formats)


def repeats(selection: Selection) -> ReportTable:
    online, records = _online_titles(selection), []
    errors = online | selection.models
    for family in (family for family in selection.families if len(family.members) > 1):
        finals = [
            {key: _online(member, key) for key in online}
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
        if "merge_family" in results and family.name in results.merge_family.values:
            sound, size = [m for m in family.members if not m.failure], int(results.test_size)
            alone = [m.estimate(d).value for m in sound if (d := m["default_model"]) in m.models]
            record: dict[str, Any] = {"learner": family.label, "merged": len(sound)}
            record["single"] = fmean(alone) if alone else None
            merged = results["merge_error" if selection.is_regression else "merge_mistakes"]
            for method, n in merged.sel(merge_family=family.name).to_series().items():
                error = float(n) if selection.is_regression else n >= 0 and size and wilson(n, size)
                record[method] = error or None
            records.append(record)
    caption = (
        f"The {selection.scored_on} {selection.error_name} after merging the seeds' default models."
        " Seeds of DoS find similar models with unrelated factors, so their plain mean fails."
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
