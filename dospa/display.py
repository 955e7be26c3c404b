"""Errors, and a run's summary, as text for people."""

from collections.abc import Callable, Iterator
from typing import Any

Table = list[list[str]]  # a header, and the rows


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}%"


def number(value: float | None) -> str:
    """To four significant digits, or to a whole number if that has more."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"


def _four_places(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def error_format(task: str) -> Callable[[float | None], str]:
    """The error of a regression is its RMSE, in the unit of the target."""
    return number if task == "regression" else percent


def online_key(summary: dict[str, Any]) -> str:
    """The prequential error, unless a learner has only a cumulative one."""
    errors = [(x["prequential_error"], x["cumulative_error"]) for x in summary["learners"].values()]
    is_whole = all(whole is not None or pooled is None for whole, pooled in errors)
    return "prequential" if is_whole and any(e != (None, None) for e in errors) else "cumulative"


def _error_key(summary: dict[str, Any]) -> str:
    first = next(iter(summary["learners"].values()))
    return "test_error" if "test_error" in first else "validation_error"


def _describe(summary: dict[str, Any]) -> tuple[str, str]:
    """How far the run is, and what its `_error_table` holds."""
    has_failures = any("failure" in learner for learner in summary["learners"].values())
    is_over = summary["complete"] or (
        has_failures and summary["examples"] == summary["planned_examples"]
    )
    state = "" if is_over else f" of {summary['planned_examples']:,} (unfinished)"
    whose = "each model" if summary["scored_by"] == "vote" else "each model, pooled over the pairs"
    error = "RMSE" if summary["task"] == "regression" else "error"
    online = f"{online_key(summary).capitalize()} {error}"
    online += " in the first pass" * ("pass_length" in summary)
    scored = f", then {_error_key(summary).partition('_')[0]} {error} of {whose}"
    is_scored = any(learner[_error_key(summary)] for learner in summary["learners"].values())
    return (
        f"{summary['examples']:,}{state} examples from {summary['source']}",
        f"{online}{scored * is_scored}:",
    )


def _label(name: str, facts: dict[str, Any]) -> str:
    stopped = f" (stopped at {facts['examples']:,})" * ("stopped" in facts)
    return name + " (failed)" * ("failure" in facts) + stopped


def _error_table(summary: dict[str, Any]) -> Table:
    """A header, and a line for each learner."""
    learners, key = summary["learners"], _error_key(summary)
    models = list(dict.fromkeys(model for learner in learners.values() for model in learner[key]))
    show, online = error_format(summary["task"]), online_key(summary)
    lines = [
        [
            _label(name, learner),
            show(learner[f"{online}_error"]),
            *(show(learner[key].get(model)) for model in models),
        ]
        for name, learner in learners.items()
    ]
    return [["learner", online, *models], *lines]


def _prequential(summary: dict[str, Any]) -> Iterator[tuple[str, Table]]:
    show, learners = error_format(summary["task"]), summary["learners"]
    titles = {"kappa": "kappa", "prequential_mae": "MAE", "prequential_r2": "R²"}
    titles["recovery_time"] = "examples to recover"
    if keys := [key for key in titles if all(key in facts for facts in learners.values())]:
        rows = [
            [_label(name, x), *(number(x[key]) for key in keys)] for name, x in learners.items()
        ]
        yield "Of the same predictions:", [["learner", *map(titles.__getitem__, keys)], *rows]
    if baselines := summary.get("baselines"):
        yield "Baselines: " + ", ".join(f"{name} {show(e)}" for name, e in baselines.items()), []
    if len(learners) > 1 and summary.get("leader_error") is not None:
        yield f"Following the best learner so far: {show(summary['leader_error'])}", []


def sections(summary: dict[str, Any]) -> Iterator[tuple[str, Table]]:
    """What a terminal and a notebook show: lines of text, each with a table or none."""
    (progress, caption), table = _describe(summary), _error_table(summary)
    yield from ((progress, []), (caption, table))
    if summary["protocol"] == "prequential":
        yield from _prequential(summary)
    learners, models = summary["learners"], table[0][2:]
    for measure, title, show in (
        ("balanced_error", "Balanced error, as the classes are uneven", percent),
        ("log_loss", "Log loss", _four_places),
        ("auc", "Area under the ROC curve", _four_places),
        ("mae", "MAE", number),
        ("r2", "R²", _four_places),
    ):
        if having := {_label(n, x): x[measure] for n, x in learners.items() if measure in x}:
            rows = [[name, *map(show, map(values.get, models))] for name, values in having.items()]
            yield f"{title}:", [["learner", *models], *rows]
    if best := summary["best"]:
        chosen = learners[best["learner"]]
        by = "on validation" if "validation_error" in chosen else f"by {online_key(summary)} error"
        family = f", as the first of the family {best['family']}" if "family" in best else ""
        error = chosen.get("test_error", {}).get(best["model"])
        tested = f". Its test error is {error_format(summary['task'])(error)}" * (error is not None)
        yield f"Best {by}: {best['learner']} ({best['model']}){family}{tested}", []
    if (certified := summary.get("not_linearly_separable")) is not None:
        share = f"{len(certified)} of {summary['pairs']} pairs"
        yield f"Certified as not linearly separable: {share}", []


def schema_lines(columns: dict[str, list[str]] | None) -> list[str]:
    """A line for each role. Every column with a remark is named, and the first 30 of the rest."""
    lines = []
    for role, names in (columns or {}).items():
        shown = [name for k, name in enumerate(names) if k < 30 or name.endswith(")")][:200]
        more = f" and {len(names) - len(shown):,} more" * (len(shown) < len(names))
        lines.append(f"{role.replace('_', ' '):<11} {', '.join(shown)}{more}")
    return lines


def quoted(value: object) -> str:
    """A cell or a name for a message."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "…")
