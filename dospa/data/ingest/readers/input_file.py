"""A file to read, compressed or not. Its content decides, never its name."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from dospa.data.ingest.readers.base import PIECE_VALUES, Request
from dospa.errors import DospaError
from dospa.progress import warn
from dospa.settings import PathLike

_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_HEAD_BYTES = 8
_LONGEST_LINE = 2**22
_MAX_BATCH_LINES = 2**14
# A line's number, counted from 1, and its text.
Line = tuple[int, str]


class InputFile:
    def __init__(self, path: PathLike) -> None:
        self.name = os.fspath(path)
        self._path = os.path.expanduser(self.name)
        self._open: Callable[..., Any] = open
        if "://" in self.name:
            raise DospaError(f"{self.name} is a URL; download the file first")
        if os.path.exists(self._path) and not os.path.isfile(self._path):
            raise DospaError(f"{self.name} is a folder, a pipe or a device; name a file")
        with self.open() as stream:
            head = stream.read(_HEAD_BYTES)
        self._open = next((f for magic, f in _DECOMPRESSORS.items() if re.match(magic, head)), open)
        with self.open() as stream:
            self.head: bytes = stream.read(_HEAD_BYTES)
        if not self.head:
            raise DospaError(f"{self.name} is empty")

    @property
    def size(self) -> int | None:
        """The bytes of content, unless compression hides that."""
        return os.path.getsize(self._path) if self._open is open else None

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self._open(self._path, "rb") as stream:
                yield stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if cause := getattr(error, "strerror", None):
                raise DospaError(f"cannot read {self.name}: {cause}") from None
            raise DospaError(f"{self.name} is cut short or damaged: {error}") from None

    def lines(self, request: Request) -> Iterator[Line]:
        """The lines that are not blank, with their endings."""
        layout, number = request.layout, 0
        with self.open() as stream, io.TextIOWrapper(stream, layout.encoding) as text:
            try:
                while line := text.readline(_LONGEST_LINE):
                    number += 1
                    if "\0" in line:
                        raise UnicodeError
                    if len(line) == _LONGEST_LINE:
                        raise DospaError(f"{self.name}, line {number:,} is longer than 4 MB")
                    if number > layout.skip_rows and not line.isspace():
                        yield number, line
            except UnicodeError:
                raise DospaError(
                    f"{self.name} is not {layout.encoding.removesuffix('-sig')} text, nor IDX,"
                    " Parquet or NumPy data; if it is text, name its --encoding,"
                    " such as utf-16 or cp1252"
                ) from None

    def batches(self, lines: Iterator[Line], request: Request) -> Iterator[list[Line]]:
        """The lines in lists of a bounded size."""
        batch: list[Line] = []
        size = 0
        for line in lines:
            if size > 2 * PIECE_VALUES or len(batch) == _MAX_BATCH_LINES:
                yield batch
                batch, size = [], 0
            batch.append(line)
            size += len(line[1])
        if batch:
            yield batch
            if not batch[-1][1].endswith("\n"):
                advice = "check that the file was not cut short"
                warn(f"{self.at(batch[-1])} has no line ending; {advice}", request.progress)

    def at(self, line: Line) -> str:
        return f"{self.name}, line {line[0]:,}"

    def places(self, batch: list[Line]) -> Callable[[int], str]:
        return lambda row: self.at(batch[row])
