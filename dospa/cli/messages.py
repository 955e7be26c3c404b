"""What a command says on standard error besides its progress: warnings, logs and tracebacks."""

import contextlib
import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from typing import Any

from dospa.errors import DospaError, DospaWarning


@contextlib.contextmanager
def showing_messages(debug: bool) -> Iterator[None]:
    """Show dospa's warnings as plain lines. Only `debug` lets logs and tracebacks through."""
    show_other = warnings.showwarning

    def show(message: Any, category: type[Warning], *place: Any) -> None:
        if issubclass(category, DospaWarning):
            print(f"Warning: {message}", file=sys.stderr, flush=True)
        else:
            show_other(message, category, *place)

    # Dask logs a traceback for each fault that dospa recovers from, or reports itself.
    logging.disable(logging.NOTSET if debug else logging.ERROR)
    try:
        with warnings.catch_warnings(action="always", category=DospaWarning):
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    except (DospaError, KeyboardInterrupt) as error:
        if debug:
            _print_with_causes(error)
        raise
    finally:
        logging.disable(logging.NOTSET)


def _print_with_causes(error: BaseException) -> None:
    """Print the traceback with every cause, even those that `raise … from None` hid."""
    link: BaseException | None = error
    while link:
        link.__suppress_context__ = False
        link = link.__cause__ or link.__context__
    traceback.print_exception(error)
