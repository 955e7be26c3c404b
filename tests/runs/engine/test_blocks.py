"""The workers of one machine make each block once, and get the same results as alone."""

import contextlib
import gc
import hashlib
import threading
from collections import Counter

import pytest

import dospa
from dospa.data.source import BLOCK
from dospa.data.store import shards
from dospa.data.store.reader import BlockReader, Store
from dospa.features.packed_block import PackedBlock
from dospa.runs.plan import Plan
from tests.cluster import saboteurs
from tests.cluster.harness import wait_until
from tests.support import digests

BLOCKS = 12  # more than a task holds
decoded = []  # in a worker


def count_decodings(start):
    """Runs on a worker. Gives the thread and digest of each chunk decoded since the last call."""
    real = getattr(shards.lz4_stream, "real", shards.lz4_stream)

    def counting(content, length, size):  # every chunk passes here on its way to either decoder
        decoded.append((threading.get_ident(), hashlib.sha256(content[:length]).digest()))
        return real(content, length, size)

    counting.real = real
    shards.lz4_stream = counting if start else real
    found, decoded[:] = list(decoded), []
    return found


@pytest.fixture(scope="module")
def long_store(tmp_path_factory, client):
    return dospa.generate(tmp_path_factory.mktemp("long") / "store", BLOCKS * BLOCK, cluster=client)


@pytest.fixture
def decodings(run, client, long_store, monkeypatch):
    """A run's digests, and the decodings of chunks for training."""
    monkeypatch.setattr(Plan, "calibration_rows", range(0))
    test_set = BlockReader(Store.open(long_store), "test", 0)
    others = {hashlib.sha256(chunk).digest() for chunk, _ in test_set.compressed("x")}

    def decodings(**keys):
        client.run(count_decodings, True)
        try:
            results = run(data=long_store, **keys)
        finally:
            found = client.run(count_decodings, False).values()
        return digests(results), [
            both for worker in found for both in worker if both[1] not in others
        ]

    return decodings


@pytest.mark.slow
def test_each_chunk_is_decoded_once_on_a_machine(decodings):
    learners = "linear,linear/order=1"
    shared, found = decodings(learners=learners)
    counts = Counter(chunk for _, chunk in found)
    assert len(counts) == BLOCKS * 64 and set(counts.values()) == {1}
    alone, found = decodings(learners=learners, shared_memory=0)
    assert shared == alone and len(found) > 1.5 * BLOCKS * 64


def test_a_second_thread_makes_blocks_for_a_single_pair(decodings):
    keys = {"learners": "dos-2", "pairs": "4-9"}
    helped, found = decodings(**keys)
    assert len({thread for thread, _ in found}) > 1
    assert len({chunk for _, chunk in found}) == len(found)
    assert helped == decodings(shared_memory=0, **keys)[0]


@pytest.mark.slow
@pytest.mark.parametrize("room", ["1", "250M"])
def test_little_room_for_blocks_changes_no_result(run, long_store, room):
    keys = {"data": long_store, "learners": "linear,dos-16", "pairs": "4-9,3-5"}
    assert dospa.dry_run(shared_memory=room, **keys)["shared_memory_bytes"] <= 250e6
    assert digests(run(shared_memory=room, **keys)) == digests(run(shared_memory=0, **keys))


@pytest.mark.parametrize("learner", ["linear", saboteurs.name(saboteurs.Overflowing)])
@pytest.mark.slow
def test_a_run_gives_its_blocks_back(run, client, long_store, learner):
    def count_blocks():
        return sum(type(found) is PackedBlock for found in gc.get_objects())

    def held():
        return sum(client.run(count_blocks).values())

    counts = []
    client.run(saboteurs.mend, False)
    client.run(gc.collect)
    client.run(gc.disable)  # an idle worker does not collect either
    try:
        with contextlib.nullcontext() if learner == "linear" else pytest.raises(dospa.DospaError):
            run(data=long_store, learners=learner, progress=lambda _: counts.append(held()))
        assert max(counts)
        wait_until(lambda: not held(), "the blocks to be freed", 60)
    finally:
        client.run(gc.enable)
