"""The bytes of a Zarr v3 chunk and shard, for the codecs that stores use.

Zarr's own reader turns a missing chunk into zeros and decodes on threads of its own. A task needs
the opposite on both counts, and the format is small: a chunk is its compressed bytes and their
CRC-32C; a shard is its chunks and then an index of (offset, size) pairs, with a CRC-32C too.
"""

from typing import Any, Literal

import google_crc32c
import numpy as np
from numcodecs import Blosc, Zstd

Compression = Literal["zstd", "lz4"]
DEFAULT_COMPRESSION: Compression = "lz4"
_CODECS = {"zstd": Zstd(level=1), "lz4": Blosc("lz4", clevel=9, shuffle=Blosc.NOSHUFFLE)}
_ABSENT = 2**64 - 1
_CRC_BYTES = 4


def crc(content: bytes) -> int:
    return google_crc32c.value(content)


def seal(content: bytes) -> bytes:
    return content + crc(content).to_bytes(_CRC_BYTES, "little")


def seal_of(sealed: bytes | memoryview) -> int:
    return int.from_bytes(sealed[-_CRC_BYTES:], "little")


def unseal(sealed: bytes | memoryview, expected: int | None = None) -> bytes | None:
    """The content, or None unless it has the CRC that follows it and the one that is expected."""
    content, claimed = bytes(sealed[:-_CRC_BYTES]), seal_of(sealed)
    return content if content and crc(content) == claimed and expected in (None, claimed) else None


def encode_chunk(rows: np.ndarray, chunk_rows: int, compression: Compression) -> bytes:
    if len(rows) < chunk_rows:  # Zarr stores every chunk at its full size
        rows = np.concatenate(
            [rows, np.zeros((chunk_rows - len(rows), *rows.shape[1:]), rows.dtype)]
        )
    return seal(_CODECS[compression].encode(rows))


def decode_chunk(content: bytes, out: np.ndarray, compression: Compression) -> np.ndarray:
    _CODECS[compression].decode(content, out)
    return out


def encode_index(chunks: list[bytes], chunks_per_shard: int) -> bytes:
    index = np.full((chunks_per_shard, 2), _ABSENT, "<u8")
    sizes = np.array([len(chunk) for chunk in chunks])
    index[: len(chunks)] = np.column_stack([np.cumsum(sizes) - sizes, sizes])
    return seal(index.tobytes())


def decode_index(content: bytes) -> list[list[int]]:
    """The offset and the size of each chunk."""
    return np.frombuffer(content, "<u8").reshape(-1, 2).tolist()


def index_size(chunks_per_shard: int) -> int:
    return 16 * chunks_per_shard + _CRC_BYTES


def zarr_codecs(compression: Compression) -> list[Any]:
    """What tells Zarr how to read these chunks."""
    from zarr import codecs  # workers never need Zarr

    if compression == "lz4":
        return [codecs.BloscCodec(cname="lz4", clevel=9, shuffle="noshuffle"), codecs.Crc32cCodec()]
    return [codecs.ZstdCodec(level=1), codecs.Crc32cCodec()]
