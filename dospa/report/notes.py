"""What a reader must know before trusting a report's numbers."""

from dospa.report.study import Run, Study


def _alterations(run: Run) -> str:
    options = run.results.attrs["spec"].get("stream", {})
    given = (key for key, value in options.items() if value and key not in ("seed", "reshuffle"))
    return ", ".join(
        f"a change at {options[key]['at']:,}" if key == "change" else f"{key} {options[key]}"
        for key in given
    )


def notes(study: Study, is_running: bool = False) -> list[str]:
    notes = [
        f"{row.label} stopped early, and its errors are the latest measured: {row.failure}."
        for row in study.rows
        if row.failure
    ]
    for run in study.runs:
        about = run.results.attrs
        own = [row for row in study.rows if row.run is run]
        sound = [row for row in own if not row.failure]
        if not is_running and not (
            about["complete"] or (about["failures"] and all(r["model_sha256"] for r in sound))
        ):
            reached = min(int(row["examples"]) for row in sound or own)
            notes.append(
                f"{run.title} is unfinished ({reached:,} of {about['examples']:,} examples)."
                " Its errors are the latest measured."
            )
        if altered := _alterations(run):
            notes.append(
                f"{run.title} learned from an altered stream ({altered}). Its online errors are"
                f" against the altered labels; its {about['scored_on']} examples are unaltered."
            )
        if "trained_pairs" in about:
            notes.append(
                f"Only {run.results.sizes['pair']:,} of the {about['trained_pairs']:,} pairs of"
                f" {run.title} are shown. Errors are pooled over these, and times are of all."
            )
        if "start_from" in about["spec"]:
            notes.append(
                f"{run.title} started from saved models, whose training is not counted. Its"
                " online errors leave out any examples that those had seen."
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
        "pairs": lambda run: ",".join(run.results.attrs["spec"].get("pairs", ["all"])),
        "held-out examples": lambda run: run.results.attrs["spec"].get("validation", "none"),
        "number of examples": lambda run: f"{run.results.attrs['examples']:,}",
    }
    for aspect, read in aspects.items():
        if len(set(map(read, study.runs))) > 1:
            values = "; ".join(f"{run.title}: {read(run)}" for run in study.runs)
            notes.append(f"The runs differ in their {aspect} ({values}).")
    return notes
