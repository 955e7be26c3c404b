"""What surrounds every task, and the threads that a task starts."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from dospa.cluster.blas import one_blas_thread
from dospa.errors import DospaError
from dospa.kernels.jit import compiling

Item = TypeVar("Item")
Result = TypeVar("Result")


def attempt(
    announce: Callable[[], object], what: str, function: Callable[..., Any], *args: Any
) -> Any:
    """Run a task so that any failure is one message. `announce` is called if it must compile."""
    before, compiling.announce = compiling.announce, announce
    try:
        with one_blas_thread():
            return function(*args)
    except DospaError:
        raise
    except Exception as error:
        raise DospaError(f"{what} failed: {type(error).__name__}: {error}") from error
    finally:
        compiling.announce = before


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of all items at once, each on its own thread. The first error ends the wait."""
    if len(items) == 1:
        return [function(items[0])]
    announce = compiling.announce

    def call(item: Item) -> tuple[Result, float]:
        compiling.announce, before = announce, compiling.seconds
        with one_blas_thread():
            return function(item), compiling.seconds - before

    threads = ThreadPoolExecutor(len(items))
    futures = [threads.submit(call, item) for item in items]
    threads.shutdown(wait=False)
    for future in wait(futures, return_when=FIRST_EXCEPTION).done:
        future.result()
    results, seconds = zip(*(future.result() for future in futures), strict=True)
    compiling.seconds += max(seconds)
    return list(results)
