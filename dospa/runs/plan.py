"""A spec resolved against its data: an object to question before anything runs."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from typing import Any

import numpy as np

from dospa.cluster.pool import MAX_THREADS
from dospa.cluster.rlimits import address_space
from dospa.cluster.user_code import UserCode
from dospa.data.alterations import StreamOptions
from dospa.data.infimnist.generator import Generator
from dospa.data.source import BLOCK, MAX_FEATURES, DataInfo, Source
from dospa.data.sources import code_of_source, locate, open_source
from dospa.data.store.generate import Recipe, bytes_to_write, plan_store
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.features.packed_block import packed_bytes
from dospa.grid import SHORTEST_STEP, Grid, count_grid
from dospa.learners.base import Setup
from dospa.learners.multiclass import make_problem
from dospa.learners.one_vs_one import ONE_PAIR
from dospa.learners.problem import Problem
from dospa.learners.registry import Entry, make_entry, split_name
from dospa.runs import partitions
from dospa.runs.defaults import with_defaults
from dospa.runs.memory import Memory
from dospa.runs.scoring import MAX_GATHERED_BYTES
from dospa.runs.spec import DEFAULT_EXAMPLES, OWN_STORE, Spec
from dospa.storage.folder import Folder

MAX_CERTIFIED_FEATURES = 4096
# A short run is scored here too, or it would have no curve.
_SHORT_RUN, _SHORT_RUN_GRID = 3 * BLOCK, Grid(per_doubling=1, shortest=2**12)
_NARROW = 256
_AHEAD_BYTES, _SHARED_BYTES = 10**9, 4 * 10**9  # of the blocks that one task fetches, and holds
STEP_SECONDS, _DIGIT_BYTES = 1.5e-7, 1600  # a rank 8 step on a digit, and the room for its row


@dataclass(frozen=True)
class Plan:
    """What a run will do: its stream, its learners and its problem."""

    spec: Spec  # with its length and its locations filled in
    folder: Folder
    stream: Stream
    entries: dict[str, Entry]  # by name
    problem: Problem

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
            sixteenth = 1 << max(self.stream.period.bit_length() - 5, 0)
            shortest = BLOCK if self.stream.source.can_grow else min(BLOCK, sixteenth)
        return Grid(self.spec.evaluation.per_doubling, max(shortest, SHORTEST_STEP))

    @property
    def scoring_grid(self) -> Grid:
        """The test points of this request. They include those of `test_grid`."""
        is_coarse = self.spec.evaluation.shortest is None and self.test_grid.shortest == BLOCK
        return _SHORT_RUN_GRID if is_coarse and self.stream.length <= _SHORT_RUN else self.test_grid

    @cached_property
    def costs(self) -> dict[str, float]:
        """The time of each learner's step."""
        return {name: e.learner.step_cost(self.setup) for name, e in self.entries.items()}

    @cached_property
    def count_grid(self) -> Grid:
        return count_grid(len(self.problem))

    @cached_property
    def n_test_points(self) -> int:
        return len(list(self.scoring_grid.between(0, self.stream.length))) + 1

    @cached_property
    def useful_threads(self) -> int:
        return partitions.useful_threads(self.costs, len(self.problem))

    def threads_to_start(self, on_one_machine: bool) -> int:
        return self.useful_threads + on_one_machine * self.releases_gil * self.useful_helpers

    @property
    def shares_blocks(self) -> bool:
        """Whether a task has several threads."""
        return self.spec.shared_memory != 0 and self.spec.pairs_per_task is None

    @cached_property
    def releases_gil(self) -> bool:
        """Whether threads of one process can work at once. A user's source is Python."""
        return all(e.learner.releases_gil and "source" not in e.code for e in self.entries.values())

    @cached_property
    def useful_helpers(self) -> int:
        """How many more threads of a task can make blocks before training sets the pace."""
        if self.stream.length <= BLOCK or not self.shares_blocks:
            return 0
        making = self.stream.source.read_cost + self.spec.features.cost
        return min(ceil(making / max(self.costs.values())), MAX_THREADS - 1)

    @cached_property
    def _block_bytes(self) -> int:
        return packed_bytes(self.stream, self.spec.features)

    @property
    def read_ahead(self) -> int:
        return min(self.stream.source.read_ahead, max(1, _AHEAD_BYTES // self._block_bytes))

    @cached_property
    def seconds(self) -> float:
        """Roughly one core's time for the run. It is infinite unless all its code is compiled."""
        if not (self.releases_gil and self.shares_blocks) or any(
            e.code for e in self.entries.values()
        ):
            return inf
        stream, rows = self.stream, min(BLOCK, self.stream.source_length)
        scored = self.n_test_points * (stream.validation or stream.source.length("test") or 0)
        per_cost = stream.length * self.problem.steps_per_row + scored * len(self.problem)
        making = stream.length * (stream.source.read_cost + self.spec.features.cost)
        size = max(self._block_bytes / rows / _DIGIT_BYTES, 0.25)
        return (per_cost * sum(self.costs.values()) + making) * size * STEP_SECONDS

    def _sizes_of(self, entry: Entry) -> np.ndarray:
        """The bytes of one part's state and models. Very wide ones follow from two narrow ones."""

        def measure(width: int) -> np.ndarray:
            setup, trainer = replace(self.setup, width=width), entry.trainer
            if entry.learner.needs_sample:
                return np.array([entry.learner.state_bytes(setup), 0])
            state = trainer.start(setup, ONE_PAIR)
            models = trainer.snapshot(setup, state, ONE_PAIR, 0)
            return np.array([sum(a.nbytes for a in found.values()) for found in (state, models)])

        try:
            if self.setup.width <= MAX_FEATURES + 1:
                return measure(self.setup.width)
            small, large = measure(_NARROW), measure(2 * _NARROW)
        except Exception:  # training reports a learner that cannot start
            return np.zeros(2, int)
        return small + (large - small) * (self.setup.width - _NARROW) // _NARROW

    @cached_property
    def memory(self) -> Memory:
        stream, entries, length = self.stream, self.entries.values(), self.stream.source_length
        states, models = len(self.problem) * np.array(list(map(self._sizes_of, entries))).T
        points = len(list(self.count_grid.between(0, stream.length))) + 2
        scored = stream.validation or stream.source.length("test") or 0
        bound = min(self.spec.shared_memory or _SHARED_BYTES, address_space() / 4)
        return Memory(
            states=int(states.sum()),
            largest_state=int(states.max()),
            models=int(models.sum()),
            histories=sum(
                8
                * len(self.problem)
                * (points * (3 + len(e.measures)) + self.n_test_points * len(e.models))
                for e in entries
            ),
            prepared=sum(entry.learner.prepared_bytes(self.setup) for entry in entries),
            evaluation_set=min(self.info.bytes_of(scored, length), MAX_GATHERED_BYTES),
            block=self._block_bytes,
            fetched=(1 + self.read_ahead) * self.info.bytes_of(min(BLOCK, length), length) // 2,
            most_blocks=max(
                1, min(int(bound // self._block_bytes), stream.number_at(stream.length - 1) + 1)
            ),
            useful_threads=self.useful_threads,
        )

    def threads_per_task(self, threads: int) -> int:
        """On one machine with so many workers."""
        return min(threads, MAX_THREADS) if self.shares_blocks and self.releases_gil else 1

    def worker_bytes_range(self, worker_threads: int, threads: int) -> tuple[int, int]:
        """The least, once all useful workers have joined, and the most, which is now."""
        least = self.memory.worker(worker_threads, self.useful_threads)
        return least, self.memory.worker(worker_threads, threads)

    def describe(self, threads: int, has_workers: bool) -> dict[str, Any]:
        """What `--dry-run` shows. Sizes are estimates."""
        store, memory, together = (
            self.store_to_generate,
            self.memory,
            self.threads_per_task(threads),
        )
        shares = partitions.assign(
            self.costs, self.problem, [1] * threads, self.spec.pairs_per_task
        )
        sizes = [len(partition.parts) for share in shares for partition in share]
        return {
            "out": str(self.folder),
            "data": self.spec.data or self.folder.path(OWN_STORE),
            "source": self.info.description,
            "examples": self.stream.length,
            "learners": list(self.entries),
            "features": self.spec.features.kind,
            "passes": self.spec.passes,
            "validation": self.spec.validation,
            "multiclass": self.problem.multiclass,
            f"{self.problem.noun}s": len(self.problem),
            "test_points": self.n_test_points,
            "workers": threads,
            "useful_workers": self.useful_threads,
            "tasks_per_segment": ceil(len(sizes) / together),
            "pairs_per_task": min(len(self.problem), max(sizes) * together),
            "store_bytes": bytes_to_write(store) if store else 0,
            "run_bytes": memory.states
            + memory.models * (1 + self.n_test_points * self.spec.keep_models),
            "driver_memory_bytes": memory.driver if has_workers else memory.alone(threads),
            "worker_memory_bytes": memory.worker(together, threads) if has_workers else None,
            "shared_memory_bytes": memory.blocks(together) * memory.block * (together > 1),
        }


def make_plan(spec: Spec) -> Plan:
    """Resolve and check a spec. This reads metadata and writes nothing."""
    source = open_source(spec.data, spec.generator) if spec.data else None
    spec = with_defaults(spec, source) if source else spec
    folder = Folder.at(spec.out or spec.default_out)
    if Path(folder.url).is_file():
        raise DospaError(f"{folder} exists and is not a dospa run; choose another --out")
    stream = _make_stream(spec, folder, source)
    info = stream.source.info
    entries = _make_entries(spec, stream)
    problem = make_problem(spec.multiclass, info.classes, spec.pairs)
    options = stream.options, stream.options.after_change
    if info.sparsity and any(either.permute_features for either in options):
        raise DospaError(
            "stream.permute_features needs dense data:"
            " on a sparse store, learners have weights only for the features in use"
        )
    if spec.scored_on == "validation" and not spec.validation:
        raise DospaError("scored_on = 'validation' needs a number of examples for validation")
    if spec.certificates and problem.multiclass != "ovo":
        raise DospaError("certificates are about pairs of classes, so they need one-vs-one")
    if info.sparsity and spec.certificates:
        raise DospaError("certificates need dense data; import it with --layout dense")
    if spec.certificates and info.n_features > MAX_CERTIFIED_FEATURES:
        raise DospaError(f"certificates are limited to {MAX_CERTIFIED_FEATURES:,} features")
    if spec.certificates and stream.options not in (
        StreamOptions(),
        StreamOptions(reshuffle="later"),
    ):
        raise DospaError("certificates are about the data itself; run them without stream options")
    resolved = {"examples": stream.length, "data": spec.data and locate(spec.data)}
    resolved["start_from"] = spec.start_from and Folder.at(spec.start_from).url
    return Plan(spec.model_copy(update=resolved), folder, stream, entries, problem)


def _make_entries(spec: Spec, stream: Stream) -> dict[str, Entry]:
    setup, source_code = spec.features.setup(stream.source.info), code_of_source(spec.data)
    kinds = {name: split_name(name)[0] for name in spec.learners}
    codes = {kind: UserCode.of(kind) for kind in set(kinds.values())}
    for code in codes.values():
        code.load()
    entries = {}
    for name, kind in kinds.items():
        digests = {"learner": codes[kind].digest, "source": source_code}
        more = {
            "code": {k: v for k, v in digests.items() if v},
            "order_window": stream.order_window,
        }
        entries[name] = make_entry(name, spec.seed, setup).model_copy(update=more)
    return entries


def _make_stream(spec: Spec, folder: Folder, source: Source | None) -> Stream:
    if source is None:
        recipe = Recipe(
            examples=spec.examples or DEFAULT_EXAMPLES, generator=spec.generator or Generator()
        )
        source, held = plan_store(folder / OWN_STORE, recipe), None
    else:
        held = source.length("train")
    options = spec.stream or StreamOptions()
    options.require_classes(source.info.classes)
    if held is None and (spec.passes > 1 or options.reshuffle):
        key = "passes" if spec.passes > 1 else "stream.reshuffle"
        raise DospaError(f"{key} needs a store as data: this source never ends")
    length = spec.examples or (held * spec.passes if held else DEFAULT_EXAMPLES)
    if held is not None and length > held * spec.passes:
        remedy = "generate more" if source.can_grow else "ask for more passes"
        raise DospaError(
            f"the run asks for {length:,} examples, but {spec.data} holds {held:,};"
            f" {remedy}, or ask for fewer"
        )
    stream = Stream(source, length, spec.validation or 0, options)
    if stream.validation:
        if not (source.info.period or held):
            raise DospaError("validation needs a source that ends, or one that states its period")
        if stream.validation > stream.period // 2:
            raise DospaError(f"validation can hold out at most {stream.period // 2:,} examples")
        if stream.source_length < stream.period:
            raise DospaError(f"validation needs a store of at least {stream.period:,} examples")
    return stream
