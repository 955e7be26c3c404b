"""The bytes of a Zarr v3 chunk and shard, for the codecs that stores use.

Zarr's own reader turns a missing chunk into zeros and decodes on threads of its own. A task needs
the opposite on both counts, and the format is small: a chunk is its compressed bytes and their
CRC-32C; a shard is its chunks and then an index of their offsets and sizes, with a CRC-32C too.
"""

import struct
from typing import Any, Literal

import google_crc32c
import numpy as np
from numcodecs import Blosc, Zstd

from dospa.data.source import BLOCK, CHUNK
from dospa.kernels.zero_runs import SPARE_BYTES, encode_zero_runs, max_encoded_size

Compression = Literal["zstd", "lz4"]
Buffer = bytes | np.ndarray  # an array, so that slices need no copy
DEFAULT_COMPRESSION: Compression = "lz4"
_CODECS = {"zstd": Zstd(level=1), "lz4": Blosc("lz4", clevel=9, shuffle=Blosc.NOSHUFFLE)}
# The high bytes of labels and positions repeat, so they are shuffled. Each frame records that.
_COLUMN_CODEC = Blosc("lz4", clevel=9, shuffle=Blosc.SHUFFLE)
_BLOSC = struct.Struct("<4B5I")  # a frame's header, where its block starts, and that block's size
_PLAIN = struct.Struct("<4B3I")
_MAX_SHRUNK_SHARE = 0.6
_MAX_SPARSE_SHARE = 0.7  # denser bytes are left to the library, which finds other repeats too
_ABSENT = 2**64 - 1
_CRC_BYTES = 4
CHUNKS_PER_BLOCK = BLOCK // CHUNK  # a shard holds one block
INDEX_BYTES = 16 * CHUNKS_PER_BLOCK + _CRC_BYTES
crc = google_crc32c.value


def seal(content: bytes) -> bytes:
    """The content followed by its CRC."""
    return content + crc(content).to_bytes(_CRC_BYTES, "little")


def seal_of(sealed: Buffer) -> int:
    return int.from_bytes(bytes(sealed[-_CRC_BYTES:]), "little")


def unseal(sealed: Buffer, expected: int | None = None) -> Buffer | None:
    """The content, or None unless it has the CRC that follows it and the one that is expected."""
    content, claimed = sealed[:-_CRC_BYTES], seal_of(sealed)
    is_intact = len(content) and crc(content) == claimed and expected in (None, claimed)
    return content if is_intact else None


def encode_chunk(rows: np.ndarray, chunk_rows: int, compression: Compression) -> bytes:
    if missing := chunk_rows - len(rows):  # Zarr stores every chunk at its full size
        rows = np.concatenate([rows, np.zeros((missing, *rows.shape[1:]), rows.dtype)])
    has_even_byte_rows = rows.ndim == 2 and rows.dtype == np.uint8 and rows.shape[1] % 2 == 0
    if compression == "lz4" and has_even_byte_rows:
        x, stream = rows.ravel(), np.empty(max_encoded_size(rows.size), np.uint8)
        size = encode_zero_runs(x, x.view(np.uint16), stream)
        if size <= _MAX_SPARSE_SHARE * rows.size:
            return seal(_blosc_header(rows.size, size) + stream[:size].tobytes())
    is_shuffled = compression == "lz4" and rows.ndim == 1
    return seal((_COLUMN_CODEC if is_shuffled else _CODECS[compression]).encode(rows))


def encode_entries(entries: np.ndarray, size: int, compression: Compression) -> bytes:
    """As `encode_chunk`, but entries that hardly shrink stay plain, and are read without a copy."""
    chunk = encode_chunk(entries, size, compression)
    hardly_shrinks = len(chunk) > _MAX_SHRUNK_SHARE * entries.nbytes
    if compression == "lz4" and len(entries) == size and hardly_shrinks:
        return seal(_plain_header(entries.nbytes) + entries.tobytes())
    return chunk


def decode_entries(
    content: np.ndarray, size: int, dtype: str, compression: Compression
) -> np.ndarray:
    header = _plain_header(size * np.dtype(dtype).itemsize)
    if content[: len(header)].tobytes() == header:
        return content[len(header) :].view(dtype)
    return decode_chunk(content, np.empty(size, dtype), compression)


def _plain_header(size: int) -> bytes:
    """The header of a Blosc frame that holds its bytes as they are."""
    return _PLAIN.pack(2, 1, 0x32, 1, size, size, _PLAIN.size + size)


def _blosc_header(size: int, stream_size: int) -> bytes:
    """The header of a Blosc frame that is one LZ4 stream of unshuffled bytes, in one block."""
    versions, flags, frame_size = (2, 1), 0x30, _BLOSC.size + stream_size
    return _BLOSC.pack(*versions, flags, 1, size, size, frame_size, _BLOSC.size - 4, stream_size)


def lz4_stream(content: np.ndarray, length: int, size: int) -> np.ndarray | None:
    """The LZ4 stream and its spare bytes, if `content` starts with a one-stream Blosc frame."""
    header = _blosc_header(size, max(0, length - _BLOSC.size))
    if content[: _BLOSC.size].tobytes() != header or len(content) < length + SPARE_BYTES:
        return None
    return content[_BLOSC.size : length + SPARE_BYTES]


def decode_chunk(content: Buffer, out: np.ndarray, compression: Compression) -> np.ndarray:
    _CODECS[compression].decode(content, out)
    return out


def encode_index(chunks: list[bytes]) -> bytes:
    index = np.full((CHUNKS_PER_BLOCK, 2), _ABSENT, "<u8")
    sizes = np.array([len(chunk) for chunk in chunks])
    index[: len(chunks)] = np.column_stack([np.cumsum(sizes) - sizes, sizes])
    return seal(index.tobytes())


def decode_index(content: Buffer) -> list[list[int]]:
    """The offset and the size of each chunk, up to the last that is there."""
    index = np.frombuffer(content, "<u8").reshape(-1, 2)
    return index[index[:, 0] != _ABSENT].tolist()


def zarr_codecs(compression: Compression, is_column: bool = False) -> list[Any]:
    """The codecs with which Zarr reads these chunks."""
    from zarr import codecs  # workers never need Zarr

    if compression == "lz4":
        shuffle: Any = "shuffle" if is_column else "noshuffle"
        return [codecs.BloscCodec(cname="lz4", clevel=9, shuffle=shuffle), codecs.Crc32cCodec()]
    return [codecs.ZstdCodec(level=1), codecs.Crc32cCodec()]
