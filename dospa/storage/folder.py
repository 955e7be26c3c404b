"""A folder on a disk or on object storage, whose files are replaced atomically."""

import contextlib
import errno
import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from dospa.errors import DospaError
from dospa.settings import PathLike
from dospa.storage import urls

# Files that dospa may leave behind when it is killed.
_PARTIAL = re.compile(r"(.*/)?\.[0-9a-f]{32}\.partial")
LOCK_FILE = re.compile(r"\.claim-(\d+)")


@contextlib.contextmanager
def explained(verb: str, what: object, *expected: type[OSError]) -> Iterator[None]:
    """Turn whatever a storage library raises into one message, unless it is `expected`."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (DospaError, *expected)):
            raise
        # The type is named, since some errors have no text, or only the path.
        named = f"{type(error).__name__}: {error}".removesuffix(": ")
        cause = getattr(error, "strerror", None) or named
        raise DospaError(f"cannot {verb} {what}: {cause}") from error


def folder_and_name(location: PathLike) -> tuple["Folder", str]:
    """Where a single file is."""
    parent, name = urls.split(urls.resolve(location))
    return Folder(parent), name


@dataclass(frozen=True)
class Folder:
    url: str

    @classmethod
    def at(cls, location: PathLike) -> "Folder":
        return cls(urls.resolve(location))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path(name))

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def can_list(self) -> bool:
        """False for a web server, whose listings are absent or are pages for people to read."""
        return urls.protocol_of(self.url) not in urls.WEB

    def path(self, name: str) -> str:
        return urls.join(self.url, name)

    def _open(self, *names: str) -> tuple[Any, ...]:
        """The file system, and the path in it of each name."""
        fs, root = urls.open_url(self.url)
        inner = (name if self.can_list else quote(name) for name in names)
        return fs, *(posixpath.join(root, name) if name else root for name in inner)

    def _explained(
        self, verb: str, name: str, *expected: type[OSError]
    ) -> contextlib.AbstractContextManager[None]:
        return explained(verb, self.path(name), *expected)

    def _require_writable(self) -> None:
        if not self.can_list or urls.is_chained(self.url):
            raise DospaError(f"cannot write to {self}: web servers and archives are only read")

    def read(self, name: str) -> bytes:
        """The file's bytes, or `FileNotFoundError`."""
        with self._explained("read", name, FileNotFoundError):
            fs, path = self._open(name)
            try:
                return fs.cat_file(path)
            except (NotADirectoryError, KeyError):  # below a file, or not in an archive
                raise FileNotFoundError(self.path(name)) from None

    def read_ranges(self, ranges: Sequence[tuple[str, int, int | None]]) -> list[Any]:
        """For each name, start and stop, the bytes or an exception. A negative start counts from
        the end. An object store gets the requests side by side."""
        if not ranges:
            return []
        names, starts, stops = map(list, zip(*ranges, strict=True))
        with self._explained("read", names[0]):
            fs, *paths = self._open(*names)
            if urls.protocol_of(self.url) in urls.AZURE:  # it cannot count from the end
                starts = [_from_start(fs, *both) for both in zip(paths, starts, strict=True)]
            parts = fs.cat_ranges(paths, starts, stops)
        return [_cut(*own) for own in zip(parts, starts, stops, strict=True)]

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
        self._require_writable()
        with self._explained("write", name):
            if not self.is_local:
                fs, path = self._open(name)
                fs.pipe_file(path, content)
                return
            target = Path(self.path(name))
            is_new_folder = not target.parent.exists()
            target.parent.mkdir(parents=True, exist_ok=True)
            if durable and is_new_folder:
                _sync_folder(target.parent.parent)
            partial = target.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                with partial.open("wb") as file:
                    file.write(content)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                partial.replace(target)
                if durable:
                    _sync_folder(target.parent)
            finally:
                partial.unlink(missing_ok=True)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n", True)

    def create(self, name: str, content: bytes) -> None:
        """Write a new file, or raise `FileExistsError`."""
        self._require_writable()
        if not self.is_local:
            with self._explained("write", name, FileExistsError):
                fs, path = self._open(name)
                return fs.pipe_file(path, content, mode="create")
        with self._explained("create", ""):
            os.makedirs(self.url, exist_ok=True)
        with self._explained("write", name, FileExistsError):
            target = Path(self.path(name))
            target.touch(exist_ok=False)
            try:
                target.write_bytes(content)
            except OSError:  # a full disk still has room for an empty file
                target.unlink()
                raise

    def remove(self, name: str) -> None:
        with self._explained("remove", name), contextlib.suppress(FileNotFoundError):
            fs, path = self._open(name)
            fs.rm_file(path)

    def remove_tree(self) -> None:
        """Remove a temporary folder that dospa has made, with all in it."""
        assert _PARTIAL.fullmatch(urls.split(self.url)[1])
        with self._explained("remove", ""), contextlib.suppress(FileNotFoundError):
            fs, root = self._open("")
            if self.is_local:  # fsspec would take a bracket in the path for a glob
                shutil.rmtree(root)
            elif files := fs.find(root):
                fs.rm(files)

    def exists(self, name: str = "") -> bool:
        with self._explained("read", name):
            fs, path = self._open(name)
            return fs.exists(path)

    def names(self) -> list[str]:
        """What the folder holds directly."""
        with self._explained("list", ""), contextlib.suppress(FileNotFoundError):
            fs, root = self._open("")
            paths = fs.ls(root, detail=False) if self.can_list else []
            return [path.rstrip("/").split("/")[-1] for path in paths]
        return []

    def files(self) -> list[str]:
        """Every file below the folder, relative to it."""
        with self._explained("list", ""):
            fs, root = self._open("")
            return [path.removeprefix(root).lstrip("/") for path in fs.find(root)]

    def is_unused(self) -> bool:
        return all(_PARTIAL.fullmatch(name) or LOCK_FILE.fullmatch(name) for name in self.names())

    def remove_partial_files(self) -> None:
        """Clear what killed writers left. Only the holder of the folder's lock may call this."""
        for name in filter(_PARTIAL.fullmatch, self.files() if self.is_local else ()):
            self.remove(name)


def _from_start(fs: Any, path: str, start: int) -> int:
    with contextlib.suppress(FileNotFoundError):  # the read will say so
        return start if start >= 0 else max(0, fs.size(path) + start)
    return 0


def _cut(part: Any, start: int, stop: int | None) -> Any:
    """A simple web server answers a request for a range with the whole file."""
    if isinstance(part, bytes) and (start < 0 or (stop is not None and len(part) > stop - start)):
        return part[start:stop]
    return part


def _sync_folder(folder: Path) -> None:
    """A new name outlives a power cut only once its folder is on the disk."""
    file = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(file)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot
            raise
    finally:
        os.close(file)
