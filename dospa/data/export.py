"""Writing a range of a store, or of INFIMNIST, as the `infimnist` program would."""

import contextlib
import gzip
import os
import re
import struct
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from dospa.data.infimnist.generator import Generator
from dospa.data.ingest.readers.base import rows_per_piece
from dospa.data.ingest.readers.idx import TYPES
from dospa.data.matrices import Matrix, converted, csr
from dospa.data.source import (
    CHUNK,
    MAX_FEATURES,
    DataInfo,
    Group,
    Source,
    read_range,
    require_group,
)
from dospa.data.sources import open_source
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore
from dospa.settings import PathLike, parse_count, suggest
from dospa.storage import disk


class _Encoding(NamedTuple):
    header: bytes
    encode: Callable[[Matrix, np.ndarray], bytes]  # of some examples and their labels


def _idx_header(dtype: str, *shape: int) -> bytes:
    if shape[0] >= 2**32:
        raise DospaError(f"an IDX file holds at most {2**32 - 1:,} examples")
    code = next(code for code, name in TYPES.items() if name == dtype)
    return struct.pack(f">2xBB{len(shape)}I", code, len(shape), *shape)


def _require_names(names: tuple[str, ...], pattern: str, form: str) -> None:
    for name in names:
        if not re.fullmatch(pattern, name, re.ASCII):
            raise DospaError(
                f"{form} cannot hold the class {name!r}; --class-numbers writes 0, 1, 2… instead"
            )


def _patterns(info: DataInfo, count: int) -> _Encoding:
    if info.n_features > MAX_FEATURES:
        raise DospaError(
            f"IDX is dense, and {info.n_features:,} features are too many; use --format svm"
        )
    dtype = "u1" if info.dtype == "uint8" else ">f4"
    header = _idx_header(dtype, count, *(info.image_shape or (info.n_features,)))
    return _Encoding(
        header,
        lambda x, _: converted(x, info.n_features, info.dtype, False).astype(dtype).tobytes(),
    )


def _labels(info: DataInfo, count: int) -> _Encoding:
    if not info.classes:
        return _Encoding(_idx_header(">f8", count), lambda _, label: label.astype(">f8").tobytes())
    _require_names(info.classes, r"-?\d{1,9}", "IDX")
    numbers = list(map(int, info.classes))
    dtype = "u1" if all(0 <= number <= 255 for number in numbers) else ">i4"
    values = np.array(numbers, dtype)
    return _Encoding(_idx_header(dtype, count), lambda _, label: values[label].tobytes())


def _libsvm(info: DataInfo, count: int) -> _Encoding:
    _require_names(info.classes, r"[^\s:#,]+", "LIBSVM")
    # Nine significant digits are enough to read every float32 back exactly.
    entry = " {}:{}".format if info.dtype == "uint8" else " {}:{:.9g}".format

    def lines(x: Matrix, label: np.ndarray) -> bytes:
        x = csr(x)
        entries = list(map(entry, (x.indices + 1).tolist(), x.data.tolist()))
        names = np.take(info.classes, label) if info.classes else label
        rows = zip(names.tolist(), pairwise(x.indptr.tolist()), strict=True)
        texts = (f"{name}{''.join(entries[a:b])}\n" for name, (a, b) in rows)
        return "".join(texts).encode()

    return _Encoding(b"", lines)


FORMATS = {"pat": _patterns, "lab": _labels, "svm": _libsvm}


@contextlib.contextmanager
def _new_file(out: PathLike) -> Iterator[Any]:
    """A file that appears only once it is complete, and never replaces another."""
    if "://" in os.fspath(out):
        raise DospaError(f"{out} is a URL; export writes local files")
    target = Path(out).expanduser()
    if os.path.lexists(target):
        raise DospaError(f"{out} already exists; choose another --out")
    try:
        with disk.partial_file(target) as partial:
            with partial.open("xb") as file:
                if target.suffix == ".gz":
                    with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                        yield packed
                else:
                    yield file
            disk.rename_unless_taken(partial, target)
    except OSError as error:
        raise DospaError(f"cannot write {out}: {error.strerror}") from None


def _count(source: Source, group: Group, start: int, examples: int | str | None) -> int:
    length = source.length(group)
    if examples is not None:
        count = parse_count(examples)
    elif length is None:
        raise DospaError("this source never ends; say how much to export, as in --examples 60k")
    else:
        count = length - start
    if length is not None and start + max(count, 1) > length:
        raise DospaError(f"the range ends past the {length:,} {group} examples that there are")
    if not count:
        raise DospaError("export at least one example")
    return count


def export(
    data: PathLike,
    out: PathLike | IO[bytes],
    format: Literal["pat", "lab", "svm"],
    *,
    group: Group = "train",
    start: int | str = 0,
    examples: int | str | None = None,
    class_numbers: bool = False,
    official: PathLike | None = None,
    progress: Progress = ignore,
) -> int:
    """Write examples of a store or of INFIMNIST as IDX or LIBSVM, in stream order.

    Args:
        data: The path or URL of a store, `"infimnist"`, or a source's `module:Class`.
        out: A new local file, which is gzipped if its name ends in `.gz`, or a binary stream.
        format: `"pat"` writes IDX features, `"lab"` IDX labels, and `"svm"` both as LIBSVM text.
        group: Whether to export the `"train"` or the `"test"` examples.
        start: The position of the first example, counted from 0 within the group.
        examples: How many to write, as in `60000` or `"60k"`. By default, all from `start` on.
        class_numbers: Whether to write each class's number, from 0, in place of its name.
        official: The folder of the INFIMNIST authors' deformation files, to use those.
        progress: A function that is called with each progress event.

    Returns:
        The number of examples that were written.
    """
    if format not in FORMATS:
        raise DospaError(f"unknown format {format!r}{suggest(format, list(FORMATS))}")
    require_group(group)
    source = open_source(data, Generator.load(official=official) if official else None)
    first = parse_count(start)
    info, count = source.info, _count(source, group, first, examples)
    if class_numbers:
        info = info.model_copy(update={"classes": tuple(map(str, range(len(info.classes))))})
    encoding, done = FORMATS[format](info, count), 0
    step = CHUNK if info.sparsity else rows_per_piece(info.n_features)
    with (
        _new_file(out) if isinstance(out, str | os.PathLike) else contextlib.nullcontext(out)
    ) as file:
        file.write(encoding.header)
        for block in read_range(source, group, first, first + count):
            for k in range(0, len(block), step):
                piece = block[k : k + step]
                file.write(encoding.encode(piece.in_order(), piece.label))
            done += len(block)
            progress(Event("Exporting", done, count))
    return count
