"""Reading parts of local files, and writing one in one step by way of a *partial* file.

A write calls `fence`, which checks the lock, once its partial file exists. So removing the
partial files also stops every write that has passed that check and then stalled.
"""

import contextlib
import errno
import os
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")


def read_ranges(
    paths: Sequence[str], starts: Sequence[int], stops: Sequence[int | None]
) -> Iterator[bytes | OSError]:
    """As fsspec's `cat_ranges`, whose file objects cost more than reading a block's small files."""
    for path, start, stop in zip(paths, starts, stops, strict=True):
        try:
            with open(path, "rb") as file:
                first, end, _ = slice(start, stop).indices(file.seek(0, os.SEEK_END))
                file.seek(first)
                yield file.read(max(0, end - first))
        except OSError as error:
            yield error


@contextlib.contextmanager
def partial_file(target: Path) -> Iterator[Path]:
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def rename_unless_taken(partial: Path, target: Path) -> None:
    """Raises `FileExistsError`, where a plain rename would replace the target."""
    try:
        os.link(partial, target)
    except OSError:  # the name is taken, or the file system has no hard links
        target.touch(exist_ok=False)
        try:
            partial.replace(target)
        except OSError:
            target.unlink()
            raise


def write(
    target: Path, content: bytes, fence: Callable[[], None], durable: bool, replaces: bool
) -> None:
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        if durable:
            _sync_folder(target.parent.parent)
    with partial_file(target) as partial:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        fence()
        try:
            (os.replace if replaces else rename_unless_taken)(partial, target)
        except FileNotFoundError:
            fence()  # to say why the partial file is gone
            raise
    if durable:
        _sync_folder(target.parent)


def _sync_folder(folder: Path) -> None:
    """A new name outlives a power cut only once its folder is on the disk."""
    if not hasattr(os, "O_DIRECTORY"):  # Windows cannot open a folder
        return
    file = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(file)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot
            raise
    finally:
        os.close(file)
