"""Writing examples in each format, without dospa, and reading a store back."""

import struct

import numpy as np
import xarray as xr
import zarr
from scipy import sparse


def idx(array):
    code = {"u1": 0x08, "i2": 0x0B, "f4": 0x0D}[array.dtype.str[1:]]
    header = struct.pack(f">2xBB{array.ndim}I", code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def libsvm(x, labels):
    lines = (
        " ".join([str(label), *(f"{k + 1}:{row[k]}" for k in np.flatnonzero(row))])
        for row, label in zip(x, labels, strict=True)
    )
    return "".join(f"{line}\n" for line in lines).encode()


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def stored(store, group="train"):
    """The features and the class names in stream order, as xarray alone reads them."""
    data = xr.open_zarr(store, group=group, chunks=None).load().sortby("position")
    return data.x.values, [str(name) for name in data.class_name.values[data.label.values]]


def blobs(classes, each=30, width=12):
    """Floats of both signs in well separated classes, mixed."""
    random = np.random.default_rng(0)
    label = random.permutation(np.arange(len(classes)).repeat(each))
    x = random.normal(size=(len(classes), width))[label]
    x += random.normal(scale=0.05, size=x.shape)
    return x.astype(np.float32), np.array(classes)[label]


def documents(count, classes=2, width=2**20, words=300, seed=0):
    """Sparse rows of very different lengths, some empty, whose classes a linear model tells."""
    planted, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    columns = np.sort(planted.choice(width, words, replace=False))
    lengths = random.geometric(0.1, count) - 1
    rows, word = np.arange(count).repeat(lengths), random.integers(words, size=lengths.sum())
    values = random.uniform(0.1, 2, len(word)).astype(np.float32)
    small = sparse.csr_array((values, (rows, word)), shape=(count, words))
    x = sparse.csr_array((small.data, columns[small.indices], small.indptr), shape=(count, width))
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    return x, (small @ planted.normal(size=(words, classes))).argmax(axis=1)


def stored_sparse(store, group="train"):
    """As `stored`, by the recipe in docs/formats.md."""
    data = zarr.open_group(store, mode="r")[group]
    arrays = data["data"][:], data["indices"][:], np.append(0, data["row_end"][:])
    x, order = sparse.csr_array(arrays, shape=data.attrs["shape"]), np.argsort(data["position"][:])
    x.eliminate_zeros()
    return x[order], data["class_name"][:][data["label"][:]][order].tolist()
