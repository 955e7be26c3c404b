"""The tables of a report."""

from dataclasses import replace
from itertools import combinations
from statistics import fmean

import numpy as np

from dospa.display import percent
from dospa.report.drawing import NothingToDrawError
from dospa.report.hardest import ROWS_SHOWN
from dospa.report.statistics import mcnemar, wilson
from dospa.report.study import Row, Study
from dospa.report.table import Column, Table
from dospa.runs.output.results import held_out_scored
from dospa.runs.output.summary import has_uneven_classes, uneven_measures

_LEARNER = Column("learner", "Learner")
_MERGE_TITLES = {
    "plain": "Plain mean",
    "invariant": "Invariant average",
    "mean_form_cut": "Mean form, cut to rank",
    "mean_form": "Mean form",
}


def _count(key: str, title: str) -> Column:
    return Column(key, title, "{:,}".format)


def _model_columns(study: Study) -> list[Column]:
    return [Column(model, study.choice.label(model), percent) for model in study.models]


def headline(study: Study) -> Table:
    columns = [
        _LEARNER,
        Column("cumulative_error", "Cumulative", percent),
        *_model_columns(study),
        _count("parameters", "Parameters"),
        Column("train_seconds", "Training", "{:,.1f} s".format),
    ]
    rows = [
        [
            row.label,
            row.final("cumulative_error"),
            *(row.estimate(model) for model in study.models),
            int(row["parameters"]) if row["parameters"] >= 0 else None,
            row.final("train_seconds"),
        ]
        for row in study.rows
    ]
    caption = (
        f"Cumulative error over all pairs, and the {study.scored_on} error of each model with its"
        " 95% Wilson interval. Parameters are those of one model over all pairs. Training is the"
        " time that all workers spent in the learner's steps and averages."
    )
    return Table("headline", caption, columns, rows)


def words(study: Study) -> Table | None:
    try:
        run, found = study.kept("words", "a finished run on text")
    except NothingToDrawError:
        return None
    caption = (
        "Among the commonest words, those that alone move the score most towards each class,"
        f" in {study.choice.label(found.attrs['learner'])} ({found.attrs['model']})."
    )
    both = zip(run.results["class"].values, found.values, strict=True)
    rows = [[str(name), str(own)] for name, own in both if own]
    return Table("words", caption, [Column("class", "Class"), Column("words", "Words")], rows)


def uneven_classes(study: Study) -> Table:
    found = {
        row: uneven_measures(row.run.results, row.number)
        for row in study.rows
        if has_uneven_classes(row.run.results)
    }
    columns = [
        _LEARNER,
        Column("model", "Model"),
        Column("balanced_error", "Balanced error", percent),
    ]
    if any("auc" in own for own in found.values()):
        columns.append(Column("auc", "Area under the ROC curve", "{:.4f}".format))
    rows = [
        [
            row.label,
            study.choice.label(model),
            *(own.get(column.key, {}).get(model) for column in columns[2:]),
        ]
        for row, own in found.items()
        for model in own.get("balanced_error", ())
        if model in row.models
    ]
    caption = (
        "The classes differ in size, so a low error may only mean that the largest is favoured."
        f" Balanced error is the mean of the classes' own {study.scored_on} errors."
    )
    return Table("uneven_classes", caption, columns, rows)


def repeats(study: Study) -> Table:
    columns = [_LEARNER, _count("repeats", "Repeats")]
    for own in (Column("cumulative_error", "Cumulative"), *_model_columns(study)):
        columns += [Column(f"{own.key}_mean", own.title, percent)]
        columns += [Column(f"{own.key}_sd", "±", percent)]
    rows = []
    for family in study.families:
        if len(family.rows) > 1:
            cells: list[object] = [family.label, len(family.rows)]
            samples = [[row.final("cumulative_error") for row in family.rows]]
            for model in study.models:
                samples.append(
                    [e.value if (e := row.estimate(model)) else None for row in family.rows]
                )
            for sample in samples:
                values = np.array(sample, float)
                whole = np.isfinite(values).all()
                cells += (
                    [float(values.mean()), float(values.std(ddof=1))] if whole else [None, None]
                )
            rows.append(cells)
    return Table("repeats", "Mean and standard deviation over seeds.", columns, rows)


def _scored_alike(first: Row, second: Row) -> bool:
    """Equal labels prove nothing, since many test sets are balanced and sorted by class."""
    one, other = first.run.results, second.run.results
    data, other_data = one.attrs["data"], other.attrs["data"]
    are_mnist = bool(data["generator"] and other_data["generator"])
    return (
        (are_mnist or data["identity"] == other_data["identity"])
        and held_out_scored(one) == held_out_scored(other)
        and np.array_equal(one.test_label.values, other.test_label.values)
    )


def paired_tests(study: Study) -> Table:
    leader, leading_model = study.require_leader()
    models = {row: row.main_model or "" for row in study.rows} | {leader: leading_model}
    wrong = {row: w for row, model in models.items() if (w := row.wrong(model)) is not None}
    rows = [
        [a.label_of(models[a]), b.label_of(models[b]), *mcnemar(wrong[a], wrong[b])]
        for a, b in combinations(wrong, 2)
        if (leader in (a, b) or a.name == b.name) and _scored_alike(a, b)
    ]
    columns = [
        Column("first", "First"),
        Column("second", "Second"),
        _count("only_first_wrong", "Only first wrong"),
        _count("only_second_wrong", "Only second wrong"),
        Column("p", "p", lambda p: f"{p:.2g}" if p >= 1e-6 else "below 1e-6"),
    ]
    caption = (
        "McNemar's exact two-sided test, for the model that leads this report against each other"
        " learner, and for learners of one name across runs. Only those scored on the same examples"
        " are compared. The p-values are not corrected for the number of tests."
    )
    return Table("paired_tests", caption, columns, rows)


def merges(study: Study) -> Table:
    merged = [run.results for run in study.runs if "merge_mistakes" in run.results]
    methods = list(dict.fromkeys(str(m) for results in merged for m in results.merge_method.values))
    rows = []
    for family in study.families:
        results, name = family.results, family.name
        if "merge_mistakes" in results and name in results.merge_family.values:
            own = results.merge_mistakes.sel(merge_family=name)
            counts = own.reindex(merge_method=methods, fill_value=-1).values
            size = results.test_size
            members = [row for row in family.rows if not row.failure]
            singles = [e.value for row in members if (e := row.estimate(row["default_model"]))]
            errors = [wilson(int(n), int(size)) if n >= 0 and size else None for n in counts]
            rows.append([family.label, len(members), fmean(singles) if singles else None, *errors])
    columns = [_LEARNER, _count("merged", "Merged"), Column("single", "One alone, mean", percent)]
    columns += [Column(method, _MERGE_TITLES.get(method, method), percent) for method in methods]
    caption = (
        f"The {study.scored_on} error after merging the seeds' default models. Different seeds"
        " of DoS find similar classifiers with unrelated factors, so their plain mean fails."
    )
    return Table("merges", caption, columns, rows)


def pairs(study: Study) -> Table:
    rows = []
    for row in study.rows:
        reached = np.flatnonzero(row["seen"][0] >= 0)
        if len(reached):
            names = row.run.results.pair.values.tolist()
            counts = [row[n][:, reached[-1]].tolist() for n in ("seen", "mistakes", "updates")]
            errors = {model: [None] * len(names) for model in study.models}
            for model in row.models:
                final = row.by_pair("pair_test_error", model)
                errors[model] = np.where(np.isfinite(final), final, np.array(None)).tolist()
            rows += [
                [row.label, *own] for own in zip(names, *counts, *errors.values(), strict=True)
            ]
    columns = [_LEARNER, Column("pair", "Pair")]
    columns += [_count(name, name.capitalize()) for name in ("seen", "mistakes", "updates")]
    columns += _model_columns(study)
    table = Table("pairs", "Every learner's counts and final errors on every pair.", columns, rows)
    return replace(table, rows_shown=0) if study.has_many_classes else table


def certificates(study: Study) -> Table:
    rows = []
    for run in study.runs:
        results = run.results
        for number, pair in enumerate(results.pair.values if "certificate_size" in results else ()):
            label = f"{run.title}: {pair}" if len(study.runs) > 1 else str(pair)
            searched = int(results.certificate_searched.values[number])
            if size := int(results.certificate_size.values[number]):
                residual = float(results.certificate_residual.values[number])
                rows.append([label, "not linearly separable", searched, size, residual])
            else:
                rows.append([label, "no certificate found", searched, None, None])
    columns = [
        Column("pair", "Pair"),
        Column("finding", "Finding"),
        _count("positions_searched", "Positions searched"),
        _count("examples", "Examples in proof"),
        Column("residual", "Residual", "{:.1e}".format),
    ]
    caption = (
        "A certificate is a mix of examples of one class that equals a mix of the other, which no"
        " hyperplane can then divide. Where none was found, the question stays open."
    )
    if study.has_many_classes:  # the page has room for few, so the proofs go first
        rows.sort(key=lambda row: row[-1] is None)
        return Table("certificates", caption, columns, rows, rows_shown=ROWS_SHOWN)
    return Table("certificates", caption, columns, rows)
