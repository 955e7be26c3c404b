"""What an import reads: files, ranges of files and arrays, each with its labels."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dospa.data.ingest.readers import libsvm, npz
from dospa.data.ingest.readers.base import Piece, Request
from dospa.data.ingest.readers.formats import format_of, name_of, read_column, read_examples
from dospa.data.ingest.readers.input_file import InputFile
from dospa.data.ingest.readers.listing import find_files, is_path, is_paths
from dospa.data.ingest.readers.separate_labels import with_weights
from dospa.data.source import Group
from dospa.errors import DospaError
from dospa.progress import warn


@dataclass(frozen=True)
class Input:
    group: Group
    data: Any
    labels: Any = None  # if they are in another file or array
    weights: Any = None  # likewise

    @property
    def name(self) -> str:
        return name_of(self.data, self.group)

    @property
    def is_files(self) -> bool:
        """Whether it consists of files, which workers can read, and not of arrays in memory."""
        apart = (isinstance(given, InputFile | None) for given in (self.labels, self.weights))
        return isinstance(self.data, InputFile) and all(apart)

    def pieces(self, request: Request) -> Iterator[Piece]:
        pieces = read_examples(self.data, self.labels, replace(request, group=self.group))
        if self.weights is None:
            return pieces
        name = name_of(self.weights, "train weights")
        return with_weights(pieces, read_column(self.weights, name, request), self.name, name)


def are_label_files(data: Any, labels: Any) -> bool:
    """A list of texts is the labels themselves, unless the examples are a list of files too."""
    return is_path(labels) or (
        is_paths(labels) and is_paths(data) and not is_path(data) and len(labels) == len(data)
    )


def _inputs_of(group: Group, given: dict[str, Any], out: str) -> list[Input]:
    data = given[group]
    columns = [find_files(data, out) if is_paths(data) else [data]]
    for what in "labels", "weights":
        values, count = given.get(f"{group}_{what}"), len(columns[0])
        found = [values] * (count if values is None else 1)
        columns.append(find_files(values, out) if are_label_files(data, values) else found)
        if len(columns[-1]) != count:
            raise DospaError(
                f"--{group} and --{group}-{what} must match one to one,"
                f" but make {count:,} and {len(columns[-1]):,} files"
            )
    return [Input(group, *row) for row in zip(*columns, strict=True)]


def find_inputs(given: dict[str, Any], out: str, request: Request) -> list[Input]:
    """The training inputs and then the test ones, in the order that their rows will have."""
    train = _inputs_of("train", given, out)
    if given["test"] is not None:
        test = _inputs_of("test", given, out)
    else:
        alone = (i for i in train if i.is_files and i.labels is None)
        test = [replace(i, group="test") for i in alone if npz.has_test_set(i.data, request)]
    shared = set.intersection(
        *({i.data.url for i in group if i.is_files} for group in (train, test))
    )
    if shared and given["test"] is not None and len(train) > 1:
        warn(f"{min(shared)} is among both the training and the test files", request.progress)
    return [span for source in train + test for span in _ranges(source, request)]


def _ranges(whole: Input, request: Request) -> list[Input]:
    file = whole.data
    is_large = (
        whole.is_files
        and whole.labels is whole.weights is None
        and file.stored_bytes > libsvm.RANGE_BYTES
    )
    if is_large and format_of(file, request) is libsvm:
        return [replace(whole, data=span) for span in libsvm.ranges(file, request)]
    return [whole]


def describe_inputs(given: dict[str, Any]) -> str:
    """The inputs' names without their folders, which a published store should not reveal."""
    names = []
    for key, value in given.items():
        data = given[key.partition("_")[0]]
        is_files = are_label_files(data, value) if "_" in key else is_paths(value)
        if is_files:
            paths = [value] if is_path(value) else value
            names += [os.path.basename(os.fspath(path).rstrip("/")) for path in paths]
        elif value is not None:
            names.append("the input array")
    names = list(dict.fromkeys(names))
    return ", ".join(names[:4]) + f" and {len(names) - 4:,} more" * (len(names) > 4)
