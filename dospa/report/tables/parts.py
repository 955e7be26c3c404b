"""Tables with a row for each part of a problem, or for each class."""

import numpy as np
import pandas as pd

from dospa.report.results.selection import NothingToShowError, Selection
from dospa.report.results.statistics import wilson
from dospa.report.tables.table import ReportTable
from dospa.runs.output.results import last_value

_FEW_ROWS = 15  # what the page shows of a run with many classes


def all_parts(selection: Selection) -> ReportTable:
    frames, noun = [], selection.noun
    for learner in (x for x in selection.learners if x.run.problem.part_kind == "binary"):
        if len(reached := np.flatnonzero(learner["seen"][0] >= 0)):
            columns = {"learner": learner.label, noun: learner.run.results.part.values}
            columns |= {
                key: learner[key][:, reached[-1]] for key in ("seen", "mistakes", "updates")
            }
            columns |= {model: learner.latest("part_test_error", model) for model in learner.models}
            frames.append(pd.DataFrame(columns))
    caption = f"Every learner's counts and final errors on every {noun}."
    shown = 0 if selection.has_many_classes else ReportTable.rows_shown
    records = pd.concat(frames, ignore_index=True)
    return ReportTable(f"{noun}s", caption, records, selection.models, rows_shown=shown)


def hardest_parts(selection: Selection) -> ReportTable:
    learner, model = selection.require_leader()
    run, mistakes = learner.run, learner.latest("part_test_mistakes", model)
    noun, online, rows = run.problem.noun, learner.part_cumulative_error, []
    for part in learner.hardest_parts(model)[:_FEW_ROWS]:
        size = int(run.results.part_test_size.values[part])
        error = wilson(int(mistakes[part]), size) if size else None
        rows.append([*run.sides_of(part), error, size, last_value(online[part])])
    keys = ["first_class", "second_class", "error", "examples", "cumulative_error"]
    titles = {"first_class": "Class", "second_class": "Against", "cumulative_error": "Cumulative"}
    caption = (
        f"The {run.results.scored_on} error of {learner.label_of(model)} on each {noun}'s own"
        f" examples, in the order of the intervals' lower ends. {selection.noun}s.csv has all"
        f" {len(run.problem):,} {noun}s for every learner."
    )
    return ReportTable(f"hardest_{noun}s", caption, pd.DataFrame(rows, columns=keys), titles)


def classes(selection: Selection) -> ReportTable:
    learner, model = selection.require_leader()
    if learner.wrong(model) is None:
        raise NothingToShowError("errors by class need predictions among all classes")
    names, errors = learner.run.class_names, learner.class_errors(model)
    counts = learner.confusion(model).most_common()[::-1]  # the largest of a class comes last
    taken_for = {true: (names[said], times) for (true, said), times in counts if true != said}
    order = sorted(errors, key=lambda k: -errors[k][1].low)
    rows = [(names[k], errors[k][1], *taken_for.get(k, (None, 0)), errors[k][0]) for k in order]
    records = pd.DataFrame(rows, columns=["class", "error", "most_taken_for", "times", "examples"])
    caption = (
        f"The share of each class's {learner.run.results.scored_on} examples that"
        f" {learner.label_of(model)} gets wrong, in the order of the intervals' lower ends."
    )
    return ReportTable("classes", caption, records, rows_shown=_FEW_ROWS)


def words(selection: Selection) -> ReportTable:
    learner, model, found = selection.kept("words", "a finished run on text")
    caption = (
        "Among the commonest words, those that alone move the score most towards each class,"
        f" in {learner.label_of(model)}."
    )
    return ReportTable("words", caption, found[found != ""].to_dataframe().reset_index())


def certificates(selection: Selection) -> ReportTable:
    records = []
    for run in (run for run in selection.runs if "certificate_size" in run.results):
        found = run.results[["certificate_size", "certificate_searched", "certificate_residual"]]
        for name, size, searched, residual in found.to_dataframe().itertuples():
            record = {
                selection.noun: f"{run.title}: " * (len(selection.runs) > 1) + name,
                "finding": "not linearly separable" if size else "no certificate found",
                "positions_searched": searched,
                "examples": size or None,
                "residual": residual if size else None,
            }
            records.append(record)
    caption = (
        "A certificate is a mix of examples of one class that equals a mix of the other, which no"
        " hyperplane can then divide. Where none was found, the question stays open."
    )
    titles, formats = {"examples": "Examples in proof"}, {"residual": "{:.1e}".format}
    if selection.has_many_classes:  # the page has room for few, so the proofs go first
        records.sort(key=lambda record: not record["examples"])
    shown = _FEW_ROWS if selection.has_many_classes else len(records)
    return ReportTable("certificates", caption, records, titles, formats, shown)
