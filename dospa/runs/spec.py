"""The spec of a run: what the user asks for. docs/runs.md describes every key."""

import hashlib
import json
import re
from collections import Counter
from enum import Enum, auto
from itertools import chain, islice
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, SerializeAsAny

from dospa.data.alterations import ClassName, StreamOptions
from dospa.data.infimnist.generator import Generator
from dospa.errors import DospaError
from dospa.features.base import Features
from dospa.features.raw import Raw
from dospa.features.registry import parse_features
from dospa.learners.registry import expand, is_learner_object
from dospa.naming import split_names
from dospa.settings import Count, Location, Seed, Settings, parse_count

DEFAULT_EXAMPLES = 2_000_000
MAX_LEARNERS = 1000
OWN_STORE = "data.zarr"  # in the folder of a run that is given no store


class OnResume(Enum):
    """What it means when a key has changed since the run began. Without a mark, it is refused."""

    EXECUTION = auto()  # it says where or how to run, changes no result, and is not stored
    REVISION = auto()  # the run is revised, and keeps the work that still serves
    RESOLVED = auto()  # it may be spelled otherwise, if it resolves to the same


EXECUTION, REVISION, RESOLVED = OnResume


def _as_list(value: Any) -> list[Any]:
    if hasattr(value, "__array__"):  # such as the `learner` coordinate of some results
        value = np.atleast_1d(value).tolist()
    items = split_names(value) if isinstance(value, str) else value
    if is_learner_object(value):
        items = [value]
    if not isinstance(items, list | tuple) or not items:
        raise DospaError("expected a list with at least one item")
    return list(items)


def _learner_names(value: Any) -> list[str]:
    names = list(islice(chain.from_iterable(map(expand, _as_list(value))), MAX_LEARNERS + 1))
    if len(names) > MAX_LEARNERS:
        raise DospaError(f"a run holds at most {MAX_LEARNERS} learners")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DospaError(f"{name} is listed twice")
    return names


def _none_for_zero(count: Any) -> int | None:
    return None if count is None else parse_count(count) or None


def _power_of_two(number: int) -> int:
    if number & (number - 1):
        raise DospaError(f"{number} is not a power of two")
    return number


def _class_weights(value: Any) -> Any:
    if not (value in (None, "balanced") or isinstance(value, dict)):
        raise DospaError("expected 'balanced', or a table such as {spam = 5}")
    for weight in value.values() if isinstance(value, dict) else ():
        if not (float(weight) == 0 or 1e-30 <= float(weight) <= 1e30):
            raise DospaError("a weight must be 0, or a number from 1e-30 to 1e30")
    return value


class Evaluation(Settings):
    """When the models are scored: on a geometric grid, and at the end."""

    per_doubling: Annotated[Count, AfterValidator(_power_of_two), Field(le=16)] = 4
    shortest: Annotated[Count, AfterValidator(_power_of_two)] | None = None


ClassWeights = Literal["balanced"] | dict[ClassName, float]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]  # a list, or text with commas
Learners = Annotated[tuple[str, ...], BeforeValidator(_learner_names)]


class Spec(Settings):
    """What a run is asked to do. A TOML spec has the same keys.

    On imported data, `features`, `learners`, `multiclass`, `passes`, `stream`, `validation` and
    `window` follow the data unless they are given.

    Args:
        name: The title of the report.
        data: A store, `"infimnist"` for digits made on the fly, or a source as `module:Class`.
            By default, digits are written to a store in the run's folder.
        generator: The options of INFIMNIST's deformations.
        examples: The length of the stream, such as `"1.8M"`. By default 2M, or the whole store.
        passes: How often a store is read.
        stream: Label noise, imbalance, a change of distribution, or a fresh order for each pass.
        learners: Names such as `"dos-8"`, tables whose lists make a sweep, classes and objects.
        features: What the learners see: a kind, or a table with a `kind` and its options.
        seed: For the learners that do not name their own.
        task: `"classification"` or `"regression"`. By default the labels show it.
        multiclass: `"ovo"` trains a model for each pair of classes, `"ovr"` one for each class
            against the rest, and `"joint"` one for all. By default one-vs-one, up to 256 classes.
        class_weight: `"balanced"`, or a table with the weights of some classes.
        protocol: `"holdout"`, or `"prequential"` to test on each example before training on it.
        delay: In that protocol, how many more examples come before a label arrives.
        window: In that protocol, the length of the sliding window.
        pairs: The pairs of classes to train, such as `["4-9"]`. By default all.
        validation: How many examples to hold out of training, to choose the best model on.
        scored_on: `"test"` or `"validation"`. By default the validation set, if one is asked for.
        halving: Only one family of learners in so many goes on at each rung of a sweep.
        evaluation: When the models are scored: a table with `per_doubling` and `shortest`.
        certificates: Whether to look for proof that pairs are not linearly separable.
        start_from: A run or a model file whose weights the learners begin with.
        keep_models: Whether to write the models of every test point too.
        out: The run's folder. By default one in `runs/`, named from the spec.
        workers: The number of local worker processes. By default one for each core, and none for
            a small job.
        cluster: A scheduler's address or file, or a profile.
        pairs_per_task: The most pairs, or other parts, that one task trains.
        shared_memory: The most bytes of blocks that the threads of one task share.
        checkpoint_seconds: The time between checkpoints. By default 5 or more.
        report_seconds: The least time between updates of the report. By default 20 or more.
    """

    name: Annotated[str | None, Field(max_length=200), REVISION] = None
    data: Annotated[Location | None, RESOLVED] = None
    generator: Annotated[Generator | None, RESOLVED] = None
    examples: Annotated[Count | None, REVISION] = None
    passes: Annotated[int, Field(ge=1, le=10**6)] = 1
    stream: StreamOptions | None = None
    learners: Annotated[Learners, REVISION] = ("linear", "dos-2", "dos-4", "dos-8")
    features: Annotated[SerializeAsAny[Features], BeforeValidator(parse_features)] = Raw()
    seed: Seed = 0
    task: Annotated[Literal["classification", "regression"] | None, RESOLVED] = None
    multiclass: Annotated[Literal["ovo", "ovr", "joint"] | None, RESOLVED] = None
    class_weight: Annotated[ClassWeights | None, BeforeValidator(_class_weights)] = None
    protocol: Literal["holdout", "prequential"] = "holdout"
    delay: Annotated[Count | None, BeforeValidator(_none_for_zero)] = None
    window: Count | None = None
    pairs: Annotated[Names | None, RESOLVED] = None
    validation: Annotated[Count | None, BeforeValidator(_none_for_zero)] = None
    scored_on: Literal["test", "validation"] | None = None
    halving: Annotated[int, Field(ge=2, le=MAX_LEARNERS)] | None = None
    evaluation: Annotated[Evaluation, RESOLVED] = Evaluation()
    certificates: Annotated[bool, REVISION] = False
    start_from: Location | None = None
    keep_models: bool = False

    out: Annotated[Location | None, EXECUTION] = None
    workers: Annotated[int | None, EXECUTION] = None
    cluster: Annotated[Location | None, EXECUTION] = None
    pairs_per_task: Annotated[int | None, Field(ge=1), EXECUTION] = None
    shared_memory: Annotated[Annotated[int, BeforeValidator(parse_count)] | None, EXECUTION] = None
    checkpoint_seconds: Annotated[float | None, Field(ge=0), EXECUTION] = None
    report_seconds: Annotated[float | None, Field(ge=0), EXECUTION] = None

    @classmethod
    def keys_marked(cls, mark: OnResume | None) -> set[str]:
        return {
            key
            for key, field in cls.model_fields.items()
            if mark == next((m for m in field.metadata if isinstance(m, OnResume)), None)
        }

    def stored_keys(self) -> dict[str, Any]:
        """The spec as files hold it."""
        return self.model_dump(mode="json", exclude=self.keys_marked(EXECUTION), exclude_none=True)

    @property
    def is_prequential(self) -> bool:
        return self.protocol == "prequential"

    @property
    def scored_set(self) -> str:
        return (self.scored_on or "validation") if self.validation else "test"

    @property
    def default_out(self) -> str:
        return self.folder_named(self.name or "_".join(self.learners))

    def folder_named(self, words: str, *more: Any) -> str:
        """Its digest covers everything but the length, so that a longer run continues there."""
        left_out = {"examples", *self.keys_marked(EXECUTION)}
        keys = self.model_dump(exclude_defaults=True, exclude=left_out)
        keys["features"] = self.features.model_dump(exclude_defaults=True) | {
            "kind": self.features.kind
        }
        text = json.dumps(keys, sort_keys=True) + "".join(map(str, more))
        words = re.sub(r"[^\w-]+", "_", words, flags=re.ASCII)[:40].strip("_-")
        return f"runs/{words or 'run'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
