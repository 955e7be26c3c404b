"""The copy of MNIST that ships with dospa, since compute nodes often have no internet."""

import functools
import gzip
from importlib import resources

import numpy as np

_PREFIXES = {"train": "train", "test": "t10k"}


def _read(name: str, header_bytes: int) -> np.ndarray:
    content = gzip.decompress((resources.files(__package__) / "mnist_files" / name).read_bytes())
    return np.frombuffer(content, np.uint8, offset=header_bytes)


@functools.cache
def images(group: str) -> np.ndarray:
    """The read-only bytes (example, 784) of the group "train" or "test"."""
    return _read(f"{_PREFIXES[group]}-images-idx3-ubyte.gz", 16).reshape(-1, 784)


@functools.cache
def labels(group: str) -> np.ndarray:
    return _read(f"{_PREFIXES[group]}-labels-idx1-ubyte.gz", 8)
