"""A file to read, local or by URL, and compressed or not. Its content decides, never its name."""

import contextlib
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import IO, Any, NamedTuple

from fsspec.compression import compr

from dospa.data.ingest.readers.base import Request
from dospa.errors import DospaError
from dospa.progress import ignore
from dospa.storage import urls
from dospa.storage.remote_file import open_file

LONGEST_LINE = 2**22
_HEAD_BYTES, _BLOCK_SIZE = 2**12, 2**22


def _open_zstd(stream: IO[bytes], mode: str) -> IO[bytes]:
    import pyarrow  # fsspec would need another package for it

    return pyarrow.CompressedInputStream(stream, "zstd")


_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": compr["gzip"],
    rb"BZh[1-9]": compr["bz2"],
    rb"\xfd7zXZ\x00": compr["xz"],
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _open_zstd,
}


@dataclass(frozen=True)
class InputFile:
    """A whole file, or with a `stop` the lines that begin in a range of its bytes."""

    url: str
    name: str  # for messages
    stored_bytes: int
    # The columns that folders such as `year=2020/` stand for.
    partitions: dict[str, str] = field(default_factory=dict)
    start: int = 0
    stop: int | None = None

    @cached_property
    def _decompress(self) -> Callable[..., Any] | None:
        with open_file(self.url, False) as stream:
            head = stream.read(8)
        return next((f for magic, f in _DECOMPRESSORS.items() if re.match(magic, head)), None)

    @cached_property
    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(_HEAD_BYTES)

    @property
    def range_bytes(self) -> int:
        return (self.stop or self.stored_bytes) - self.start

    @property
    def size(self) -> int | None:
        """The bytes of content, unless compression or a web server hides that."""
        is_web = urls.protocol_of(self.url) in urls.WEB
        return None if self._decompress or is_web else self.stored_bytes

    @contextlib.contextmanager
    def open(self, seekable: bool = False) -> Iterator[IO[bytes]]:
        try:
            with open_file(self.url, seekable) as stream:
                yield self._decompress(stream, mode="rb") if self._decompress else stream
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            if cause := getattr(error, "strerror", None):
                raise DospaError(f"cannot read {self.name}: {cause}") from None
            raise DospaError(f"{self.name} is cut short or damaged: {error}") from None

    def _line_start(self, stream: IO[bytes], offset: int) -> int:
        """The offset of the first line that begins at or after `offset`."""
        if offset:
            stream.seek(offset - 1)
            stream.readline(2 * LONGEST_LINE)  # the earlier range refuses a longer line
        return stream.tell() if offset else 0

    def _lines_in_range(self, stream: IO[bytes]) -> IO[bytes]:
        if self.stop is None:
            return stream
        start, stop = (self._line_start(stream, offset) for offset in (self.start, self.stop))
        stream.seek(start)
        return io.BytesIO(stream.read(stop - start))

    def count_earlier_lines(self) -> int:
        """The lines before the range. This reads the file up to it, so only messages call it."""
        if not self.start:
            return 0
        with self.open() as stream:
            size = self._line_start(stream, self.start)
            stream.seek(0)
            sizes = (min(_BLOCK_SIZE, size - done) for done in range(0, size, _BLOCK_SIZE))
            return sum(stream.read(step).count(b"\n") for step in sizes)

    def first_text(self, request: Request) -> str:
        """Enough of the whole file's start to tell its format."""
        whole, quiet = replace(self, start=0, stop=None), replace(request, progress=ignore)
        return next(whole.blocks(quiet, 2**16), (1, ""))[1]

    def _require_short_lines(self, block: str, first: int) -> None:
        step = LONGEST_LINE // 16  # a line that is too long fills one of these stretches
        if any(block.find("\n", k, k + step) < 0 for k in range(0, len(block) - step, step)):
            for number, line in enumerate(block.encode().split(b"\n"), first):
                if len(line) > LONGEST_LINE:
                    raise DospaError(f"{Place(self, number)} is longer than 4 MB")

    def blocks(self, request: Request, size: int = _BLOCK_SIZE) -> Iterator[tuple[int, str]]:
        """The text in blocks of whole lines, each with the number of its first, from 1."""
        encoding, number = request.options.encoding, 1 + request.options.skip_rows
        with (
            self.open() as stream,
            io.TextIOWrapper(self._lines_in_range(stream), encoding) as text,
        ):
            try:
                for skipped in range(1, number):
                    self._require_short_lines(text.readline(LONGEST_LINE + 1), skipped)
                while block := text.read(size) + text.readline(LONGEST_LINE + 1):
                    if "\0" in block:
                        raise UnicodeError
                    last = Place(self, number + block.count("\n"))
                    self._require_short_lines(block, number)
                    if block[block.rfind("\n") + 1 :].strip():
                        request.warn(f"{last} has no line ending; check that the file is whole")
                    yield number, block if block.endswith("\n") else block + "\n"
                    number = last.line
            except UnicodeError:
                raise DospaError(
                    f"{self.name} is not {encoding.removesuffix('-sig')} text without NULs, nor in"
                    " a binary format that dospa reads; see --encoding, such as utf-16 or cp1252"
                ) from None


class Place(NamedTuple):
    """A line of a file, for messages. Its number counts from the start of the file's range."""

    file: InputFile
    line: int

    def __str__(self) -> str:
        return f"{self.file.name}, line {self.line + self.file.count_earlier_lines():,}"


def places_of(file: InputFile, lines: Sequence[int]) -> Callable[[int], Place]:
    """A function from a row's number to its line, given the line of each row."""
    return lambda row: Place(file, int(lines[row]))


def numbered_lines(block: tuple[int, str]) -> list[tuple[int, str]]:
    """The lines of a block of text that are not blank, each with its number."""
    return [line for line in enumerate(block[1].split("\n"), block[0]) if line[1].strip()]
