"""A spec resolved against its data: an object to question before anything runs."""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import ceil
from pathlib import Path
from typing import Any

from dospa.cluster.ring import max_slots
from dospa.cluster.user_code import UserCode
from dospa.data.alterations import StreamOptions
from dospa.data.infimnist.generator import Generator
from dospa.data.source import BLOCK, MAX_FEATURES, DataInfo, Source, count_blocks
from dospa.data.sources import code_of_source, locate, open_source
from dospa.data.store.generate import Recipe, bytes_to_write, plan_store
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.features.packed_block import packed_bytes
from dospa.grid import COUNT_GRID, Grid
from dospa.learners.base import Setup
from dospa.learners.batch import Pair, all_pairs, pair_name
from dospa.learners.registry import Entry, make_entry, split_name
from dospa.runs import partitions
from dospa.runs.defaults import with_defaults
from dospa.runs.scoring import MAX_GATHERED_BYTES
from dospa.runs.spec import DEFAULT_EXAMPLES, OWN_STORE, Spec
from dospa.storage.folder import Folder

MAX_CERTIFIED_FEATURES = 4096
# A short run is scored here too, or it would have no curve.
_SHORT_RUN, _SHORT_RUN_GRID = 3 * BLOCK, Grid(per_doubling=1, shortest=2**12)
# A worker holds its state at the last collected segment, at the next one, and a working copy.
_STATE_COPIES = 3
_NARROW = 256
_SHARED_BYTES_PER_THREAD = 10**9
_WORKER_BASE_BYTES = 300e6  # Python, the libraries, MNIST and the packed test set


@dataclass(frozen=True)
class Plan:
    """What a run will do: its stream, its learners and its pairs."""

    spec: Spec  # with its length, its pairs and its locations filled in
    folder: Folder
    stream: Stream
    entries: dict[str, Entry]  # by name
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
            sixteenth = 1 << max(self.stream.period.bit_length() - 5, 0)
            shortest = BLOCK if self.stream.source.can_grow else min(BLOCK, sixteenth)
        return Grid(self.spec.evaluation.per_doubling, max(shortest, COUNT_GRID.shortest))

    @property
    def scoring_grid(self) -> Grid:
        """The test points of this request. They include those of `test_grid`."""
        is_coarse = self.spec.evaluation.shortest is None and self.test_grid.shortest == BLOCK
        return _SHORT_RUN_GRID if is_coarse and self.stream.length <= _SHORT_RUN else self.test_grid

    @cached_property
    def costs(self) -> dict[str, float]:
        """The time of each learner's step."""
        return {name: e.learner.step_cost(self.setup) for name, e in self.entries.items()}

    @property
    def useful_threads(self) -> int:
        return partitions.useful_threads(self.costs, len(self.pairs))

    def threads_to_start(self, on_one_machine: bool) -> int:
        return self.useful_threads + on_one_machine * self.useful_helpers

    @property
    def useful_helpers(self) -> int:
        """How many more threads of a machine can make blocks before training sets the pace."""
        can_share = self.spec.shared_memory != 0 and max_slots(self.block_bytes) >= 2
        if self.stream.length <= BLOCK or not can_share:
            return 0
        making = self.stream.source.read_cost + self.spec.features.cost
        return ceil(making / max(self.costs.values()))

    @cached_property
    def block_bytes(self) -> int:
        return packed_bytes(self.stream, self.spec.features)

    @property
    def read_ahead(self) -> int:
        fitting = _SHARED_BYTES_PER_THREAD // self.block_bytes
        return min(self.stream.source.read_ahead, max(1, fitting))

    def ring_slots(self, threads: int) -> int:
        """How many blocks the threads of one machine share, or 0 if too few would fit."""
        bound = self.spec.shared_memory
        bound = _SHARED_BYTES_PER_THREAD * threads if bound is None else bound
        slots = min(2 * threads + 1 + self.read_ahead, bound // self.block_bytes)
        slots = min(slots, max_slots(self.block_bytes))
        return slots if slots >= 2 else 0

    def partition(self, threads: int, names: list[str] | None = None) -> list[partitions.Partition]:
        costs = {name: self.costs[name] for name in names or self.costs}
        assigned = partitions.assign(costs, self.pairs, [1.0] * threads, self.spec.pairs_per_task)
        return [partition for partition, _ in assigned]

    def _state_bytes_of(self, entry: Entry) -> int:
        """A state too wide to build is worked out from two narrow ones."""
        width, measure = self.setup.width, entry.trainer.state_bytes
        if width <= MAX_FEATURES + 1:
            return measure(self.setup)
        small, large = (measure(replace(self.setup, width=own)) for own in (_NARROW, 2 * _NARROW))
        return small + (large - small) * (width - _NARROW) // _NARROW

    @cached_property
    def state_bytes(self) -> int:
        per_pair = 0
        for name in self.costs:
            with contextlib.suppress(Exception):  # training reports a learner that cannot start
                per_pair += self._state_bytes_of(self.entries[name])
        return per_pair * len(self.pairs)

    def worker_bytes(self, own_threads: int, threads: int) -> int:
        """The estimated peak memory of a worker that has some of the cluster's threads."""
        length = self.stream.source_length
        fetched = (1 + self.read_ahead) * self.info.bytes_of(min(BLOCK, length), length) // 2
        block = fetched + (0 if self.ring_slots(1) else self.block_bytes)
        validation = 2 * min(self.info.bytes_of(self.stream.validation, length), MAX_GATHERED_BYTES)
        state = _STATE_COPIES * self.state_bytes / min(threads, self.useful_threads)
        return int(
            _WORKER_BASE_BYTES
            + validation
            + sum(entry.learner.prepared_bytes(self.setup) for entry in self.entries.values())
            + min(own_threads, self.useful_threads) * (block + state)
        )

    def worker_bytes_range(self, own_threads: int, threads: int) -> tuple[int, int]:
        """The least, once all useful workers have joined; and the most, with a full ring now."""
        blocks = min(self.ring_slots(own_threads), count_blocks(self.stream.length))
        most = self.worker_bytes(own_threads, threads) + blocks * self.block_bytes
        return self.worker_bytes(own_threads, self.useful_threads), most

    def describe(self, threads: int) -> dict[str, Any]:
        """What `--dry-run` shows. Sizes are estimates."""
        store, parts = self.store_to_generate, self.partition(threads)
        test_points = len(list(self.scoring_grid.between(0, self.stream.length))) + 1
        model_copies = 1 + test_points * self.spec.keep_models
        return {
            "out": str(self.folder),
            "data": self.spec.data or self.folder.path(OWN_STORE),
            "source": self.info.description,
            "examples": self.stream.length,
            "learners": list(self.entries),
            "features": self.spec.features.kind,
            "passes": self.spec.passes,
            "validation": self.spec.validation,
            "pairs": len(self.pairs),
            "test_points": test_points,
            "workers": threads,
            "useful_workers": self.useful_threads,
            "tasks_per_segment": len(parts),
            "pairs_per_task": max(len(part.pairs) for part in parts),
            "store_bytes": bytes_to_write(store) if store else 0,
            "run_bytes": int((1 + 0.6 * model_copies) * self.state_bytes),
            "worker_memory_bytes": self.worker_bytes(1, threads),
            "shared_memory_bytes": self.ring_slots(threads) * self.block_bytes,  # on one machine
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
    pairs = find_pairs(spec.pairs, info.classes)
    options = stream.options, stream.options.after_change
    if info.sparsity and any(own.permute_features for own in options):
        raise DospaError(
            "stream.permute_features needs dense data:"
            " on a sparse store, learners have weights only for the features in use"
        )
    if spec.scored_on == "validation" and not spec.validation:
        raise DospaError("scored_on = 'validation' needs a number of examples for validation")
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
    return Plan(spec.model_copy(update=resolved), folder, stream, entries, pairs)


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


def find_pairs(names: tuple[str, ...] | None, classes: tuple[str, ...]) -> tuple[Pair, ...]:
    if names is None:
        return all_pairs(len(classes))
    # Class names may hold hyphens, so look pairs up rather than split them.
    known: dict[str, set[Pair]] = {}
    for (i, first), (j, second) in combinations(enumerate(classes), 2):
        for name in (f"{first}-{second}", f"{second}-{first}"):
            known.setdefault(name, set()).add((i, j))
    for name in names:
        if len(known.get(name.strip(), ())) != 1:
            example = pair_name((0, 1), classes)
            raise DospaError(
                f"pairs: {name!r} does not name two different classes, as {example} does"
            )
    return tuple(sorted({pair for name in names for pair in known[name.strip()]}))
