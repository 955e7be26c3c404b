"""A learner as a file: a checkpoint holds its state, and a model its final weights."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from dospa import tensor_file
from dospa.data.features import Features, parse_features
from dospa.data.source import DataInfo
from dospa.errors import DospaError
from dospa.experiment.history import History
from dospa.learners.batch import Pair
from dospa.learners.protocol import Arrays, Learner, Setup
from dospa.learners.registry import make_entry
from dospa.settings import suggest

Kind = Literal["checkpoint", "model"]


@dataclass(frozen=True)
class Saved:
    """All that it takes to go on training a learner, or to apply it to new data."""

    name: str
    seed: int  # the run's; a seed in the name overrides it
    model_names: tuple[str, ...]
    info: DataInfo
    pairs: tuple[Pair, ...]
    features: Features
    history: History
    fitted: Arrays = field(default_factory=dict)  # of the features
    prepared: Arrays = field(default_factory=dict)  # of the learner
    # The state of a checkpoint, or the weights of each model. The first axis runs over pairs.
    arrays: Arrays = field(default_factory=dict)

    @property
    def position(self) -> int:
        return self.history.position

    @property
    def learner(self) -> Learner:
        return make_entry(self.name, self.seed).learner

    @property
    def setup(self) -> Setup:
        return replace(self.features.setup(self.info), prepared=self.prepared)

    @property
    def models(self) -> Arrays:
        return {model: self.arrays[model] for model in self.model_names}

    def require_model(self, model: str) -> None:
        if model not in self.model_names:
            hint = suggest(model, list(self.model_names))
            raise DospaError(f"{self.name} has no model {model!r}{hint}")

    def sha256(self) -> str:
        """A digest of every pair's counts and of every model's final weights."""
        digest = hashlib.sha256()
        for array in (self.history.counts[-1], *self.models.values()):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def encode(self, kind: Kind) -> bytes:
        header = {
            "learner": self.name,
            "seed": self.seed,
            "models": self.model_names,
            "data": self.info.model_dump(mode="json"),
            "pairs": self.pairs,
            "features": self.features.model_dump(mode="json"),
        }
        sections = {"history": self.history.arrays(), "features": self.fitted}
        return tensor_file.encode(
            kind, header, sections | {"prepared": self.prepared, kind: self.arrays}
        )

    @classmethod
    def decode(cls, kind: Kind, content: bytes, path: str) -> "Saved":
        header, sections = tensor_file.decode(kind, content, path)
        return cls(
            name=header["learner"],
            seed=header["seed"],
            model_names=tuple(header["models"]),
            info=DataInfo.parse(header["data"]),
            pairs=tuple((i, j) for i, j in header["pairs"]),
            features=parse_features(header["features"]),
            history=History(**sections["history"]),
            fitted=sections.get("features", {}),
            prepared=sections.get("prepared", {}),
            arrays=sections[kind],
        )
