"""Figures of final errors against what they cost: rank and time."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dospa.report.curves import family_legend
from dospa.report.drawing import GREY, Drawing, NothingToDrawError, log_axis, show_rate
from dospa.report.study import Family, Study


def _finals(study: Study, family: Family) -> dict[str, Any]:
    errors = [e.value for row in family.rows if (e := row.estimate(row.main_model))]
    return {
        "learner": family.label,
        "model": study.choice.label(family.rows[0].main_model or ""),
        "rank": int(family.rows[0]["rank"]) or None,
        "train_seconds": np.mean([row.final("train_seconds") or 0 for row in family.rows]),
        "error": np.mean(errors),
        "lowest": min(errors),
        "highest": max(errors),
        "seeds": len(errors),
    }


def _mark(axes: Axes, x: float, family: Family, final: dict[str, Any]) -> None:
    axes.plot([x, x], [final["lowest"], final["highest"]], color=family.dot["color"])
    axes.plot([x], [final["error"]], **family.dot, markersize=7, label=family.label)


def _caption(study: Study) -> str:
    whose = "chosen" if study.choice.models else "default"
    return f"Each learner's {whose} model at the end." + " Bars span the seeds." * study.has_seeds


def _but_for_rank(family: Family) -> tuple[Any, ...]:
    """What the learners along one line of ranks have in common."""
    head, _, options = family.name.partition("/")
    return family.run, head.partition("-")[0], options


def error_by_rank(axes: Axes, study: Study) -> Drawing:
    finals = {family: _finals(study, family) for family in study.scored_families}
    ranked = sorted((f for f in finals if finals[f]["rank"]), key=lambda f: finals[f]["rank"])
    if not ranked:
        raise NothingToDrawError("none of these learners has a rank and a scored model")
    for key in dict.fromkeys(map(_but_for_rank, ranked)):
        alike = [family for family in ranked if _but_for_rank(family) == key]
        along = [[finals[family][column] for family in alike] for column in ("rank", "error")]
        axes.plot(*along, color=GREY, linewidth=0.8, linestyle=alike[-1].line["linestyle"])
    for family in ranked:
        _mark(axes, finals[family]["rank"], family, finals[family])
    ranks = sorted({finals[family]["rank"] for family in ranked})
    others = [family for family in finals if family not in ranked]
    for family in others:
        ends, level = [ranks[0] / 1.2, ranks[-1] * 1.2], [finals[family]["error"]] * 2
        axes.plot(ends, level, **family.line, label=family.label)
    log_axis(axes, "x", "Rank")
    axes.set_xticks(ranks, map(str, ranks))
    log_axis(axes, "y", f"{study.scored_on.capitalize()} error", show_rate)
    caption = _caption(study) + " A level line is a learner without a rank." * bool(others)
    legend = family_legend(others) + [(f.label, f.dot) for f in finals if f in ranked]
    numbers = pd.DataFrame(finals.values()).drop(columns="train_seconds").astype({"rank": "Int64"})
    return Drawing("Error against rank", caption, numbers, legend)


def error_by_time(axes: Axes, study: Study) -> Drawing:
    finals = {family: _finals(study, family) for family in study.scored_families}
    if not finals:
        raise NothingToDrawError("none of these models has been scored yet")
    for family, final in finals.items():
        _mark(axes, final["train_seconds"], family, final)
    log_axis(axes, "x", "Training time over all workers (s)")
    log_axis(axes, "y", f"{study.scored_on.capitalize()} error", show_rate)
    legend = [(family.label, family.dot) for family in finals]
    numbers = pd.DataFrame(finals.values()).drop(columns="rank")
    return Drawing("Error against training time", _caption(study), numbers, legend)
