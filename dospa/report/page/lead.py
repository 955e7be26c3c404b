"""The title of a report, and the paragraph that it leads with."""

import numpy as np

from dospa.display import percent
from dospa.report.results.selection import Selection
from dospa.runs.output.results import validation_errors
from dospa.settings import format_count

_MAX_NAMED_LEARNERS, _MAX_NAMES_LENGTH = 4, 70
_RULES = {"ovo": "the vote of {:,} pairs", "ovr": "the highest of {:,} one-vs-rest scores"}


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def title(selection: Selection) -> str:
    """The run's name or label if it has one, and otherwise what was trained on what."""
    run, *others = selection.runs
    if others:
        return f"Comparison: {_listed([run.title for run in selection.runs])}"
    about = run.results.attrs
    if "name" in about["spec"] or run.title in (selection.choice.labels or {}).values():
        return run.title
    names = [family.label for family in selection.families]
    who = _listed(names)
    if len(names) > _MAX_NAMED_LEARNERS or (len(names) > 1 and len(who) > _MAX_NAMES_LENGTH):
        who = f"{len(names)} learners"
    source = about["data"]["description"].partition(" (")[0]
    what = "INFIMNIST digits" if about["data"]["generator"] else f"examples of {source}"
    if run.has_one_part and run.results.sizes["class"] > 2:
        who += f" for {' against '.join(run.sides_of(0))},"
    return f"{who} on {format_count(about['examples'])} {what}"


def result(selection: Selection) -> str:
    if selection.leader is None:
        has_failed = all(learner.failure for learner in selection.learners)
        return "Every learner failed." if has_failed else "None of these models has been scored."
    learner, model = selection.leader
    estimate, results = learner.estimate(model), learner.run.results
    size, problem = int(results.test_size), learner.run.problem
    how = f"on {size:,} examples"
    if len(problem) > 1 and results.attrs["scored_by"] == "pairs":
        how = f"over {size:,} decisions of {len(problem):,} pairs on their own classes"
    elif len(problem) > 1:
        how = f"by {_RULES[problem.kind].format(len(problem))} {how}"
    return (
        f"{learner.label_of(model)} has a {results.attrs['scored_on']} error of"
        f" {percent(estimate.value)} {how}. The 95% interval is {percent(estimate.low)} to"
        f" {percent(estimate.high)}."
    )


def reason(selection: Selection) -> str:
    """How the leading model was chosen."""
    if selection.leader is None:
        return ""
    learner, model = selection.leader
    repeats = len(selection.family_of(learner).members)
    mean = f" as a mean over {repeats} repeats, of which this is the first" * (repeats > 1)
    if selection.scored_on == "validation":
        return (
            f"This model has the lowest validation error{mean},"
            " so that figure flatters it a little. The test set was not read."
        )
    if selection.has_validation and np.isfinite(validation_errors(learner.run.results)).any():
        size = learner.run.results.attrs["spec"]["validation"]
        return (
            f"This model has the lowest error{mean} on {size:,} validation examples, which were"
            " held out of training. dospa used no test error to make that choice."
        )
    which = "its default model" if model == learner["default_model"] else "the first chosen model"
    why = f"This learner has the lowest cumulative error{mean}. The figure is for"
    if len(selection.families) == 1:
        why, which = "The figure is for", which.replace("its", "the learner's")
    return f"{why} {which}. dospa used no test error to make that choice."
