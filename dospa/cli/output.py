"""Results on standard output, for people or as JSON."""

import json
from collections.abc import Iterable
from typing import Any

import click

from dospa.display import error_format, number, percent, schema_lines, sections


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def _cell(value: Any, spec: str) -> str:
    return "-" if value is None else format(value, spec)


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
    for text, table in sections(summary):
        click.echo(text + "\n")
        if table:
            click.echo("\n".join(aligned(table)) + "\n")


def print_study(results: Any, as_json: bool) -> None:
    from dospa.studies import report, tables  # too slow to import for --help

    results = tables.ranked(results)
    if as_json:
        means = results.error.mean("repeat", skipna=False).to_pandas()
        found = {"mean_rank": results.mean_rank.to_series(), "error": means}
        return print_json(
            results.attrs
            | {k: json.loads(v.to_json(double_precision=15)) for k, v in found.items()}
        )
    _print_table(tables.errors(results).lines())
    click.echo(f"\n{report.lead(results)}\n")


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
    titles = {
        "cumulative_error": "cumulative",
        "prequential_error": "prequential",
        "error": "error",
    }
    errors = [key for key in titles if runs[key].notna().any()]
    lines = [
        [
            *("-" if row[key] is None else _fact(key, row[key])[1] for key in texts),
            *map(error_format(row["task"]), map(row.get, errors)),
        ]
        for row in plain.to_dict("records")
    ]
    _print_table([[*texts, *map(titles.__getitem__, errors)], *lines], len(texts))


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
