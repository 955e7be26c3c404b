"""A folder on a disk or on object storage, whose files are replaced atomically."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import fsspec

from dospa.errors import DospaError
from dospa.settings import PathLike

# Files that dospa may leave behind when it is killed.
_PARTIAL = re.compile(r"(.*/)?\.[0-9a-f]{32}\.partial")
LOCK_FILE = re.compile(r"\.claim-(\d+)")


def resolve(location: PathLike) -> str:
    """An absolute path or a URL, which means the same on every worker."""
    text = os.fspath(location)
    if "://" not in text or text.startswith("file://"):
        if re.match(r"(s3|gs|gcs|az|abfs):", text):  # pathlib turns `s3://` into `s3:/`
            raise DospaError(f"a URL needs two slashes, as in {text.split(':')[0]}://bucket/name")
        return os.path.abspath(os.path.expanduser(text.removeprefix("file://")))
    if "@" in text or urlsplit(text).query:
        raise DospaError("a URL must not carry credentials or a query; set them in the environment")
    return text.rstrip("/")


def folder_and_name(location: PathLike) -> tuple["Folder", str]:
    """Where a single file is."""
    parent, name = resolve(location).rsplit("/", 1)
    return Folder(parent), name


@dataclass(frozen=True)
class Folder:
    url: str

    @classmethod
    def at(cls, location: PathLike) -> "Folder":
        return cls(resolve(location))

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path(name))

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def _fs(self) -> Any:
        protocol = "file" if self.is_local else self.url.split("://")[0]
        try:
            # Other machines write here too, so a remembered listing would go stale.
            return fsspec.filesystem(protocol, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise DospaError(f"cannot open {self}: {error}") from None

    def path(self, name: str) -> str:
        return f"{self.url}/{name}" if name else self.url

    @contextlib.contextmanager
    def _explained(self, verb: str, name: str, *expected: type[OSError]) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each storage library has its own exceptions
            if isinstance(error, (DospaError, *expected)):
                raise
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise DospaError(f"cannot {verb} {self.path(name)}: {cause}") from error

    def read(self, name: str) -> bytes:
        """The file's bytes, or `FileNotFoundError`."""
        with self._explained("read", name, FileNotFoundError):
            return self._fs.cat_file(self.path(name))

    def read_ranges(self, ranges: Sequence[tuple[str, int, int | None]]) -> list[Any]:
        """For each name, start and stop, the bytes or an exception. A negative start counts from
        the end. An object store gets the requests side by side."""
        if not ranges:
            return []
        names, starts, stops = map(list, zip(*ranges, strict=True))
        with self._explained("read", names[0]):
            return self._fs.cat_ranges(list(map(self.path, names)), starts, stops)

    def read_json(self, name: str) -> Any:
        """The file's content, or None if there is no such file."""
        try:
            return json.loads(self.read(name))
        except FileNotFoundError:
            return None
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise DospaError(f"{self.path(name)} is damaged: it is not valid JSON") from None

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """Readers see the old file or the new. A `durable` one also outlives a power cut."""
        with self._explained("write", name):
            if not self.is_local:
                self._fs.pipe_file(self.path(name), content)
                return
            target = Path(self.path(name))
            target.parent.mkdir(parents=True, exist_ok=True)
            partial = target.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                with partial.open("wb") as file:
                    file.write(content)
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def write_json(self, name: str, value: Any) -> None:
        self.write(name, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n", True)

    def create(self, name: str, content: bytes) -> None:
        """Write a new file, or raise `FileExistsError`."""
        if not self.is_local:
            with self._explained("write", name, FileExistsError):
                return self._fs.pipe_file(self.path(name), content, mode="create")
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
            self._fs.rm_file(self.path(name))

    def exists(self, name: str = "") -> bool:
        with self._explained("read", name):
            return self._fs.exists(self.path(name))

    def names(self) -> list[str]:
        """What the folder holds directly."""
        with self._explained("list", ""), contextlib.suppress(FileNotFoundError):
            return [path.rstrip("/").split("/")[-1] for path in self._fs.ls(self.url, detail=False)]
        return []

    def files(self) -> list[str]:
        """Every file below the folder, relative to it."""
        with self._explained("list", ""):
            root = self._fs._strip_protocol(self.url)
            return [path[len(root) + 1 :] for path in self._fs.find(self.url)]

    def is_unused(self) -> bool:
        return all(_PARTIAL.fullmatch(name) or LOCK_FILE.fullmatch(name) for name in self.names())

    def remove_partial_files(self) -> None:
        """Clear what killed writers left. Only the holder of the folder's lock may call this."""
        for name in filter(_PARTIAL.fullmatch, self.files() if self.is_local else ()):
            self.remove(name)
