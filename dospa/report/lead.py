"""The title of a report, and the paragraph that it leads with."""

import numpy as np

from dospa.display import percent
from dospa.report.study import Study
from dospa.runs.output.results import validation_errors
from dospa.settings import format_count

_MAX_NAMED_LEARNERS, _MAX_NAMES_LENGTH = 4, 70


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def title(study: Study) -> str:
    """The run's name or label if it has one, and otherwise what was trained on what."""
    run, *others = study.runs
    if others:
        return f"Comparison: {_listed([own.title for own in study.runs])}"
    about = run.results.attrs
    if "name" in about["spec"] or run.title in study.choice.labels.values():
        return run.title
    names = [family.label for family in study.families]
    who = _listed(names)
    if len(names) > _MAX_NAMED_LEARNERS or (len(names) > 1 and len(who) > _MAX_NAMES_LENGTH):
        who = f"{len(names)} learners"
    source = about["data"]["description"].partition(" (")[0]
    what = "INFIMNIST digits" if about["data"]["generator"] else f"examples of {source}"
    if run.has_one_pair and run.results.sizes["class"] > 2:
        who += f" for {' against '.join(run.classes_of(0))},"
    return f"{who} on {format_count(about['examples'])} {what}"


def result(study: Study) -> str:
    if study.leader is None:
        has_failed = all(row.failure for row in study.rows)
        return "Every learner failed." if has_failed else "None of these models has been scored."
    row, model = study.leader
    estimate, results = row.estimate(model), row.run.results
    assert estimate
    size, pairs = int(results.test_size), results.sizes["pair"]
    how = f"by the vote of {pairs:,} pairs on {size:,} examples"
    if row.run.has_one_pair:
        how = f"on {size:,} examples"
    elif results.attrs["scored_by"] == "pairs":
        how = f"over {size:,} decisions of {pairs:,} pairs on their own classes"
    return (
        f"{row.label_of(model)} has a {results.attrs['scored_on']} error of"
        f" {percent(estimate.value)} {how}. The 95% interval is {percent(estimate.low)} to"
        f" {percent(estimate.high)}."
    )


def selection(study: Study) -> str:
    """How the leading model was chosen."""
    if study.leader is None:
        return ""
    row, model = study.leader
    family = next(family for family in study.families if row in family.rows)
    repeats = len(family.rows)
    mean = f" as a mean over {repeats} repeats, of which this is the first" * (repeats > 1)
    if study.scored_on == "validation":
        return (
            f"This model has the lowest validation error{mean},"
            " so that figure flatters it a little. The test set was not read."
        )
    if study.has_validation and np.isfinite(validation_errors(row.run.results)).any():
        size = row.run.results.attrs["spec"]["validation"]
        return (
            f"This model has the lowest error{mean} on {size:,} validation examples, which were"
            " held out of training. dospa used no test error to make that choice."
        )
    which = "its default model" if model == row["default_model"] else "the first chosen model"
    why = f"This learner has the lowest cumulative error{mean}. The figure is for"
    if len(study.families) == 1:
        why, which = "The figure is for", which.replace("its", "the learner's")
    return f"{why} {which}. dospa used no test error to make that choice."
