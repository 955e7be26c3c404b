"""Rates, and a run's summary, as text for people."""

from typing import Any


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{100 * rate:.2f}%"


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
    return (
        f"{summary['examples']:,}{state} examples from {summary['source']}",
        f"Cumulative error{' in the first pass' * ('pass_length' in summary)}, then"
        f" {_error_key(summary).replace('_', ' ')} of {whose}:",
    )


def error_table(summary: dict[str, Any]) -> list[list[str]]:
    """A header, and a line for each learner."""
    learners, key = summary["learners"], _error_key(summary)
    models = list(dict.fromkeys(model for learner in learners.values() for model in learner[key]))
    lines = [
        [
            name + " (failed)" * ("failure" in learner),
            percent(learner["cumulative_error"]),
            *(percent(learner[key].get(model)) for model in models),
        ]
        for name, learner in learners.items()
    ]
    return [["learner", "cumulative", *models], *lines]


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
