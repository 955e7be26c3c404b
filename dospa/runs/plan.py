"""A spec resolved against its data, which can be inspected before the run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import inf
from typing import Any

from dospa.cluster.machine import usable_memory
from dospa.cluster.open_pool import runs_here
from dospa.cluster.pool import MAX_THREADS
from dospa.cluster.rlimits import require_address_space
from dospa.cluster.target import Target
from dospa.data.source import BLOCK, DataInfo
from dospa.data.store.generate import bytes_to_write, require_disk
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.grid import SHORTEST_STEP, Grid, count_grid
from dospa.learners.base import Setup
from dospa.learners.calibration import rows_to_calibrate
from dospa.learners.compiled import CompiledLearner
from dospa.learners.problem import Problem
from dospa.learners.problems import make_problem
from dospa.learners.registry import Entry
from dospa.runs import partitions
from dospa.runs.memory import IDLE_BYTES, Memory
from dospa.runs.prequential import window_points
from dospa.runs.spec import OWN_STORE, Spec
from dospa.storage.folder import Folder

_FEW_SCORES = 2**24  # examples times parts, which take about a second to score
# A short run is scored here too, or it would have no curve.
_SHORT_RUN, _SHORT_RUN_GRID = 3 * BLOCK, Grid(per_doubling=1, shortest=2**12)
STEP_SECONDS, _DIGIT_BYTES = 1.5e-7, 1600  # a rank 8 step's time, and a packed digit's size
# Reading an example costs 5 steps; a test point costs one per 50 bytes of state.
_READ_COST, _BYTES_PER_STEP = 5, 50
_LEAST_TO_CALIBRATE = 100  # rows of an append


@dataclass(frozen=True)
class Plan:
    """What a run will do: its stream, its learners and its problem."""

    spec: Spec  # with its length and its locations filled in
    folder: Folder
    stream: Stream
    entries: dict[str, Entry]  # by name
    problem: Problem
    rungs: tuple[int, ...] = ()  # where `halving` stops learners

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
        """`test_grid`, made finer if the run is too short to give a curve."""
        is_coarse = self.spec.evaluation.shortest is None and self.test_grid.shortest == BLOCK
        return _SHORT_RUN_GRID if is_coarse and self.stream.length <= _SHORT_RUN else self.test_grid

    @cached_property
    def costs(self) -> dict[str, float]:
        """The time of each learner's step."""
        each = self.problem.n_scores / len(self.problem)
        return {name: each * e.learner.step_cost(self.setup) for name, e in self.entries.items()}

    def counting_points(self, start: int, stop: int) -> list[int]:
        """Where mistakes are counted after `start`: the grid, and the ends of stretches."""
        ends = (end for end in (self.stream.first_pass, *self.rungs) if start < end < stop)
        return sorted({*count_grid(len(self.problem)).between(start, stop), *ends, stop})

    def loss_points(self, start: int, stop: int) -> list[int]:
        """Where the prequential losses are summed up: also at each end of a sliding window."""
        windows = window_points(start, stop, self.spec.window) if self.spec.window else ()
        return sorted({*self.counting_points(start, stop), *windows})

    def test_points(self, start: int, stop: int) -> list[int]:
        """Where the models are scored after `start`, if there are examples to score them on."""
        grid, ends = self.scoring_grid, (*self.rungs, self.stream.length)
        points = {*grid.between(start, stop), *[stop] * (stop in grid)}
        points |= {end for end in ends if start < end < stop or end == stop}
        return sorted(points) if self.stream.n_scored else []

    @cached_property
    def n_tests(self) -> int:
        return len(self.test_points(0, self.stream.length))

    @cached_property
    def tested(self) -> frozenset[str]:
        """The learners that are tested on each example of the first pass before they train on it.

        Outside the prequential protocol, that is done only where it costs little.
        """
        problem, stream = self.problem, self.stream
        is_small = not stream.source.can_grow and stream.first_pass * len(problem) <= _FEW_SCORES
        if self.spec.is_prequential:
            return frozenset(self.entries)
        if not (problem.can_predict and (is_small or problem.part_kind != "binary")):
            return frozenset()
        entries = self.entries.items()
        return frozenset(name for name, e in entries if isinstance(e.learner, CompiledLearner))

    @cached_property
    def calibration_rows(self) -> range:
        """Without validation: the first pass's last positions, which models score in advance."""
        end, problem = min(self.stream.length, self.stream.first_pass), self.problem
        if self.spec.validation or not (self.info.classes and problem.can_predict):
            return range(0)
        count = rows_to_calibrate(problem.n_scores) * len(self.info.classes) // len(problem.classes)
        # Within one append, so that a run after each append calibrates as one over all does.
        starts = [append.start for append in self.stream.appends if append.start < end]
        first, *later = pairwise([0, *starts, end])
        start, end = [first, *(p for p in later if p[1] - p[0] >= _LEAST_TO_CALIBRATE)][-1]
        return range(max(start + 1, end - min(count, end // 5)), end)

    @property
    def restarts_to_grow(self) -> bool:
        """Whether a learner must know all classes and features at the start, so that all do."""
        entries, is_sparse = self.entries.values(), self.info.sparsity
        needs_all = (e.is_foreign or (is_sparse and e.learner.needs_sample) for e in entries)
        return self.spec.is_prequential and any(needs_all)

    def as_known_at(self, position: int) -> Iterator[tuple["Plan", int]]:
        """The plans from this position on, each with the position up to which it holds.

        In the prequential protocol, the classes and features of an append are unknown until its
        first row is tested. So a run after each append gives the models of one run over all.
        """
        stream, spec, source = self.stream, self.spec, self.stream.source
        if spec.is_prequential and not (self.restarts_to_grow or spec.start_from):
            known = [*map(self.info.before, stream.appends), self.info]
            if spec.pairs:  # they may name any class
                known = [info.model_copy(update={"classes": self.info.classes}) for info in known]
            for append, (info, after) in zip(stream.appends, pairwise(known), strict=True):
                if position < (end := append.start - stream.delay) and info.sizes != after.sizes:
                    earlier = replace(stream, source=source.model_copy(update={"data": info}))
                    problem = make_problem(spec.multiclass, info.classes, spec.pairs)
                    yield replace(self, stream=earlier, problem=problem), end
        yield self, stream.length

    @cached_property
    def useful_threads(self) -> int:
        return partitions.useful_threads(self.costs, len(self.problem))

    def threads_to_start(self, on_one_machine: bool) -> int:
        """Training threads, or more on one machine, to help read blocks."""
        can_help = on_one_machine and self.stream.length > BLOCK
        return max(self.useful_threads, can_help * self.threads_per_task(MAX_THREADS))

    @property
    def shares_blocks(self) -> bool:
        """Whether a task may have several threads."""
        return self.spec.shared_memory != 0 and self.spec.pairs_per_task is None

    def threads_per_task(self, cores: int) -> int:
        """More than one only if all learners release the GIL and the source is built in."""
        return min(cores, MAX_THREADS) if self.shares_blocks and self._releases_gil else 1

    @cached_property
    def _releases_gil(self) -> bool:
        return all(e.learner.releases_gil and "source" not in e.code for e in self.entries.values())

    @cached_property
    def seconds(self) -> float:
        """Roughly one core's time, or infinity if the run needs processes of its own."""
        if self.threads_per_task(2) == 1 or any(entry.code for entry in self.entries.values()):
            return inf
        stream, problem = self.stream, self.problem
        each = (
            len(problem) if self.spec.is_prequential else min(problem.steps_per_row, len(problem))
        )
        steps = stream.length * each + self.n_tests * stream.n_scored * len(problem)
        size = max(self.memory.block / min(BLOCK, stream.stored_length) / _DIGIT_BYTES, 0.25)
        in_rows = (steps * sum(self.costs.values()) + _READ_COST * stream.length) * size
        return STEP_SECONDS * (in_rows + self.n_tests * self.memory.states / _BYTES_PER_STEP)

    @cached_property
    def memory(self) -> Memory:
        return Memory(self.spec, self.stream, self.entries.values(), self.problem, self.n_tests)

    def worker_bytes(self, its_threads: int, threads: int) -> int:
        return self.memory.worker(its_threads, min(threads, self.useful_threads))

    def require_resources(self, target: Target) -> None:
        """Refuse a plan that this machine's disk or memory cannot hold."""
        if store := self.store_to_generate:
            require_disk(store)
        if not target.is_local:
            return
        threads, together, driver, worker = self._processes(target)
        require_address_space(driver, worker)
        on_cores = worker and (worker + (together - 1) * IDLE_BYTES) / together
        needed = driver + on_cores * min(threads, self.threads_to_start(True))
        if needed > (room := usable_memory()):
            noun = self.problem.noun
            remedy = f"use fewer learners, {noun}s or workers, or a cluster"
            if self.info.sparsity:
                used = self.info.sparsity.used_features
                remedy += f". Each {noun} has weights for {used:,} features: hash them to fewer"
            raise DospaError(
                f"the run needs about {needed / 1e9:,.1f} GB of memory, and may use"
                f" {room / 1e9:,.1f} GB here; {remedy}"
            )

    def _processes(self, target: Target) -> tuple[int, int, int, int]:
        """The threads in all and in one task, and the bytes of the driver and of a worker."""
        threads = target.expected_threads(self.threads_to_start(target.is_local))
        together, is_here = self.threads_per_task(threads), runs_here(target, self.seconds)
        worker = 0 if is_here else self.worker_bytes(together, threads)
        return threads, together, self.memory.driver(together * is_here), worker

    def describe(self, target: Target) -> dict[str, Any]:
        """What `--dry-run` shows. Sizes are estimates."""
        store, memory = self.store_to_generate, self.memory
        threads, together, driver, worker = self._processes(target)
        copies = 1 + self.n_tests * self.spec.keep_models
        return {
            "out": str(self.folder),
            "data": self.spec.data or self.folder.path(OWN_STORE),
            "source": self.info.description,
            "examples": self.stream.length,
            "learners": list(self.entries),
            "start_again_after_a_stop": [n for n, e in self.entries.items() if e.is_foreign]
            or None,
            "features": self.spec.features.kind,
            "passes": self.spec.passes,
            "validation": self.spec.validation,
            "protocol": self.spec.protocol,
            "rungs": list(self.rungs) or None,
            **self.problem.describe(),
            "test_points": self.n_tests,
            "workers": threads,
            "useful_workers": self.useful_threads,
            "store_bytes": bytes_to_write(store) if store else 0,
            "run_bytes": memory.states + copies * memory.models,
            "driver_memory_bytes": driver,
            "worker_memory_bytes": worker or None,
            "shared_memory_bytes": memory.blocks(together) * memory.block * (together > 1),
        }
