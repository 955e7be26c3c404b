"""NumPy's `.npz`: an archive of arrays, of which one holds features and one may hold labels."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace

from dospa.data.ingest.readers import arrays, npy
from dospa.data.ingest.readers.base import Piece, Request
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.readers.separate_labels import with_labels
from dospa.data.source import Group
from dospa.errors import DospaError
from dospa.settings import suggest

_FEATURES = ("x", "data", "images", "features", "arr_0")
_LABELS = ("y", "target", "targets", "label", "labels", "arr_1")
_SCIPY_ARRAYS = [
    {"format", "shape", "data", *more} for more in (("indices", "indptr"), ("row", "col"))
]


def recognises(file: InputFile, request: Request) -> bool:
    return file.head.startswith(b"PK\x03\x04")


def _names(archive: zipfile.ZipFile) -> list[str]:
    return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _called(names: list[str], usual: tuple[str, ...], group: Group) -> list[str]:
    """The `usual` names that also name this group, such as `x_train`, or else the bare ones."""
    for forms in ((f"{{}}_{group}", f"{group}_{{}}"), ("{}",)):
        wanted = {form.format(word) for form in forms for word in usual}
        if found := [name for name in names if name.lower() in wanted]:
            return found
    return []


def has_test_set(file: InputFile, request: Request) -> bool:
    if request.options.arrays or request.labels != "inside" or not recognises(file, request):
        return False
    with file.open(seekable=True) as stream, zipfile.ZipFile(stream) as archive:
        names = _names(archive)
    return _called(names, _FEATURES, "test") not in ([], _called(names, _FEATURES, "train"))


def _choose(file: InputFile, names: list[str], request: Request) -> list[str]:
    if not names:
        raise DospaError(f"{file.name} is a zip archive without NumPy arrays; unpack it")
    if len(names) == 1:
        return names
    usual: list[tuple[str, ...]] = [_LABELS if request.labels == "only" else _FEATURES]
    usual += [_LABELS] * (request.labels == "inside")
    if given := request.options.arrays:
        for name in given:
            if name not in names:
                raise DospaError(f"{file.name} has no array {name!r}{suggest(name, names)}")
        return list(given[-1:] if request.labels == "only" else given[: len(usual)])
    found = [_called(names, words, request.group) for words in usual]
    if any(len(matches) != 1 for matches in found):
        raise DospaError(
            f"{file.name} holds the arrays {', '.join(names[:20])};"
            " say which to read with --arrays FEATURES,LABELS"
        )
    return [name for (name,) in found]


def read(file: InputFile, request: Request) -> Iterator[Piece]:
    with file.open(seekable=True) as stream, zipfile.ZipFile(stream) as archive:

        def array(name: str, request: Request) -> Iterator[Piece]:
            member = archive.getinfo(f"{name}.npy")
            with archive.open(member) as content:
                where = f"{file.name}[{name}]"
                yield from npy.read_stream(where, content, member.file_size, request)

        if set(_names(archive)) - {"_is_array"} in _SCIPY_ARRAYS:
            from scipy.sparse import load_npz

            stream.seek(0)
            try:
                matrix = load_npz(stream)
            except (ValueError, TypeError, NotImplementedError) as error:
                raise DospaError(f"{file.name} is no sound sparse matrix: {error}") from None
            yield from arrays.read(file.name, matrix, request)
            return
        first, *second = _choose(file, _names(archive), request)
        pieces = array(first, request)
        if second:
            labels = array(second[0], replace(request, labels="only"))
            names = f"{file.name}[{first}]", f"{file.name}[{second[0]}]"
            pieces = with_labels(pieces, labels, *names)
        yield from pieces
