"""From the files, folders and globs that the user names to files, in a stated order."""

import glob
import os
import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dospa.data.ingest.readers.input_file import InputFile
from dospa.errors import DospaError
from dospa.storage import failures, urls
from dospa.storage.file_systems import list_folder, open_url
from dospa.storage.outages import request

_VERSIONED = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi", ".metadata.json": "an Iceberg"}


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
    runs = re.split(r"(\d+)", name)
    return [int(run) if k % 2 else run for k, run in enumerate(runs)], name


def find_files(paths: Any, but: str | None = None) -> list[InputFile]:
    """The files of each path in turn, except those in the folder `but`."""
    files = []
    for path in [paths] if is_path(paths) else paths:
        url = urls.resolve(path)
        found = request("read", url, partial(_files_of, url, os.fspath(path)))
        found = [file for file in found if not (but and file.url.startswith(but + "/"))]
        if not found:
            raise DospaError(f"cannot read {path}: no such file, or nothing in it or like it")
        files += found
    return files


def _about(url: str) -> dict[str, Any]:
    """fsspec's details, or {} if nothing is there. Its `isfile` would hide an outage."""
    try:
        fs, path = open_url(url)
        return fs.info(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        if isinstance(error, NotADirectoryError) or failures.is_missing(error):
            return {}
        raise


def _sizes(fs: Any, folder: str, pattern: list[str]) -> Iterator[tuple[str, int]]:
    """Each file at or below a match, with its size. Links are followed, unless they lead back up.

    fsspec's `glob` and `find` would silently skip a folder that they fail to list.
    """
    step, rest = pattern[0] if pattern else "*", pattern[1:]
    if step == "**":  # any number of folders, or none
        yield from _sizes(fs, folder, rest)
        step, rest = "*", pattern
    found = list_folder(fs, folder)
    if {"run.json", "spec.toml"} <= {posixpath.basename(about["name"]) for about in found}:
        return  # a run's folder holds no input files
    for about in found:
        path, name = about["name"], posixpath.basename(about["name"])
        if kind := next((kind for end, kind in _VERSIONED.items() if name.endswith(end)), None):
            raise DospaError(
                f"{folder} is {kind} table, whose files also hold deleted rows;"
                " write its current version to plain Parquet"
            )
        if name.startswith((".", "_")) or not fnmatchcase(name, step):
            continue
        is_link = about.get("islink")
        if not (os.path.isdir(path) if is_link else about["type"] == "directory"):
            if not rest:
                yield path, fs.size(path) if is_link else about["size"]
        elif not (is_link and any(os.path.samefile(path, above) for above in Path(path).parents)):
            yield from _sizes(fs, path, rest)


def _files_of(url: str, given: str) -> list[InputFile]:
    about, base, pattern = _about(url), url, list[str]()
    if about.get("type") == "file":
        return [InputFile(url, given, about["size"] or 0)]
    if about.get("type") == "other":
        raise DospaError(f"{given} is a pipe or a device; name a file, a folder or a glob")
    while not about and glob.has_magic(open_url(base)[1]) and urls.protocol_of(url) not in urls.WEB:
        base, step = urls.split(base)
        about, pattern = _about(base), [step, *pattern]
    if about.get("type") != "directory":
        return []
    fs, root = open_url(base)
    sizes = {path.removeprefix(root).lstrip("/"): size for path, size in _sizes(fs, root, pattern)}
    files = []
    for name in sorted(sizes, key=natural_order):
        keys = dict(unquote(step).split("=", 1) for step in name.split("/")[:-1] if "=" in step)
        files.append(InputFile(urls.join(base, name), urls.join(base, name), sizes[name], keys))
    return files
