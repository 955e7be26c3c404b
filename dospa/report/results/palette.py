"""The colours and dashes of learners, and the strokes of their models."""

from collections import Counter
from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.colors import to_hex

Style = dict[str, Any]  # the properties of a matplotlib line
# Colours that are not on the scale of ranks, and that colour-blind readers can tell apart.
_UNRANKED_COLOURS = ("#222222", "#009E73", "#56B4E9", "#888888", "#999933", "#117733")
_DASHES: tuple[Any, ...] = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (1, 3)))
_MARKERS = "os^vDP"
_MODEL_STROKES: dict[str, Style] = {
    "last": {"linewidth": 0.8, "marker": "o", "markersize": 2.5, "alpha": 0.75},
    "naive": {"linewidth": 4.5, "alpha": 0.22},
    "average": {"linewidth": 1.6},
    "tail": {"linewidth": 1.4, "linestyle": "--"},
}


def labelled(label: str) -> Style:
    """A legend would leave out a label that starts with an underscore."""
    return {"label": "\N{ZERO WIDTH SPACE}" * label.startswith("_") + label}


def _kind(name: str) -> str:
    return name.split("/")[0]


class Palette:
    """Ranks go from light orange to dark blue, so their order also shows in grey print.

    The colours follow all learners of the runs, so a learner keeps its colour in every figure.
    """

    def __init__(self, runs: list[xr.Dataset]) -> None:
        families = np.hstack([results.family.values for results in runs])
        all_ranks = np.hstack([results["rank"].values for results in runs])
        ranks = np.unique(all_ranks[all_ranks > 0])
        shades = np.linspace(0.82, 0.08, len(ranks)) if len(ranks) != 1 else np.array([0.45])
        scale = matplotlib.colormaps["plasma"]
        self._of_rank = {rank: to_hex(scale(at)) for rank, at in zip(ranks, shades, strict=True)}
        self._kinds = list(dict.fromkeys(map(_kind, families[all_ranks == 0])))
        self._uses: Counter[str] = Counter()

    def styles(self, name: str, rank: int, label: str) -> tuple[Style, Style]:
        """A line and a dot for the next family. Those of one colour differ in dash and marker."""
        kinds, unranked = self._kinds, _UNRANKED_COLOURS
        place = kinds.index(_kind(name)) if _kind(name) in kinds else 0
        colour = self._of_rank[rank] if rank else unranked[place % len(unranked)]
        turn, step = divmod(self._uses[colour], len(_DASHES))
        self._uses[colour] += 1
        marker = _MARKERS[(turn + step) % len(_MARKERS)]
        both = {"color": colour} | labelled(label)
        return both | {"linestyle": _DASHES[step]}, both | {"marker": marker, "linestyle": ""}


def model_stroke(model: str, place: int) -> Style:
    """What tells a learner's models apart in one figure. `place` is the model's among them."""
    return _MODEL_STROKES.get(model, {"linestyle": _DASHES[place % len(_DASHES)]})
