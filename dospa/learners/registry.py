"""Learners by name: `linear`, `dos-8`, `dos-8/seed=1/variant=pa1`, or `module:Class`."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, product
from typing import Any

import numpy as np

from dospa.errors import DospaError
from dospa.learners.averaging import TimeAverages, trainer_of
from dospa.learners.base import Learner, Setup
from dospa.learners.foreign import Foreign, is_foreign, learns_online
from dospa.learners.foreign_objects import options_of_object
from dospa.learners.joint import Joint
from dospa.learners.problem import Problem
from dospa.naming import find_class, join_options, split_options
from dospa.settings import Seed, Settings, as_table

KINDS = {
    "linear": "dospa.learners.pa.linear:Linear",
    "dos": "dospa.learners.pa.dos:DoS",
    "svm": "dospa.learners.svm.streaming:SVM",
    "perceptron": "dospa.learners.alternatives.perceptron:Perceptron",
    "arow": "dospa.learners.alternatives.arow:AROW",
    "fm": "dospa.learners.alternatives.fm:FactorizationMachine",
    "kernel-pa": "dospa.learners.alternatives.kernel_pa:KernelPA",
}
# These kinds carry their rank in their name, as `dos-8` does. Here is each one's default.
_RANKED = {"dos": 8, "fm": 8}
# Options that repeat an experiment rather than change it.
REPEATS = ("seed", "order")
_WIDEST_TRIAL = 2**10
_REFUSALS = {
    "binary": "two classes at a time; choose another learner or variant, or --multiclass joint",
    "joint": "a joint model; choose --multiclass ovo or ovr",
    "regression": "a regression; linear, fm, kernel-pa and dos without softmax can",
}


class Entry(Settings):
    """A learner in a run, as files describe it. Reading one imports no learner's code."""

    name: str  # as the user spelled it
    kind: str
    options: dict[str, Any]  # with every default filled in
    order: Seed | None = None  # for a shuffle of the data; None keeps the stream's order
    order_window: int = 2**16  # how many consecutive examples that shuffle mixes
    code: dict[str, str] = {}  # digests of the user's "learner" and "source", if there are any
    rank: int = 0
    models: tuple[str, ...] = ()
    default_model: str | None = None
    measures: tuple[str, ...] = ()
    started_from: str | None = None  # the `model_sha256` of the saved learner that it began with
    # By the identity of a data set: up to which position the saved learner had seen it.
    seen_before: dict[str, int] = {}
    is_foreign: bool = False  # whether it trains another library's model, which no file holds

    @cached_property
    def learner(self) -> Learner:
        """A user's class may since have lost an option that nobody had set."""
        if self.is_foreign:
            return Foreign.of(split_name(self.name)[0], self.options)
        found = find_class(self.kind, KINDS, Learner)
        known = {field.alias or key for key, field in found.model_fields.items()}
        known |= split_name(self.name)[1].keys()
        options = {key: value for key, value in self.options.items() if key in known}
        return found.parse(options, f"learner {self.name!r}")

    @cached_property
    def trainer(self) -> Learner | TimeAverages:
        return trainer_of(self.learner)

    @property
    def implementation(self) -> Any:
        """The object whose code a worker needs. For a foreign learner, this builds the model."""
        return self.learner.prototype if isinstance(self.learner, Foreign) else self.learner

    def __getstate__(self) -> dict[Any, Any]:
        """A worker cannot look up a notebook's class or object, so that goes along."""
        if self.kind.startswith("__main__:") or self.is_foreign:
            _ = self.implementation
        return super().__getstate__()

    @property
    def shuffle(self) -> tuple[int, int] | None:
        """The seed and the window of the learner's own order."""
        return None if self.order is None else (self.order, self.order_window)

    def has_other_code_than(self, later: "Entry") -> bool:
        return not self.code.items() <= later.code.items()

    def changed_defaults(self, later: "Entry") -> dict[str, Any]:
        """This entry's options that the same name now resolves otherwise."""
        defaults = self.options.keys() & later.options.keys() - split_name(self.name)[1].keys()
        return {k: self.options[k] for k in sorted(defaults) if self.options[k] != later.options[k]}

    @property
    def main_model(self) -> str:
        """The model that stands for the learner, unless validation chooses one."""
        usual = (model for model in ("average", "invariant") if model in self.models)
        return self.default_model or next(usual, self.models[0])


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """The kind and the options that a name spells out."""
    head, options = split_options(name)
    kind, _, rank = head.partition("-")
    if kind not in _RANKED or not rank:
        return head, options
    if "rank" in options:
        raise DospaError(f"learner {name!r} gives its rank twice")
    return kind, {"rank": rank} | options


def join_name(kind: str, options: dict[str, Any]) -> str:
    options = dict(options)
    head = f"{kind}-{options.pop('rank', _RANKED[kind])}" if kind in _RANKED else kind
    return join_options(head, options)


def family_of(name: str) -> str:
    """The name without its seeds: what the repeats of one experiment share."""
    kind, options = split_name(name)
    return join_name(kind, {key: value for key, value in options.items() if key not in REPEATS})


def _name_of(given: Any) -> str:
    """Of a learner's class or object."""
    own, options = given if isinstance(given, type) else type(given), {}
    if isinstance(given, Learner):
        options = given.model_dump(mode="json", by_alias=True, exclude_unset=True)
    elif given is not own:
        options = options_of_object(given)
    kind = f"{own.__module__}:{own.__qualname__}"
    if built_in := next((name for name, path in KINDS.items() if path == kind), None):
        return join_name(built_in, options)
    packages = accumulate(own.__module__.split("."), "{}.{}".format)
    exporting = (p for p in packages if getattr(sys.modules.get(p), own.__name__, None) is own)
    return join_name(f"{next(exporting, own.__module__)}:{own.__qualname__}", options)


def is_learner_object(value: Any) -> bool:
    return isinstance(value, type | Learner) or learns_online(value)


def expand(sweep: Any) -> Iterator[str]:
    """The names in a sweep. Every list of values multiplies it.

    >>> list(expand({"kind": "dos", "rank": [2, 4], "seed": 1}))
    ['dos-2/seed=1', 'dos-4/seed=1']
    """
    given = sweep.get("kind") if isinstance(sweep, dict) else sweep
    if is_learner_object(given):
        sweep = (sweep if isinstance(sweep, dict) else {}) | {"kind": _name_of(given)}
    table = as_table(sweep)
    if not isinstance(table.get("kind"), str):
        raise DospaError('a learner is a name, or a table with a kind such as kind = "dos"')
    kind, options = split_name(table.pop("kind"))
    axes = {key: v if isinstance(v, list) else [v] for key, v in (options | table).items()}
    if not all(axes.values()):
        raise DospaError(f"learner {kind!r}: a list of values is empty")
    for values in product(*axes.values()):
        yield join_name(kind, dict(zip(axes, values, strict=True)))


def trial(setup: Setup, problem: Problem) -> tuple[Setup, Problem]:
    """A setup and a problem like these, but small enough to try a learner on."""
    setup = replace(setup, width=min(setup.width, _WIDEST_TRIAL))
    if problem.kind == "joint":
        return replace(setup, n_classes=2), Joint.of(2)
    return setup, problem.take([0])


def _starts_alike(learner: Learner, other_seed: int, setup: Setup, problem: Problem) -> bool:
    """Whether another seed leaves the learner's start as it is."""
    if isinstance(learner, Foreign):
        return not learner.seeds
    if learner.needs_sample:
        return False
    narrow, part = trial(setup, problem)
    try:
        one = learner.start(narrow, part)
        other = learner.model_copy(update={"seed": other_seed}).start(narrow, part)
    except Exception:  # training reports a learner that cannot start
        return False
    return all(np.array_equal(one[key], other[key]) for key in one)


def parse_learner(name: str, seed: int = 0) -> Learner:
    """`seed` serves unless the name gives its own."""
    kind, spelled = split_name(name)
    spelled.pop("order", None)
    if ":" in kind and is_foreign(kind, spelled):
        return Foreign.of(kind, {"seed": seed} | spelled)
    return find_class(kind, KINDS, Learner).parse({"seed": seed} | spelled, f"learner {name!r}")


def make_entry(name: str, seed: int, setup: Setup, problem: Problem) -> Entry:
    (kind, spelled), learner = split_name(name), parse_learner(name, seed).resolved(setup)
    if learner.average_half_life and not learner.time_averages:
        raise DospaError(f"learner {name!r}: average_half_life needs time_averages")
    if not learner.can_learn(problem):
        raise DospaError(f"learner {name!r} cannot learn {_REFUSALS[problem.part_kind]}")
    order = spelled.pop("order", None)
    options: dict[str, Any] = {"seed": seed} | spelled
    if isinstance(learner, Foreign):
        options["seed"] = learner.seed
    for key in () if isinstance(learner, Foreign) else type(learner).model_fields:
        # A default that does not come back from JSON, such as a function, is left to the class.
        with contextlib.suppress(Exception):
            plain = options | learner.model_dump(mode="json", include={key}, by_alias=True)
            if getattr(learner.parse(plain), key) == getattr(learner, key):
                options = plain
    if order is None and learner.seed != seed and _starts_alike(learner, seed, setup, problem):
        order = str(learner.seed)  # or else this repeat would differ in nothing
    entry: dict[str, Any] = {"name": name, "kind": kind, "options": options, "order": order}
    entry |= {"rank": learner.reported_rank, "models": trainer_of(learner).models}
    entry |= {"default_model": learner.default_model, "measures": learner.measures}
    entry["is_foreign"] = isinstance(learner, Foreign)
    return Entry.parse(entry, f"learner {name!r}")
