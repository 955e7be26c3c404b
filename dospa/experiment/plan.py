"""A spec resolved against its data: an object to question before anything runs."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from dospa.data.infimnist import Generator, Infimnist
from dospa.data.source import BLOCK, DataInfo
from dospa.data.store import Store
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.experiment import grouping
from dospa.experiment.generation import BYTES_PER_DIGIT, Recipe, plan_store
from dospa.experiment.history import COUNT_GRID
from dospa.experiment.spec import DEFAULT_EXAMPLES, ON_THE_FLY, Spec
from dospa.folder import Folder, resolve
from dospa.learners.batch import Pair, all_pairs
from dospa.learners.protocol import Setup
from dospa.learners.registry import Entry, make_entry
from dospa.schedule import Grid

OWN_STORE = "data.zarr"
MOST_CERTIFIED_FEATURES = 4096
# Costs of making one example available, where a rank 8 step on pixels is 1.
_READ_COST, _GENERATE_COST = {"zstd": 10.0, "lz4": 6.0}, 7.0
# A worker holds its state at the last collected segment, at the next one, and a working copy.
_STATE_COPIES = 3
_WORKER_BASE_BYTES = 300e6  # Python, the libraries, MNIST and the packed test set


@dataclass(frozen=True)
class Plan:
    spec: Spec  # with its length, its pairs and its locations filled in
    folder: Folder
    stream: Stream
    entries: dict[str, Entry]
    pairs: tuple[Pair, ...]

    @property
    def info(self) -> DataInfo:
        return self.stream.source.info

    @property
    def store_to_generate(self) -> Store | None:
        source = self.stream.source
        return source if isinstance(source, Store) and not source.complete else None

    @cached_property
    def setup(self) -> Setup:
        return self.spec.features.setup(self.info)

    @cached_property
    def test_grid(self) -> Grid:
        shortest = self.spec.evaluation.shortest
        if shortest is None:  # imported data may be far smaller than a block
            sixteenth = 1 << max(self.info.period.bit_length() - 5, 0)
            shortest = BLOCK if self.info.generator else min(BLOCK, sixteenth)
        return Grid(self.spec.evaluation.per_doubling, max(shortest, COUNT_GRID.shortest))

    @cached_property
    def costs(self) -> dict[str, float]:
        return {name: e.learner.step_cost(self.setup) for name, e in self.entries.items()}

    @property
    def useful_threads(self) -> int:
        return grouping.useful_threads(self.costs, len(self.pairs))

    def shares(self, threads: int, learners: list[str] | None = None) -> list[grouping.Share]:
        costs = {name: self.costs[name] for name in learners or self.costs}
        source = self.stream.source
        read_cost = _READ_COST[source.compression] if isinstance(source, Store) else _GENERATE_COST
        read_cost += self.spec.features.cost
        return grouping.make_shares(costs, self.pairs, read_cost, threads, self.spec.pairs_per_task)

    @cached_property
    def state_bytes(self) -> int:
        per_pair = sum(entry.learner.state_bytes(self.setup) for entry in self.entries.values())
        return per_pair * len(self.pairs)

    def worker_bytes(self, threads: int) -> int:
        """The estimated peak memory of a single-threaded worker."""
        row_bytes = self.info.n_features * (1 if self.info.dtype == "uint8" else 4)
        block = 2 * row_bytes * min(BLOCK, self.stream.source.length("train") or BLOCK)
        state = _STATE_COPIES * self.state_bytes / min(threads, self.useful_threads)
        return int(_WORKER_BASE_BYTES + block + state)

    def describe(self, threads: int) -> dict[str, Any]:
        """What `--dry-run` shows. Sizes are estimates."""
        store = self.store_to_generate
        shares = self.shares(threads)
        return {
            "out": str(self.folder),
            "data": self.spec.data or self.folder.path(OWN_STORE),
            "source": self.info.description,
            "examples": self.stream.length,
            "learners": list(self.entries),
            "features": self.spec.features.kind,
            "pairs": len(self.pairs),
            "test_points": len(list(self.test_grid.between(0, self.stream.length))) + 1,
            "workers": threads,
            "useful_workers": self.useful_threads,
            "tasks_per_segment": len(shares),
            "pairs_per_task": max(len(share.pairs) for share in shares),
            "store_bytes": store.n_train * BYTES_PER_DIGIT[store.compression] if store else 0,
            "run_bytes": int(1.6 * self.state_bytes),  # checkpoints and models
            "worker_memory_bytes": self.worker_bytes(threads),
        }


def make_plan(spec: Spec) -> Plan:
    """Resolve and check a spec. This reads metadata and writes nothing."""
    folder = Folder.at(spec.out or spec.default_out)
    if Path(folder.url).is_file():
        raise DospaError(f"{folder} exists and is not a dospa run; choose another --out")
    entries = {name: make_entry(name, spec.seed) for name in spec.learners}
    stream = _make_stream(spec, folder)
    info = stream.source.info
    pairs = _find_pairs(spec.pairs, info.classes)
    if spec.certificates and info.n_features > MOST_CERTIFIED_FEATURES:
        raise DospaError(f"certificates are limited to {MOST_CERTIFIED_FEATURES:,} features")
    resolved = {
        "examples": stream.length,
        "data": spec.data if spec.data in (None, ON_THE_FLY) else resolve(spec.data or ""),
    }
    return Plan(spec.model_copy(update=resolved), folder, stream, entries, pairs)


def _make_stream(spec: Spec, folder: Folder) -> Stream:
    source: Store | Infimnist
    if spec.data in (None, ON_THE_FLY):
        if spec.passes > 1:
            raise DospaError("passes needs a store as data: INFIMNIST itself never ends")
        length = spec.examples or DEFAULT_EXAMPLES
        source = Infimnist(spec.generator or Generator())
        if spec.data is None:
            recipe = Recipe(examples=length, generator=source.generator)
            source = plan_store(folder / OWN_STORE, recipe)
    else:
        source = Store.open(spec.data or "")
        if spec.generator and Infimnist(spec.generator).info.identity != source.info.identity:
            raise DospaError(f"the spec's generator did not make {source.folder}")
        available = source.n_train * spec.passes
        length = spec.examples or available
        if length > available:
            remedy = "generate more" if source.info.generator else "ask for more passes"
            raise DospaError(
                f"the run asks for {length:,} examples, but {source.folder} holds"
                f" {source.n_train:,}; {remedy}, or ask for fewer"
            )
    if spec.validation:
        if spec.validation > source.info.period // 2:
            raise DospaError(
                f"validation can hold out at most {source.info.period // 2:,} examples"
            )
        if (source.length("train") or source.info.period) < source.info.period:
            raise DospaError(
                f"validation needs a store of at least {source.info.period:,} examples"
            )
    return Stream(source, length, spec.validation or 0)


def _find_pairs(names: tuple[str, ...] | None, classes: tuple[str, ...]) -> tuple[Pair, ...]:
    if names is None:
        return all_pairs(len(classes))
    # Class names may hold hyphens, so look pairs up rather than split them.
    known: dict[str, set[Pair]] = {}
    for (i, first), (j, second) in combinations(enumerate(classes), 2):
        for name in (f"{first}-{second}", f"{second}-{first}"):
            known.setdefault(name, set()).add((i, j))
    for name in names:
        if len(known.get(name.strip(), ())) != 1:
            example = f"{classes[0]}-{classes[1]}"
            raise DospaError(
                f"pairs: {name!r} does not name two different classes, as {example} does"
            )
    return tuple(sorted({pair for name in names for pair in known[name.strip()]}))
