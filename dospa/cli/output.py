"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Iterable
from typing import Any

import click

from dospa.display import (
    describe,
    error_format,
    error_table,
    number,
    online_key,
    percent,
    schema_lines,
)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def _cell(value: Any, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _four_places(value: float | None) -> str:
    return _cell(value, ".4f")


def aligned(lines: list[list[str]], texts: int = 1) -> list[str]:
    """A table as plain lines, never truncated. The first `texts` columns are left-aligned."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [str.ljust] * texts + [str.rjust] * (len(widths) - texts)
    return [
        "  ".join(side(cell, n) for side, cell, n in zip(sides, line, widths, strict=True))
        for line in lines
    ]


def _print_table(lines: list[list[str]], texts: int = 1) -> None:
    click.echo("\n".join(aligned(lines, texts)))


def print_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(facts)
    lines = [_fact(k, value) for k, value in facts.items() if value is not None and k != "columns"]
    width = max((len(label) for label, _ in lines), default=0)
    for label, text in lines:
        click.echo(f"{label:<{width}}  {text}")
    if columns := schema_lines(facts.get("columns")):
        click.echo("\n".join(["", *columns]))


def _fact(key: str, value: Any) -> tuple[str, str]:
    label = key.replace("_", " ")
    if key.endswith("_bytes"):
        size = f"{value / 1e9:,.1f} GB" if value >= 1e9 else f"{value / 1e6:,.0f} MB"
        disk = "" if "memory" in key else " on disk"
        return label.removesuffix(" bytes") + disk, f"about {size}" if value else "nothing new"
    if isinstance(value, list | tuple):
        more = f" and {len(value) - 30:,} more" * (len(value) > 30)
        return label, (" x " if key == "image_shape" else ", ").join(map(str, value[:30])) + more
    if isinstance(value, bool):
        return label, "yes" if value else "no"
    return label, f"{value:,}" if isinstance(value, int) else str(value)


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(summary)
    click.echo("\n".join(describe(summary)) + "\n")
    _print_table(table := error_table(summary))
    learners, models = summary["learners"], table[0][2:]
    for measure, title, show in (
        ("balanced_error", "Balanced error, as the classes are uneven", percent),
        ("log_loss", "Log loss", _four_places),
        ("auc", "Area under the ROC curve", _four_places),
        ("mae", "MAE", number),
        ("r2", "R²", _four_places),
    ):
        if having := {name: facts[measure] for name, facts in learners.items() if measure in facts}:
            click.echo(f"\n{title}:\n")
            rows = [[name, *map(show, map(values.get, models))] for name, values in having.items()]
            _print_table([["learner", *models], *rows])
    if summary["protocol"] == "prequential":
        _print_prequential(summary)
    if best := summary["best"]:
        chosen = learners[best["learner"]]
        by = "on validation" if "validation_error" in chosen else f"by {online_key(summary)} error"
        family = f", as the first of the family {best['family']}" if "family" in best else ""
        error = chosen.get("test_error", {}).get(best["model"])
        tested = f". Its test error is {error_format(summary['task'])(error)}" * (error is not None)
        click.echo(f"\nBest {by}: {best['learner']} ({best['model']}){family}{tested}")
    if (certified := summary.get("not_linearly_separable")) is not None:
        share = f"{len(certified)} of {summary['pairs']} pairs"
        click.echo(f"\nCertified as not linearly separable: {share}")


def _print_prequential(summary: dict[str, Any]) -> None:
    show, learners = error_format(summary["task"]), summary["learners"]
    titles = {"kappa": "kappa", "prequential_mae": "MAE", "prequential_r2": "R²"}
    if keys := [key for key in titles if all(key in facts for facts in learners.values())]:
        click.echo()
        rows = [[name, *(number(facts[key]) for key in keys)] for name, facts in learners.items()]
        _print_table([["learner", *map(titles.__getitem__, keys)], *rows])
    if baselines := summary.get("baselines"):
        listed = ", ".join(f"{name} {show(error)}" for name, error in baselines.items())
        click.echo(f"\nBaselines: {listed}")
    if len(learners) > 1 and summary.get("leader_error") is not None:
        click.echo(f"Following the best learner so far: {show(summary['leader_error'])}")


def print_runs(runs: Any, as_csv: bool, as_json: bool) -> None:
    """What `list_runs` returns. As text, settings that all rows share are printed once."""
    from dospa.report.escaping import frame_as_csv  # too slow to import for --help

    if as_csv:
        return click.echo(frame_as_csv(runs), nl=False)
    plain = runs.astype(object).where(runs.notna(), None)
    if as_json:
        return print_json(plain.to_dict("records"))
    settings = plain.loc[:, "state":"start_from"].assign(scored_on=plain.scored_on)
    is_shared = settings.nunique(dropna=False) == 1
    if is_shared.any():
        print_facts(settings.loc[:, is_shared].iloc[0].to_dict(), as_json=False)
        click.echo()
    texts = ["run", "learner", *settings.columns[~is_shared], "model"]
    lines = [
        [
            *("-" if row[key] is None else _fact(key, row[key])[1] for key in texts),
            *map(error_format(row["task"]), (row["cumulative_error"], row["error"])),
        ]
        for row in plain.to_dict("records")
    ]
    _print_table([[*texts, "cumulative", "error"], *lines], len(texts))


def print_scores(scores: Any, as_json: bool) -> None:
    """What `evaluate` and `merge` return."""
    errors, sizes = scores.error.to_pandas(), scores["size"].to_pandas()
    models = list(errors.columns)
    learners: dict[str, Any] = {
        name: {"examples": int(sizes[name]), "error": row.dropna().to_dict()}
        for name, row in errors.iterrows()
    }
    for key in ("mae", "r2") if "mae" in scores else ():
        for name, row in scores[key].to_pandas().iterrows():
            learners[name][key] = row.dropna().to_dict()
    if as_json:
        return print_json(scores.attrs | {"learners": learners})
    show = number if "mae" in scores else percent
    rows = [
        [name, f"{learner['examples']:,}", *(show(learner["error"].get(m)) for m in models)]
        for name, learner in learners.items()
    ]
    _print_table([["learner", "examples", *models], *rows])


def print_regret(regret: Any, as_json: bool) -> None:
    from dospa.runs.output.regret_file import summarize_regret  # too slow to import for --help

    summary = summarize_regret(regret)
    if as_json:
        return print_json(summary)
    keys = "hinge_loss", "comparator_loss", "regret", "mistakes", "comparator_mistakes"
    formats = dict.fromkeys(keys, ",.0f") | {"growth": ".2f", "comparator": ""}
    rows = [
        [name, *(_cell(sums[key], spec) for key, spec in formats.items())]
        for name, sums in summary["learners"].items()
    ]
    noun = "pairs" if "pair" in regret.dims else "classes"
    click.echo(f"Sums over all {noun} after {summary['examples']:,} examples:\n")
    titles = "loss", "comparator's", "regret", "mistakes", "comparator's", "growth", "comparator"
    _print_table([["learner", *titles], *rows])
    click.echo("\n" + click.wrap_text(summary["explanation"]))


def print_predictions(batches: Iterable[Any], as_json: bool) -> None:
    """Each batch as it comes, so that a long file needs no more memory than a short one."""
    lead = '{"predictions": ['
    for names in batches:
        if as_json:
            click.echo(lead + ", ".join(map(json.dumps, names.tolist())), nl=False)
            lead = ", "
        else:
            click.echo("\n".join(map(str, names.tolist())))
    if as_json:
        click.echo("]}")


def print_probabilities(frames: Iterable[Any], as_json: bool) -> None:
    """As CSV with a column for each class, and a batch at a time."""
    from dospa.report.escaping import frame_as_csv  # too slow to import for --help

    for k, frame in enumerate(frames):
        if as_json:
            lead = ", " if k else f'{{"classes": {json.dumps(list(frame))}, "probabilities": ['
            click.echo(lead + json.dumps(frame.to_numpy().tolist())[1:-1], nl=False)
        else:
            header = "" if k else frame_as_csv(frame[:0])
            click.echo(
                header + frame.to_csv(header=False, index=False, lineterminator="\n"), nl=False
            )
    if as_json:
        click.echo("]}")
