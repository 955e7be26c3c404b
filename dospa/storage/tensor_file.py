"""Named arrays with a JSON header, as one versioned and checksummed safetensors file."""

import json
from collections.abc import Mapping
from typing import Any

import google_crc32c
import numpy as np
import safetensors.numpy

from dospa.errors import DospaError
from dospa.storage import formats

Sections = Mapping[str, Mapping[str, np.ndarray]]
_NUMBERS = "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"
_TYPES = {np.dtype(code): f"{code[0].upper()}{8 * int(code[1])}" for code in _NUMBERS}
_TYPES[np.dtype(bool)] = "BOOL"
_OLD_ESTIMATOR = "dospa estimator"  # the format of versions 1 and 2, which migrates to a model


def encode(kind: str, header: dict[str, Any], sections: Sections) -> bytes:
    arrays = {
        f"{section}.{name}": np.require(array, requirements="C")
        for section, members in sections.items()
        for name, array in members.items()
    }
    if odd := next((name for name, array in arrays.items() if array.dtype not in _TYPES), None):
        raise DospaError(f"{odd} has the type {arrays[odd].dtype}, which a file cannot hold")
    text = json.dumps(header)
    metadata = formats.stamp(kind) | {"header": text, "crc32c": _checksum(text, arrays)}
    # The library's writer copies every array three times, which for wide models takes seconds.
    index: dict[str, Any] = {"__metadata__": {key: str(value) for key, value in metadata.items()}}
    names, end = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name)), 0
    for name in names:
        array = arrays[name]
        offsets, end = (end, end + array.nbytes), end + array.nbytes
        index[name] = {"dtype": _TYPES[array.dtype], "shape": array.shape, "data_offsets": offsets}
    start = json.dumps(index).encode()
    start += b" " * (-len(start) % 8)
    return b"".join([len(start).to_bytes(8, "little"), start, *(_bytes(arrays[n]) for n in names)])


def _bytes(array: np.ndarray) -> Any:
    return array.reshape(-1).view(np.uint8)


def decode(
    kind: str, content: bytes, path: str
) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
    """The header and the sections, in the current version. `path` is only for messages."""
    damaged = DospaError(f"{path} is damaged, or is not a dospa {kind}")
    try:
        arrays = safetensors.numpy.load(content)
    except safetensors.SafetensorError:
        raise damaged from None
    metadata = _metadata(content)
    if kind == "model" and metadata.get("format") == _OLD_ESTIMATOR:
        kind = "estimator"
    elif metadata.get("format") != f"dospa {kind}":
        raise damaged
    version = metadata.get("format_version")
    formats.migrations(kind, version, path)  # a newer version may have another checksum
    if metadata.get("crc32c") != _checksum(metadata.get("header", ""), arrays):
        raise damaged
    sections: dict[str, dict[str, np.ndarray]] = {}
    for key in sorted(arrays):
        section, name = key.split(".", 1)
        sections.setdefault(section, {})[name] = arrays[key]
    return formats.upgrade(kind, version, path, (json.loads(metadata["header"]), sections))


def is_from_estimator(content: bytes) -> bool:
    """Whether a file claims that an estimator saved it."""
    try:
        metadata = _metadata(content)
        is_old = metadata["format"] == _OLD_ESTIMATOR
        return is_old or bool(json.loads(metadata["header"])["estimator"])
    except (ValueError, KeyError, AttributeError, TypeError):
        return False


def _metadata(content: bytes) -> dict[str, str]:
    # The library reads metadata from local files only.
    size = int.from_bytes(content[:8], "little")
    return json.loads(content[8 : 8 + size]).get("__metadata__") or {}


def _checksum(text: str, arrays: dict[str, np.ndarray]) -> str:
    crc = google_crc32c.value(text.encode())
    for name in sorted(arrays):
        crc = google_crc32c.extend(crc, _bytes(arrays[name]))
    return str(crc)
