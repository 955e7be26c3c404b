"""Errors, and a run's summary, as text for people."""

from collections.abc import Callable
from typing import Any


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}%"


def number(value: float | None) -> str:
    """To four significant digits, or to a whole number if that has more."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:#.4g}"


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


def describe(summary: dict[str, Any]) -> tuple[str, str]:
    """How far the run is, and what its `error_table` holds."""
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


def error_table(summary: dict[str, Any]) -> list[list[str]]:
    """A header, and a line for each learner."""
    learners, key = summary["learners"], _error_key(summary)
    models = list(dict.fromkeys(model for learner in learners.values() for model in learner[key]))
    show, online = error_format(summary["task"]), online_key(summary)
    lines = [
        [
            name + " (failed)" * ("failure" in learner),
            show(learner[f"{online}_error"]),
            *(show(learner[key].get(model)) for model in models),
        ]
        for name, learner in learners.items()
    ]
    return [["learner", online, *models], *lines]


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
