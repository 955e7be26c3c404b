"""What to try next, when a run's data or its online errors make that plain.

Nothing here looks at a test error.
"""

from typing import Any

import numpy as np

from dospa.data.columns import Columns
from dospa.data.stream import Stream
from dospa.features.raw import Pixels
from dospa.features.standard import is_indicator, sample_rows
from dospa.runs.output.history import MISTAKES, SEEN
from dospa.runs.output.results import text
from dospa.runs.session import TrainedRun

_WIDE_RATIO = 10  # the largest deviation of a column, over the median one
_FAR_FROM_ZERO = 4  # the mean example's squared length, over the total variance
_STILL_FALLING = 0.9  # the online error of the last half, over that of the quarter before
_MAX_TABLE_WIDTH = 2048


def _column_sizes(stream: Stream, classes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The mean and the deviation of each column of the first block, and whether it is 0 or 1."""
    _, _, first = next(stream.read(0, stream.length, classes))
    sample = sample_rows(first.x, first.row)
    return sample.mean(axis=0), sample.std(axis=0), is_indicator(sample)


def _column_title(columns: Columns | None, feature: int) -> str:
    """The column of the input that a feature comes from."""
    columns = columns or Columns(count=feature + 1)
    places = [place for place in range(columns.count) if place not in columns.words]
    places += [place for place, words in sorted(columns.words.items()) for _ in words]
    return columns.title(places[feature])


def _about_scale(run: TrainedRun) -> str | None:
    plan, info = run.plan, run.plan.info
    is_table = not (info.image_shape or info.sparsity) and info.n_features <= _MAX_TABLE_WIDTH
    if not (is_table and type(plan.spec.features) is Pixels):
        return None
    mean, deviation, stays = run.pool.call(
        "measuring", _column_sizes, plan.stream, np.unique(plan.pairs)
    )
    varies = deviation > 0
    if not (varies & ~stays).any():
        return None
    ratio = deviation.max() / np.quantile(deviation[varies], 0.5, method="lower")
    if ratio > _WIDE_RATIO:
        widest = _column_title(info.columns, int(deviation.argmax()))
        cause = f"The values of {widest} vary {ratio:,.0f} times as much as is usual among columns"
    elif np.sum(mean**2) > _FAR_FROM_ZERO * np.sum(deviation**2):
        cause = "The columns lie far from zero, so all examples point nearly the same way"
    else:
        return None
    return f"{cause}. Try --features standard."


def _about_passes(run: TrainedRun) -> str | None:
    stream = run.plan.stream
    if stream.source.can_grow or stream.length != stream.source_length or stream.options.change:
        return None
    history = run.best[0].history
    points = history.count_at.searchsorted([stream.length // 4, stream.length // 2, stream.length])
    stretches = np.diff(history.counts[points].sum(axis=1), axis=0)
    seen, mistakes = stretches[:, SEEN], stretches[:, MISTAKES]
    if not seen.all():
        return None
    before, last = mistakes / seen
    noise = np.sqrt(np.sum(mistakes / seen.astype(float) ** 2))
    if last > _STILL_FALLING * before or before - last <= 3 * noise:
        return None
    return (
        f"The online error was still falling, from {before:.1%} in the second quarter to"
        f" {last:.1%} in the second half. Try --set passes=10."
    )


def advise(run: TrainedRun) -> dict[str, Any]:
    """An analysis: remarks on the scale of the columns and the number of passes, if any apply."""
    found = [own for own in (_about_scale(run), _about_passes(run)) if own]
    return {"advice": ("remark", text(found))} if found else {}
