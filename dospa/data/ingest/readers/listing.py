"""From the files, folders and globs that the user names to files, in a stated order."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dospa.data.ingest.readers.input_file import InputFile
from dospa.errors import DospaError
from dospa.settings import PathLike
from dospa.storage import urls
from dospa.storage.folder import explained


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def is_paths(data: Any) -> bool:
    """Whether this is a path, or a list of them."""
    return is_path(data) or (isinstance(data, list | tuple) and {*map(is_path, data)} == {True})


def natural_order(name: str) -> tuple[list[Any], str]:
    """Numbers in a name count by their value.

    >>> sorted(["day10", "day2", "day1"], key=natural_order)
    ['day1', 'day2', 'day10']
    """
    parts = re.split(r"(\d+)", name)
    return [int(part) if k % 2 else part for k, part in enumerate(parts)], name


def find_files(paths: Any, but: str | None = None) -> list[InputFile]:
    """The files of each path in turn, except those in the folder `but`."""
    files = []
    for path in [paths] if is_path(paths) else paths:
        with explained("read", path):
            found = [f for f in _files_of(path) if not (but and f.url.startswith(but + "/"))]
        if not found:
            raise DospaError(f"cannot read {path}: no such file, or nothing in it or like it")
        files += found
    return files


def _sizes(fs: Any, path: str) -> Iterator[tuple[str, int]]:
    """Each file at or below a path, with its size. Links are followed, unless they lead back up."""
    for name, about in fs.find(path, detail=True).items():
        if not about.get("islink"):
            yield name, about["size"]
        elif not fs.isdir(name):
            yield name, fs.size(name)
        elif not any(os.path.samefile(name, above) for above in Path(name).parents):
            yield from _sizes(fs, name)


def _files_of(path: PathLike) -> Iterator[InputFile]:
    url = base = urls.resolve(path)
    fs, whole = urls.open_url(url)
    if urls.protocol_of(url) in urls.WEB or fs.isfile(whole):
        yield InputFile(url, os.fspath(path), fs.size(whole) or 0)
        return
    if os.path.exists(url) and not os.path.isdir(url):
        raise DospaError(f"{path} is a pipe or a device; name a file, a folder or a glob")
    while glob.has_magic(root := urls.open_url(base)[1]) and not fs.isdir(root):
        base = urls.split(base)[0]
    matches = [whole] if base == url else fs.glob(glob.escape(root) + whole.removeprefix(root))
    sizes = {
        name.removeprefix(root).lstrip("/"): size
        for match in matches
        for name, size in _sizes(fs, match)
    }
    for name in sorted(sizes, key=natural_order):
        *folders, _ = steps = name.split("/")
        if not any(step.startswith((".", "_")) for step in steps):
            keys = dict(unquote(step).split("=", 1) for step in folders if "=" in step)
            yield InputFile(urls.join(base, name), urls.join(base, name), sizes[name], keys)
