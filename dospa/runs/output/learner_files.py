"""A learner as a file: a checkpoint holds its state, and a fitted model its final weights."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from dospa.data.matrices import converted, is_sparse
from dospa.data.source import DataInfo, Examples
from dospa.errors import DospaError
from dospa.features.base import CLASS_WEIGHTS, Features
from dospa.features.registry import parse_features
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, Setup
from dospa.learners.calibration import Calibration
from dospa.learners.classification import Classification
from dospa.learners.problem import Problem
from dospa.learners.problems import PROBLEMS
from dospa.learners.registry import Entry
from dospa.runs.output.history import SEEN, History
from dospa.runs.output.pieces import Piece
from dospa.runs.scoring import Scores, Tally, checked_scores, packed, tally_models
from dospa.settings import suggest
from dospa.storage import tensor_file

if TYPE_CHECKING:  # predicting must not need Dask
    from dospa.runs.plan import Plan

_MOST_SCORES = 2**23  # at once; 256 classes can make 32,640 for each row


@dataclass(frozen=True)
class LearnerFile:
    """One learner at one position of the stream, with all that gives its arrays their meaning."""

    kind: ClassVar[str]

    entry: Entry
    info: DataInfo
    problem: Problem
    features: Features
    history: History
    fitted: Arrays = field(default_factory=dict)  # the features' statistics, and class weights
    prepared: Arrays = field(default_factory=dict)  # of the learner
    arrays: Arrays = field(default_factory=dict)  # the first axis of each runs over parts
    run_settings: dict[str, Any] = field(default_factory=dict)  # see `RunManifest.run_settings`
    calibration: dict[str, Calibration] = field(default_factory=dict)  # by model
    pieces: dict[int, Piece] = field(default_factory=dict)  # of a checkpoint, by their numbers
    file: str = ""  # its name in a run's folder
    estimator: dict[str, Any] = field(default_factory=dict)  # its class and parameters, if any
    estimator_state: Arrays = field(default_factory=dict)  # from which `partial_fit` goes on

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def position(self) -> int:
        return self.history.position

    @property
    def setup(self) -> Setup:
        setup, weights = self.features.setup(self.info), self.fitted.get(CLASS_WEIGHTS)
        return replace(setup, prepared=self.prepared, class_weights=weights)

    @property
    def numeric_arrays(self) -> Arrays:
        """A foreign model is an object, for which an empty array stands in."""
        return {k: np.zeros(0) if a.dtype == object else a for k, a in self.arrays.items()}

    def with_classes(self, classes: tuple[str, ...], problem: Problem) -> Self:
        """With the history of a problem with more classes. The arrays stay as they are."""
        if classes == self.info.classes:
            return self
        history = self.history.with_parts(
            self.problem.places_in(problem), len(problem), len(classes)
        )
        info = self.info.model_copy(update={"classes": classes})
        return replace(self, info=info, problem=problem, history=history)

    def encode(self) -> bytes:
        header = {
            "learner": self.entry.model_dump(mode="json"),
            "data": self.info.model_dump(mode="json"),
            "problem": self.problem.kind,
            "features": self.features.model_dump(mode="json"),
            "run_settings": self.run_settings,
            "calibration": self.calibration,
            "estimator": self.estimator,
        }
        sections = {"history": self.history.arrays(), "features": self.fitted}
        sections |= {"prepared": self.prepared, self.kind: self.numeric_arrays}
        sections["pieces"] = {str(number): piece.parts for number, piece in self.pieces.items()}
        sections |= {"problem": {"sides": self.problem.array}, "estimator": self.estimator_state}
        return tensor_file.encode(self.kind, header, sections)

    @classmethod
    def decode(cls, content: bytes, path: str) -> Self:
        header, sections = tensor_file.decode(cls.kind, content, path)
        return cls(
            entry=Entry.parse(header["learner"]),
            info=DataInfo.parse(header["data"]),
            problem=PROBLEMS[header["problem"]](sections["problem"]["sides"]),
            features=parse_features(header["features"]),
            history=History(**sections["history"]),
            fitted=sections.get("features", {}),
            prepared=sections.get("prepared", {}),
            arrays=sections.get(cls.kind, {}),
            run_settings=header["run_settings"],
            calibration={m: Calibration(*c) for m, c in header.get("calibration", {}).items()},
            pieces={int(k): Piece(parts) for k, parts in sections.get("pieces", {}).items()},
            estimator=header.get("estimator", {}),
            estimator_state=sections.get("estimator", {}),
        )


class Checkpoint(LearnerFile):
    """Its `pieces`, or else its `arrays`, are the exported state from which training goes on."""

    kind = "checkpoint"

    @classmethod
    def blank(cls, plan: "Plan", entry: Entry) -> Self:
        """At position 0, and with no state yet."""
        sizes = plan.problem, len(plan.info.classes)
        history = History.empty(*sizes, len(entry.models), len(entry.measures))
        return cls(entry, plan.info, plan.problem, plan.spec.features, history)

    @property
    def state(self) -> list[Piece]:
        whole = [Piece(np.arange(len(self.problem)), self.arrays)] if self.arrays else []
        return list(self.pieces.values()) or whole

    def finished(self, history: History, models: Arrays) -> "FittedModel":
        changes: dict[str, Any] = {"history": history, "arrays": models, "pieces": {}, "file": ""}
        return FittedModel(**vars(self) | changes)


class FittedModel(LearnerFile):
    """Its `arrays` are the final weights of each of the learner's models."""

    kind = "model"

    @property
    def models(self) -> Arrays:
        return {model: self.arrays[model] for model in self.entry.models}

    @property
    def seen(self) -> np.ndarray:
        """How many examples each part has learned from."""
        return self.history.counts[-1, :, SEEN]

    def weights(self, model: str) -> np.ndarray:
        if model not in self.entry.models:
            hint = suggest(model, list(self.entry.models))
            raise DospaError(f"{self.name} has no model {model!r}{hint}")
        return self.arrays[model]

    def with_models(self, models: Arrays) -> "FittedModel":
        """The same learner with other weights."""
        update = {"models": tuple(models), "default_model": None}
        return replace(self, entry=self.entry.model_copy(update=update), arrays=models)

    def only(self, model: str) -> "FittedModel":
        return self.with_models({model: self.weights(model)})

    def packer(self) -> Callable[[Examples], Iterator[tuple[Rows, np.ndarray]]]:
        """Makes batches of rows and labels, from examples in any layout."""
        pack = self.features.packer(self.info, self.fitted)
        sparse, width = bool(self.info.sparsity), self.info.n_features

        def batches(examples: Examples) -> Iterator[tuple[Rows, np.ndarray]]:
            if (is_sparse(examples.x), examples.x.shape[1]) != (sparse, width):
                x = converted(examples.in_order(), width, np.float32, sparse)
                examples = replace(examples, x=x, row=np.arange(len(examples)))
            return packed(examples, pack, self.problem)

        return batches

    def scorer(self) -> Callable[[Examples], Scores]:
        """Scores the models on examples whose labels are in this learner's own numbering."""
        voters, batches = (self.models, self.problem, self.history.seen_labels), self.packer()
        tally = partial(tally_models, self.entry.learner, self.setup, *voters)
        return lambda examples: Tally.concatenate([tally(*b) for b in batches(examples)]).scores()

    def logits(self, model: str, rows: Rows) -> np.ndarray:
        """A classifier's scores (row, class), which its calibration makes probabilities."""
        problem, setup, seen = self.problem, self.setup, self.history.seen_labels
        assert isinstance(problem, Classification)
        size = max(1, _MOST_SCORES // problem.n_scores)
        pieces = (rows.take(slice(k, k + size)) for k in range(0, max(1, rows.n_rows), size))
        score = partial(checked_scores, self.entry.learner, setup, self.arrays[model], problem)
        return np.concatenate([problem.logits(score(piece), seen) for piece in pieces])

    def calibration_of(self, model: str) -> Calibration:
        if not (self.info.classes and self.problem.can_predict):
            why = "lacks pairs of its classes" if self.info.classes else "is a regression"
            raise DospaError(f"{self.name} {why}, so it gives no probabilities")
        if model not in self.calibration:
            raise DospaError(
                f"{self.name} was saved without calibration, so it gives no probabilities;"
                " train it further, or again"
            )
        return self.calibration[model]

    def sha256(self) -> str:
        """A digest of every part's counts, and of the final weights or else the predictions."""
        return self._sha256

    @cached_property
    def _sha256(self) -> str:
        digest = hashlib.sha256()
        weights = [self.history.predictions] if self.entry.is_foreign else self.models.values()
        for array in (self.history.counts[-1], *weights):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
