"""The learner that trains another library's model. Its state is objects, which no file holds."""

import ast
import contextlib
import inspect
import pkgutil
from copy import deepcopy
from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from dospa.errors import DospaError
from dospa.kernels.rows import Rows
from dospa.learners.base import Arrays, Learner, Setup
from dospa.learners.batch import Batch
from dospa.learners.foreign_models import ForeignModel, RiverModel, ScikitLearnModel
from dospa.learners.foreign_objects import OBJECT, SEED_NAMES, objects, unseeded, untrained
from dospa.learners.problem import Problem
from dospa.learners.rows import to_csr, to_dense

_OWN_OPTIONS = ("seed", "time_averages", "rows_per_call")


def learns_online(model: Any) -> bool:
    return hasattr(model, "partial_fit") or hasattr(model, "learn_one")


def is_foreign(kind: str, options: dict[str, str]) -> bool:
    with contextlib.suppress(Exception):  # `find_class` says why it cannot be imported
        found = objects.get(options.get(OBJECT, "")) or pkgutil.resolve_name(kind)
        return learns_online(found) and not (isinstance(found, type) and issubclass(found, Learner))
    return False


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.title() if text in ("true", "false") else text)
    return text


class Foreign(Learner):
    """Each part has a model of its own, which sees the rows without their bias."""

    problems: ClassVar = ("binary", "joint", "regression")

    kind: str
    arguments: dict[str, str]
    rows_per_call: Annotated[int, Field(ge=1, le=2**16)] = 32

    @classmethod
    def of(cls, kind: str, options: dict[str, Any]) -> Self:
        """The class is not imported yet, since opening a file must not build it."""
        own = {key: value for key, value in options.items() if key in _OWN_OPTIONS}
        rest = {key: value for key, value in options.items() if key not in own}
        learner = cls.parse(own | {"kind": kind, "arguments": rest}, f"learner {kind!r}")
        if learner.time_averages:
            raise DospaError(f"learner {kind!r} has no weights that dospa could average")
        return learner

    @cached_property
    def prototype(self) -> Any:
        """Once it is built, it travels to the workers with the learner."""
        if digest := self.arguments.get(OBJECT):
            if digest not in objects:
                raise DospaError(f"{self.kind} was an object in Python; pass it there again")
            return untrained(objects[digest], self.seed)
        try:
            arguments = {key: _literal(text) for key, text in self.arguments.items()}
            return pkgutil.resolve_name(self.kind)(
                **arguments | dict.fromkeys(self.seeds, self.seed)
            )
        except Exception as error:
            raise DospaError(f"cannot build the learner {self.kind!r}: {error}") from None

    @property
    def seeds(self) -> list[str]:
        """The names of the model's arguments that get the learner's seed."""
        if digest := self.arguments.get(OBJECT):
            return [key for _, key in unseeded(objects[digest])]
        known = inspect.signature(pkgutil.resolve_name(self.kind)).parameters
        return [key for key in SEED_NAMES if key in known and key not in self.arguments]

    def can_learn(self, problem: Problem) -> bool:
        """A model that does not say what it is for is tried."""
        model = getattr(self.prototype, "_last_step", self.prototype)  # of a River pipeline
        bases = {base.__name__ for base in type(model).__mro__}
        if problem.kind == "regression":
            return not bases & {"ClassifierMixin", "Classifier"}
        is_multiclass = problem.kind == "joint" and len(problem.classes) > 2
        takes_only_two = not getattr(model, "_multiclass", True)
        return not (bases & {"RegressorMixin", "Regressor"} or (is_multiclass and takes_only_two))

    def start(self, setup: Setup, parts: Problem) -> Arrays:
        n_classes = 2 if parts.part_kind == "binary" else setup.n_classes
        models = np.empty(len(parts), object)
        for k in range(len(parts)):
            model = deepcopy(self.prototype)
            if hasattr(model, "learn_one"):
                models[k] = RiverModel(model, n_classes)
            else:
                models[k] = ScikitLearnModel(model, n_classes, self.rows_per_call)
        return {"models": models}

    def train(self, setup: Setup, state: Arrays, batch: Batch) -> np.ndarray:
        counts, kind = np.zeros((len(batch.pairs), 2), np.int64), batch.pairs.part_kind
        for k, model in enumerate(state["models"]):
            chosen, y = batch.of_pair(k)
            if kind != "regression":
                y = (y < 0 if kind == "binary" else y).astype(np.int64)
            before = model.learn(_matrix(setup, batch.rows, chosen), y)
            mistakes = 0 if kind == "regression" else np.count_nonzero(before.argmax(axis=1) != y)
            counts[k] = mistakes, len(y)
        return counts

    def snapshot(self, setup: Setup, state: Arrays, parts: Problem, position: int) -> Arrays:
        return {"last": np.array([model.up_to_date() for model in state["models"]], object)}

    def score(self, setup: Setup, weights: np.ndarray, parts: Problem, rows: Rows) -> np.ndarray:
        x, models = _matrix(setup, rows, np.arange(rows.n_rows)), list[ForeignModel](weights)
        if parts.part_kind != "binary":
            return models[0].scores(x).astype(np.float32)
        return -np.hstack([np.diff(model.scores(x)) for model in models], dtype=np.float32)

    def step_cost(self, setup: Setup) -> float:
        return 100.0

    def check_finite(self, *arrays: np.ndarray) -> None:
        super().check_finite(*(array for array in arrays if array.dtype != object))


def _matrix(setup: Setup, rows: Rows, chosen: np.ndarray) -> Any:
    return (to_csr if setup.sparse else to_dense)(rows, chosen)[:, :-1].astype(np.float64)
