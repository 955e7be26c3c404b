"""Vowpal Wabbit at its best: from its cache, with the fastest settings that still learn well."""

import contextlib
import inspect
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import vowpalwabbit

from benchmarks.common import call, one_core

# Its default steps are adaptive, normalised and invariant. Plain ones are faster.
_SETTINGS = [(), *(("--sgd", f"-l{rate}") for rate in (0.003, 0.03, 0.5, 4, 30))]
_NEARLY_AS_GOOD = 1.1


def learn(*arguments: str) -> float:
    """One pass in this process. Gives the mean loss, of each example before its update."""
    workspace = vowpalwabbit.Workspace(arg_list=["--quiet", *arguments])
    if not workspace.parser_ran:
        workspace.run_parser()
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()  # it must have read some
    workspace.finish()
    return loss


def cached(text: Path, *arguments: str) -> str:
    """Replace a text file by a cache, and give the argument that reads it."""
    cache = f"--cache_file={text.with_suffix('.cache')}"
    learn(f"--data={text}", cache, "--kill_cache", *arguments)
    text.unlink()
    return cache


def fastest(work: Callable[[], float], rounds: int = 2) -> tuple[float, float]:
    """The least seconds, and the result. Its two threads are often much faster on one core."""
    turns = []
    for is_pinned in [True, False] * rounds:
        with one_core() if is_pinned else contextlib.nullcontext():
            started = time.perf_counter()
            result = work()
            turns.append((time.perf_counter() - started, result))
    return min(turns)


def best_setting(*arguments: str, examples: int) -> tuple[str, ...]:
    """The fastest on the first examples, among those whose loss there is nearly the least."""
    given = *arguments, f"--examples={examples}"
    losses = {setting: learn(*given, *setting) for setting in _SETTINGS}
    plain = min(_SETTINGS[1:], key=losses.__getitem__)
    good = [s for s in ((), plain) if losses[s] <= _NEARLY_AS_GOOD * min(losses.values())]
    return min(good, key=lambda setting: fastest(partial(learn, *given, *setting), 1))


def train_and_test(arguments: list[str], test: str) -> float:
    """The loss on the `test` examples after one pass."""
    with tempfile.TemporaryDirectory() as folder:
        learn(*arguments, f"--final_regressor={folder}/model")
        return learn(test, f"--initial_regressor={folder}/model", "--testonly")


def as_command(arguments: list[str], test: str) -> tuple[float, float]:
    """The seconds of `train_and_test` in a new process, and its loss."""
    script = "\n".join(
        ["import tempfile, vowpalwabbit", *map(inspect.getsource, (learn, train_and_test))]
    )
    script += f"\nprint(train_and_test({arguments!r}, {test!r}))"
    return fastest(lambda: float(call(sys.executable, "-c", script)))
