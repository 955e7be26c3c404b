"""Arrow's columns with several numbers in a cell: lists, tensors, images and Spark's vectors."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from dospa.data.ingest.readers.base import require_n_features
from dospa.data.matrices import Matrix, csr, is_sparse
from dospa.errors import DospaError

_SPARK_FIELDS = ["type", "size", "indices", "values"]


def is_vector(values: Any) -> bool:
    fields = [field.name for field in values.type] if pa.types.is_struct(values.type) else []
    is_list = hasattr(values, "value_lengths") and not pa.types.is_map(values.type)
    is_tensor = isinstance(values.type, pa.FixedShapeTensorType)
    return is_list or is_tensor or "bytes" in fields or {*fields} == {*_SPARK_FIELDS}


def to_array(values: Any, what: str, place: Callable[[int], object]) -> Matrix:
    """A sparse matrix, or an array with an axis for the rows and then those of a cell."""
    if pa.types.is_struct(values.type):
        is_image = values.type.get_field_index("bytes") >= 0
        return _images(values.field("bytes"), place) if is_image else _spark_vectors(values, what)
    if isinstance(values.type, pa.FixedShapeTensorType) and not values.null_count:
        return values.to_numpy_ndarray()
    shape = [len(values)]
    while hasattr(values, "value_lengths"):
        lengths = values.value_lengths().unique().to_pylist()
        if len(lengths) != 1 or not lengths[0]:
            raise DospaError(f"{what} has lists that differ in length; see --ignore-columns")
        values, shape = values.flatten(), [*shape, lengths[0]]
    require_n_features(math.prod(shape[1:]), what)
    try:
        numbers = (
            values if values.type in ("uint8", "float32") else values.cast("float64", safe=False)
        )
    except pa.ArrowException:
        raise DospaError(f"{what} holds {values.type}, not numbers; see --ignore-columns") from None
    return numbers.to_numpy(zero_copy_only=False).reshape(shape)


def from_matrix(x: Matrix) -> Any:
    """The inverse of `to_array`, in float32 unless the values are bytes."""
    values = x.data if is_sparse(x) else x.ravel()
    with np.errstate(over="ignore", invalid="ignore"):  # a profile has noted such values
        whole = values.astype(np.uint8, copy=False)
        values = whole if np.array_equal(whole, values) else values.astype(np.float32, copy=False)
    if not is_sparse(x):
        return pa.FixedSizeListArray.from_arrays(values, x.shape[1])
    lists = (pa.ListArray.from_arrays(x.indptr, array) for array in (x.indices, values))
    kinds, sizes = np.zeros(x.shape[0], np.int8), np.full(x.shape[0], x.shape[1], np.int32)
    return pa.StructArray.from_arrays([kinds, sizes, *lists], _SPARK_FIELDS)


def _images(files: Any, place: Callable[[int], object]) -> np.ndarray:
    """Hugging Face keeps each image as the bytes of a file."""
    from PIL import Image

    images: list[np.ndarray] = []
    for row, content in enumerate(files.to_pylist()):
        try:
            image = Image.open(io.BytesIO(content or b""), formats=("PNG", "JPEG", "BMP", "WEBP"))
            require_n_features(image.width * image.height, place(row))
            images.append(np.asarray(image.convert({"P": "RGB", "1": "L"}.get(image.mode))))
        except (OSError, SyntaxError, Image.DecompressionBombError):
            raise DospaError(f"{place(row)} has no PNG, JPEG, BMP or WebP image") from None
        if images[-1].shape != images[0].shape:
            raise DospaError(
                f"{place(row)} is an image of {images[-1].shape}, not {images[0].shape}"
            )
    return np.stack(images)


def _spark_vectors(vectors: Any, what: str) -> Matrix:
    """Spark ML stores each row densely or sparsely, whichever is smaller."""
    kinds, sizes, indices, values = map(vectors.field, _SPARK_FIELDS)
    is_dense = kinds.to_numpy(zero_copy_only=False) == 1
    counts = values.value_lengths().fill_null(0).to_numpy()
    widths = np.unique(np.where(is_dense, counts, sizes.fill_null(0).to_numpy()))
    if vectors.null_count or len(widths) != 1:
        raise DospaError(f"{what} has vectors that are missing or differ in length")
    require_n_features(int(widths[0]), what, sparse=True)
    starts = np.append(0, counts.cumsum()).astype(np.int32)
    try:
        features = given = indices.filter(~is_dense).flatten().to_numpy()
        if is_dense.any():
            features = np.arange(starts[-1]) - starts[:-1].repeat(counts)
            features[~is_dense.repeat(counts)] = given
        x = csr((values.flatten().to_numpy(), features, starts), shape=(len(counts), widths[0]))
        x.check_format()  # the kernels check no bounds
    except ValueError as error:
        raise DospaError(f"{what} has a damaged vector: {error}") from None
    return x if x.has_canonical_format else csr(x.tocoo())
