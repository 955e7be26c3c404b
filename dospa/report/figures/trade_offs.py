"""Figures of final errors against what they cost: rank and time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from dospa.report.figures.drawing import GREY, Drawing, error_axis, log_axis
from dospa.report.results.selection import Family, NothingToShowError, Selection


def _finals(selection: Selection) -> pd.DataFrame:
    """A row for each family, which is also its index."""
    if not selection.scored_families:
        raise NothingToShowError("none of these models has been scored yet")
    records = []
    for family in selection.scored_families:
        errors = [member.estimate(member.main_model).value for member in family.members]
        record = {
            "learner": family.label,
            "model": selection.models[family.members[0].main_model],
            "rank": int(family.members[0]["rank"]) or None,
            "train_seconds": np.mean([m.final("train_seconds") or 0 for m in family.members]),
            "error": np.mean(errors),
            "lowest": min(errors),
            "highest": max(errors),
            "seeds": len(errors),
        }
        records.append(record)
    return pd.DataFrame(records, selection.scored_families).astype({"rank": "Int64"})


def _mark(axes: Axes, selection: Selection, finals: pd.DataFrame, key: str) -> str:
    """Draw the errors against the column `key`, and return the caption."""
    for family, x, error, *ends in finals[[key, "error", "lowest", "highest"]].itertuples():
        axes.plot([x, x], ends, color=family.dot["color"])
        axes.plot([x], [error], **family.dot, markersize=7)
    error_axis(axes, selection, selection.error_label)
    whose = "chosen" if selection.choice.models else "default"
    bars = " Bars span the seeds." * selection.has_seeds
    return f"Each learner's {whose} model at the end.{bars}"


def _but_for_rank(family: Family) -> str:
    """What the learners along one line of ranks have in common."""
    head, _, options = family.name.partition("/")
    return f"{family.run.title}/{head.partition('-')[0]}/{options}"


def error_by_rank(axes: Axes, selection: Selection) -> Drawing:
    finals = _finals(selection).drop(columns="train_seconds")
    ranked, unranked = finals.dropna(subset="rank"), finals.error[finals["rank"].isna()]
    if not (ranks := sorted(set(ranked["rank"]))):
        raise NothingToShowError("none of these learners has a rank and a scored model")
    for _, alike in ranked.sort_values("rank").groupby(_but_for_rank):
        dashes = alike.index[-1].line["linestyle"]
        axes.plot(alike["rank"], alike.error, color=GREY, linewidth=0.8, linestyle=dashes)
    for family, error in unranked.items():
        axes.plot([ranks[0] / 1.2, ranks[-1] * 1.2], [error] * 2, **family.line)
    caption = _mark(axes, selection, ranked, "rank")
    caption += " A level line is a learner without a rank." * (not unranked.empty)
    log_axis(axes, "x", "Rank")
    axes.set_xticks(ranks, map(str, ranks))
    return Drawing("Error against rank", caption, finals.reset_index(drop=True))


def error_by_time(axes: Axes, selection: Selection) -> Drawing:
    finals = _finals(selection).drop(columns="rank")
    caption = _mark(axes, selection, finals, "train_seconds")
    log_axis(axes, "x", "Training time over all workers (s)")
    return Drawing("Error against training time", caption, finals.reset_index(drop=True))
