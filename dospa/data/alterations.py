"""The `stream` table of a spec: seeded ways to make the training examples harder to learn from.

What happens to an example depends on the seed and on its position in the source, never on the run.
"""

import textwrap
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from dospa.data.source import BLOCK, DataInfo, Part
from dospa.errors import DospaError
from dospa.settings import Count, Seed, Settings, suggest

Share = Annotated[float, Field(ge=0, le=1)]
ClassName = Annotated[str, BeforeValidator(str)]  # TOML reads 4 as a number
_ABOUT_CLASSES = {"class_shares", "relabel", "label_noise"}


class Purpose(IntEnum):
    """Each use of the seed gets separate random numbers."""

    NOISE, WRONG_CLASS, IMBALANCE, FEATURES, BLOCK_ORDER, ROW_ORDER = range(6)


class Distribution(Settings):
    """How a stretch of the stream differs from its source. The options apply in this order."""

    class_shares: dict[ClassName, Share] = {}  # the share of a class's examples that is kept
    relabel: dict[ClassName, ClassName] = {}
    label_noise: Share = 0.0  # the share of labels that are replaced by another class, at random
    permute_features: bool = False


class Change(Settings):
    """From the position `at` on, the options that it gives replace those of the stream."""

    at: Count
    class_shares: dict[ClassName, Share] | None = None
    relabel: dict[ClassName, ClassName] | None = None
    label_noise: Share | None = None
    permute_features: bool | None = None


class StreamOptions(Distribution):
    seed: Seed = 0
    # A fresh order of the whole store for each pass, or for each but the first.
    reshuffle: bool | Literal["later"] = False
    change: Change | None = None

    @property
    def after_change(self) -> Distribution:
        given = self.change.model_dump(exclude={"at"}, exclude_none=True) if self.change else {}
        return self.model_copy(update=given)

    def reshuffles(self, pass_number: int) -> bool:
        return pass_number > 0 if self.reshuffle == "later" else bool(self.reshuffle)

    def require_classes(self, classes: tuple[str, ...]) -> None:
        for distribution in (self, self.after_change):
            if not classes and any(distribution.model_dump(include=_ABOUT_CLASSES).values()):
                raise DospaError("stream: noise, shares and relabelling need data with classes")
            for name in (
                *distribution.class_shares,
                *distribution.relabel,
                *distribution.relabel.values(),
            ):
                if name not in classes:
                    hint = textwrap.shorten(suggest(name, list(classes)), 300, placeholder=" …")
                    raise DospaError(f"stream: the data has no class {name!r}{hint}")

    def random(self, purpose: Purpose, *keys: int) -> np.random.RandomState:
        return np.random.RandomState([self.seed, purpose, *keys])


@dataclass(frozen=True)
class AlteredBlock:
    """One block of a source under one distribution. Positions are the source's."""

    options: StreamOptions
    distribution: Distribution
    info: DataInfo
    block: int

    def _chances(self, purpose: Purpose, position: np.ndarray) -> np.ndarray:
        return self.options.random(purpose, self.block).random_sample(BLOCK)[position % BLOCK]

    def is_kept(self, label: np.ndarray, position: np.ndarray) -> np.ndarray | bool:
        if not (shares := self.distribution.class_shares):
            return True
        share = np.array([shares.get(name, 1.0) for name in self.info.classes])
        return self._chances(Purpose.IMBALANCE, position) < share[label]

    def labels(self, label: np.ndarray, position: np.ndarray) -> np.ndarray:
        classes = self.info.classes
        if relabel := self.distribution.relabel:
            numbers = {name: number for number, name in enumerate(classes)}
            label = np.array([numbers[relabel.get(name, name)] for name in classes])[label]
        if noise := self.distribution.label_noise:
            shift = 1 + (self._chances(Purpose.WRONG_CLASS, position) * (len(classes) - 1))
            is_wrong = self._chances(Purpose.NOISE, position) < noise
            label = (label + is_wrong * shift.astype(int)) % len(classes)
        return label.astype(self.info.label_type, copy=False)

    def chunk(self, chunk: Part) -> Part:
        if not self.distribution.permute_features:
            return chunk
        order = self.options.random(Purpose.FEATURES).permutation(self.info.n_features)
        return Part(lambda: chunk.make()[chunk.row].take(order, axis=1), np.arange(len(chunk.row)))
