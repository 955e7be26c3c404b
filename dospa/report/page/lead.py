"""The title of a report, and the paragraph that it leads with."""

import numpy as np

from dospa.report.results.runs import BASELINE_LABELS, LearnerResults
from dospa.report.results.selection import Selection
from dospa.runs.output.results import online_errors, validation_errors
from dospa.runs.output.summary import baseline_errors, final_measures, leader_error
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
    if run.is_binary and run.results.sizes["class"] > 2:
        who += f" for {' against '.join(run.sides_of(0))},"
    return f"{who} on {format_count(about['examples'])} {what}"


def _prequential_result(selection: Selection, learner: LearnerResults) -> str:
    show, results = selection.show_error, learner.run.results
    baselines = [
        f"{BASELINE_LABELS[k].lower()} has {show(e)}" for k, e in baseline_errors(results).items()
    ]
    delay = results.attrs["spec"].get("delay")
    late = f", with each label {delay:,} examples late" if delay else ""
    return (
        f"{learner.label} has a prequential {selection.error_name} of"
        f" {show(learner.final('prequential_error'))} on"
        f" {learner.final('prequential_size') or 0:,.0f} examples{late}."
        + f" Of the baselines, {_listed(baselines or [''])}."
        * bool(baselines)
    )


def result(selection: Selection) -> str:
    if selection.best and selection.is_prequential:
        return _prequential_result(selection, selection.best[0])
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
    value, low, high = map(selection.show_error, estimate)
    r2 = final_measures(results, learner.number).get("r2", {}).get(model)
    return (
        f"{learner.label_of(model)} has a {results.attrs['scored_on']} {selection.error_name} of"
        f" {value} {how}. The 95% interval is {low} to {high}."
    ) + ("" if r2 is None else f" R² is {r2:.3f}.")


def reason(selection: Selection) -> str:
    """How the leading model was chosen."""
    if selection.best and selection.is_prequential:
        if len(selection.learners) == 1:
            return "Each example was predicted, in order, before the model learned from it."
        followed = selection.show_error(leader_error(selection.best[0].run.results))
        return (
            "This learner is the best only in hindsight. Always following its run's best learner"
            f" so far gives {followed}."
        )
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
    is_pooled = online_errors(learner.run.results) is learner.run.results.cumulative_error.values
    online = "cumulative" if is_pooled else "prequential"
    why = f"This learner has the lowest {online} error{mean}. The figure is for"
    if len(selection.families) == 1:
        why, which = "The figure is for", which.replace("its", "the learner's")
    return f"{why} {which}. dospa used no test error to make that choice."
