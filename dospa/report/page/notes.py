"""What a reader must know before trusting a report's numbers."""

from datetime import UTC, datetime

from dospa.report.results.runs import Run
from dospa.report.results.selection import Selection


def _alterations(run: Run) -> str:
    options = run.results.attrs["spec"].get("stream", {})
    given = (key for key, value in options.items() if value and key not in ("seed", "reshuffle"))
    return ", ".join(
        f"a change at {options[key]['at']:,}" if key == "change" else f"{key} {options[key]}"
        for key in given
    )


def notes(selection: Selection, is_running: bool = False) -> list[str]:
    notes = [
        f"{learner.label} stopped early, and its errors are the latest measured: {learner.failure}."
        for learner in selection.learners
        if learner.failure
    ]
    for run in selection.runs:
        about, learners = run.results.attrs, selection.learners_of(run).values()
        sound = [learner for learner in learners if not (learner.failure or learner.is_stopped)]
        reached = min(int(learner["examples"]) for learner in sound or learners)
        so_far = f"{reached:,} of {about['examples']:,} examples"
        only_failures_remain = about["failures"] and all(s["model_sha256"] for s in sound)
        if is_running:
            notes.append(
                f"This run is still going. At {datetime.now(UTC):%H:%M:%S UTC on %Y-%m-%d} it had"
                f" saved {so_far}. The page reloads itself. If that time stays the same for long,"
                " the run has stopped, and the same command resumes it."
            )
        elif not (about["complete"] or only_failures_remain):
            notes.append(f"{run.title} is unfinished ({so_far}), with the latest errors measured.")
        if stopped := sum(learner.is_stopped for learner in learners):
            notes.append(
                f"Halving stopped {stopped} learners of {run.title}. Their labels say after how"
                " many examples, and their errors are of that point."
            )
        if altered := _alterations(run):
            notes.append(
                f"{run.title} learned from an altered stream ({altered}). Its online errors are"
                f" against the altered labels; its {about['scored_on']} examples are unaltered."
            )
        if "trained_pairs" in about:
            notes.append(
                f"Only {len(run.problem):,} of the {about['trained_pairs']:,} pairs of"
                f" {run.title} are shown. Errors are pooled over these, and times are of all."
            )
        if "start_from" in about["spec"]:
            notes.append(
                f"{run.title} started from saved models, whose training is not counted. Its"
                " online errors leave out the examples that those had seen in the same store. If"
                " they saw any in another import, its errors are too low."
            )
        if not run.in_first_pass.all():
            notes.append(f"The online errors of {run.title} are those of its first pass.")
        if len(about["cpus"]) > 1:
            notes.append(
                f"{run.title} ran on several kinds of processor ({', '.join(about['cpus'])}),"
                " so a repeat may differ in the last bits."
            )
    aspects = {
        "data": lambda run: run.results.attrs["data"]["description"],
        "multiclass scheme, and so in what their online errors count": lambda run: run.problem.kind,
        "protocol": lambda run: run.results.attrs["spec"].get("protocol", "holdout"),
        "delay of labels": lambda run: str(run.results.attrs["spec"].get("delay", 0)),
        "pairs": lambda run: ",".join(run.results.attrs["spec"].get("pairs", ["all"])),
        "held-out examples": lambda run: run.results.attrs["spec"].get("validation", "none"),
        "number of examples": lambda run: f"{run.results.attrs['examples']:,}",
    }
    for aspect, read in aspects.items():
        if len(set(map(read, selection.runs))) > 1:
            values = "; ".join(f"{run.title}: {read(run)}" for run in selection.runs)
            notes.append(f"The runs differ in their {aspect} ({values}).")
    return notes
