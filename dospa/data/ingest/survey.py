"""What an import finds out about its blocks: their identity, their sparsity, and odd classes."""

import difflib
import hashlib
from collections.abc import Iterator

import numpy as np

from dospa.cluster.pool import Pool
from dospa.data.ingest.content import Content
from dospa.data.ingest.sorting import ScratchBlocks
from dospa.data.schema.labels import Classes, is_number
from dospa.data.source import Sparsity, count_blocks
from dospa.data.store import shards
from dospa.errors import DospaError

MAX_BLOCK_ENTRIES = 2**28


def _digest_sparse(blocks: ScratchBlocks, number: int) -> tuple[bytes, np.ndarray]:
    x, columns = blocks.read(number)
    digest = hashlib.sha256(b"".join(column.data for column in columns))
    for array in (x.indptr.astype("<i4", copy=False), x.indices.astype("<i4", copy=False), x.data):
        digest.update(array.data)
    return digest.digest(), columns[0]


def survey(content: Content, pool: Pool) -> tuple[str, np.ndarray]:
    """The store's digest, and the size of each class in the training set.

    A dense store's digest runs through its blocks in order, so the driver must compute it. A sparse
    store's is the digest of its blocks' digests, which workers compute.
    """
    blocks, names, split = content.blocks, content.class_names, content.blocks.split
    digest = hashlib.sha256(repr((names, blocks.width, split.n_train, split.n_test)).encode())

    def add_dense(blocks: ScratchBlocks, number: int) -> tuple[bytes, np.ndarray]:
        x, columns = blocks.read(number)
        for array in (*columns, x):
            digest.update(array.data)
        return b"", columns[0]

    function, where = _digest_sparse, pool
    if not blocks.is_sparse_store:
        function, where = add_dense, Pool(1, pool.progress)
    counts, digests = np.zeros(len(names), np.int64), [b""] * len(blocks)
    found = where.map(function, blocks, range(len(blocks)), "checking block {}".format, "Checking")
    for number, (block_digest, label) in found:
        digests[number] = block_digest
        if names and number < count_blocks(split.n_train):
            counts += np.bincount(label, minlength=len(names))
    digest.update(b"".join(digests))
    return digest.hexdigest(), counts


def sparsity_of(entries: int, used: np.ndarray) -> Sparsity:
    """Of a store with so many `entries` in its fullest block."""
    if not len(used):
        raise DospaError("every training value is zero")
    if entries > MAX_BLOCK_ENTRIES:
        raise DospaError(
            f"65,536 consecutive examples have {entries:,} values that are not zero,"
            f" and the limit is {MAX_BLOCK_ENTRIES:,}"
        )
    room = -(-entries // shards.CHUNKS_PER_BLOCK) * shards.CHUNKS_PER_BLOCK
    crc = shards.crc(used.astype("<i4").tobytes())
    return Sparsity(used_features=len(used), used_crc32c=crc, block_entries=room)


def doubts(classes: Classes, counts: np.ndarray) -> Iterator[str]:
    by_name = dict(zip(classes.names, counts.tolist(), strict=True))
    trained = {name.casefold(): name for name, count in by_name.items() if count}
    if absent := [name for name, count in by_name.items() if not count]:

        def with_guess(name: str) -> str:
            if is_number(name):
                return repr(name)
            similar = difflib.get_close_matches(name.casefold(), trained, 1, 0.7)
            return repr(name) + "".join(f" (probably {trained[match]!r})" for match in similar)

        listed = ", ".join(map(with_guess, absent[:10])) + " and more" * (len(absent) > 10)
        yield (
            f"the test set has classes that training lacks, which no model can get right: {listed}."
            f" The first is at {classes.first_places[absent[0]]}"
        )
    if rare := [name for name, count in by_name.items() if count == 1]:
        others = f", and so have {len(rare) - 1} more" * (len(rare) > 1)
        yield (
            f"the class {rare[0]!r} ({classes.first_places[rare[0]]})"
            f" has fewer than two training examples{others}"
        )
