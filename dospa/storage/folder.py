"""A folder on a disk or on object storage, whose files are replaced atomically."""

import contextlib
import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from dospa.errors import DospaError
from dospa.settings import PathLike
from dospa.storage import disk, failures, urls
from dospa.storage.conditional import Object, object_at
from dospa.storage.file_systems import list_folder, open_url
from dospa.storage.outages import request

LOCK_FILE = re.compile(r"\.claim-(\d+)")
JOURNAL = ".journal"  # the folder in a store whose files are to replace the store's own
# One of these names is readable if the URL is that of a store, of a run, or of a single file.
_LANDMARKS = ("zarr.json", "run.json", "")
Range = tuple[str, int, int | None]
Result = TypeVar("Result")


def folder_and_name(location: PathLike) -> tuple["Folder", str]:
    """Split the location of a file into its folder and its name."""
    parent, name = urls.split(urls.resolve(location))
    return Folder(parent), name


@dataclass(frozen=True)
class Folder:
    url: str

    @classmethod
    def at(cls, location: PathLike) -> "Folder":
        return Folder(urls.resolve(location))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, url=self.path(name))

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def can_list(self) -> bool:
        """False for a web server, whose listings are absent or are pages for people to read."""
        return urls.protocol_of(self.url) not in urls.WEB

    def path(self, name: str) -> str:
        return urls.join(self.url, name)

    def fence(self) -> None:
        """Called before every change. A locked folder raises here if its lock has been lost."""

    def _open(self, *names: str) -> tuple[Any, ...]:
        """The file system, and the path in it of each name."""
        fs, root = open_url(self.url)
        inner = (name if self.can_list else quote(name) for name in names)
        return fs, *(posixpath.join(root, name) if name else root for name in inner)

    def _request(
        self, verb: str, name: str, call: Callable[[Any, str], Result], *expected: type[OSError]
    ) -> Result:
        return request(verb, self.path(name), lambda: call(*self._open(name)), *expected)

    def _change(
        self,
        verb: str,
        name: str,
        on_disk: Callable[[Path], None],
        by_url: Callable[[Object], None],
        *expected: type[OSError],
    ) -> None:
        if not self.can_list or urls.is_chained(self.url):
            raise DospaError(f"cannot write to {self}: web servers and archives are only read")

        def change(fs: Any, path: str) -> None:
            on_disk(Path(path)) if self.is_local else by_url(object_at(self.url, fs, path))

        self._request(verb, name, change, *expected)

    def _means_missing(self, error: Exception) -> bool:
        if failures.status_of(error) != 403 or self.can_list:
            # A path through a file gives NotADirectoryError, and an archive gives KeyError.
            return failures.is_missing(error) or isinstance(error, NotADirectoryError | KeyError)
        # A web host that hides its listings answers 403 for what is not there.
        is_open = any(self._refusal(name) is None for name in _LANDMARKS)
        return is_open and self._refusal(uuid.uuid4().hex) == 403

    def _refusal(self, name: str) -> int | None:
        """The status with which a web server refuses the file, if it does."""
        try:
            fs, path = self._open(name)
            fs.info(path)
        except FileNotFoundError as error:
            if (status := failures.status_of(error)) in (403, 404, 410):
                return status
            raise
        return None

    def read(self, name: str) -> bytes:
        """The file's bytes, or `FileNotFoundError`."""

        def read(fs: Any, path: str) -> bytes:
            try:
                return fs.cat_file(path)
            except Exception as error:
                if self._means_missing(error):
                    raise FileNotFoundError from None
                raise

        return self._request("read", name, read, FileNotFoundError)

    def read_ranges(self, ranges: Sequence[Range]) -> list[bytes | None]:
        """For each name, start and stop, the bytes that there are, or None for a missing file.

        A negative start counts from the end. An object store gets the requests in parallel.
        """
        contents: dict[Range, bytes | None] = {}
        errors: dict[Range, Exception] = {}

        def read_the_rest() -> None:
            rest = [span for span in ranges if span not in contents]
            names, starts, stops = map(list, zip(*rest, strict=True))
            fs, *paths = self._open(*names)
            if urls.protocol_of(self.url) in urls.AZURE:  # it cannot count from the end
                starts = [_from_start(fs, *both) for both in zip(paths, starts, strict=True)]
            read = disk.read_ranges if self.is_local else fs.cat_ranges
            for span, content in zip(rest, read(paths, starts, stops), strict=True):
                if not isinstance(content, Exception):
                    contents[span] = _cut(content, *span[1:])
                elif failures.status_of(content) == 416:  # the range begins past the end
                    contents[span] = b""
                elif self._means_missing(content):
                    contents[span] = None
                else:
                    errors[span] = content

        def require(span: Range) -> None:
            """Each error is raised in a separate request, so that the message names its file."""
            if span not in errors:
                read_the_rest()
            if span not in contents:
                raise errors.pop(span)

        for span in ranges:
            if span not in contents:
                request("read", self.path(span[0]), partial(require, span))
        return [contents[span] for span in ranges]

    def read_json(self, name: str) -> dict[str, Any] | None:
        """The file's object, or None if there is no such file."""
        try:
            content = json.loads(self.read(name))
        except FileNotFoundError:
            return None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise DospaError(f"{self.path(name)} is damaged: it is not valid JSON") from None
        if not isinstance(content, dict):
            raise DospaError(f"{self.path(name)} is damaged: it is not a JSON object")
        return content

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """Readers see the old file or the new. A `durable` one also outlives a power cut."""
        self._change(
            "write",
            name,
            lambda path: disk.write(path, content, self.fence, durable, replaces=True),
            lambda target: target.replace(content, self.fence),
        )

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n", True)

    def create(self, name: str, content: bytes) -> None:
        """Write a new file, which appears whole, or raise `FileExistsError`.

        On object storage, a file that has this very content counts as written.
        """
        if self.is_local:
            request("create", self.url, lambda: os.makedirs(self.url, exist_ok=True))
        self._change(
            "write",
            name,
            lambda path: disk.write(path, content, self.fence, durable=False, replaces=False),
            lambda target: target.create(content, self.fence),
            FileExistsError,
        )

    def remove(self, name: str) -> None:
        def unlink(path: Path) -> None:
            self.fence()
            path.unlink()

        with contextlib.suppress(FileNotFoundError):
            self._change(
                "remove", name, unlink, lambda target: target.remove(self.fence), FileNotFoundError
            )

    def remove_tree(self) -> None:
        """Remove a temporary folder that dospa has made, with all in it."""
        name = urls.split(self.url)[1]
        assert name == JOURNAL or disk.PARTIAL.fullmatch(name)
        if not self.is_local:
            for name in self.files():  # fsspec's `rm` would take a bracket for a glob
                self.remove(name)
        elif self.exists():
            self.fence()
            request("remove", self.url, lambda: shutil.rmtree(self.url))

    def exists(self, name: str = "") -> bool:
        """A web server's 403 counts as yes: it may only be hiding the listing of a folder."""
        if self.can_list:
            return self._request("read", name, lambda fs, path: fs.exists(path))
        return request("read", self.path(name), lambda: self._refusal(name)) in (None, 403)

    def names(self) -> list[str]:
        """What the folder holds directly."""
        with contextlib.suppress(FileNotFoundError):
            if self.can_list:
                found = self._request("list", "", list_folder, FileNotFoundError)
                return [posixpath.basename(about["name"]) for about in found]
        return []

    def files(self) -> list[str]:
        """Every file below the folder, relative to it."""

        def find(fs: Any, root: str) -> list[str]:
            paths = (path for path in fs.find(root) if not path.endswith("/"))  # not the markers
            return [path.removeprefix(root).lstrip("/") for path in paths]

        return self._request("list", "", find)

    def is_unused(self, but: str = "") -> bool:
        names = set(self.names()) - {but}
        return all(disk.PARTIAL.fullmatch(name) or LOCK_FILE.fullmatch(name) for name in names)

    def remove_partial_files(self) -> None:
        """Clear what killed writers left. Only the holder of the folder's lock may call this."""
        for name in self.files() if self.is_local else ():
            if disk.PARTIAL.fullmatch(posixpath.basename(name)):
                self.remove(name)


def _from_start(fs: Any, path: str, start: int) -> int:
    with contextlib.suppress(FileNotFoundError):  # the read will say so
        return start if start >= 0 else max(0, fs.size(path) + start)
    return 0


def _cut(content: bytes, start: int, stop: int | None) -> bytes:
    """A simple web server answers a request for a range with the whole file."""
    is_whole = start < 0 or (stop is not None and len(content) > stop - start)
    return content[start:stop] if is_whole else content
