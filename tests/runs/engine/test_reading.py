"""The workers of one machine make each block once, and get the same results as alone."""

import contextlib
import gc
import hashlib
import re
from collections import Counter

import pytest

import dospa
from dospa.cluster.ring import CAN_SHARE
from dospa.data.source import BLOCK
from dospa.data.store import shards
from dospa.data.store.reader import BlockReader, Store
from dospa.runs.engine import reading
from tests.cluster import saboteurs
from tests.cluster.harness import wait_until
from tests.support import digests

pytestmark = pytest.mark.skipif(not CAN_SHARE, reason="needs Linux")
BLOCKS = 12  # more than a ring holds
decoded = []  # in a worker


def count_decodings(start):
    """Runs on a worker. Returns a digest for each chunk of examples since the last call."""
    real = getattr(shards.lz4_stream, "real", shards.lz4_stream)

    def counting(content, length, size):  # every chunk passes here on its way to either decoder
        decoded.append(hashlib.sha256(content[:length]).digest())
        return real(content, length, size)

    counting.real = real
    shards.lz4_stream = counting if start else real
    reading.PATIENCE_SECONDS = 120 if start else 5  # a busy machine must not look like a frozen one
    found, decoded[:] = list(decoded), []
    return found


@pytest.fixture(scope="module")
def long_store(tmp_path_factory, client):
    return dospa.generate(tmp_path_factory.mktemp("long") / "store", BLOCKS * BLOCK, cluster=client)


@pytest.fixture
def decodings(run, client, long_store):
    """A run's digests, and each worker's decodings of training chunks."""
    test_set = BlockReader(Store.open(long_store), "test", 0)
    others = {hashlib.sha256(chunk).digest() for chunk, _ in test_set.compressed("x")}

    def decodings(**keys):
        client.run(count_decodings, True)
        try:
            results = run(data=long_store, **keys)
        finally:
            found = client.run(count_decodings, False).values()
        return digests(results), [[chunk for chunk in own if chunk not in others] for own in found]

    return decodings


@pytest.mark.slow
def test_each_chunk_is_decoded_once_on_a_machine(decodings):
    learners = "linear,linear/order=1"
    shared, by_worker = decodings(learners=learners)
    counts = Counter(chunk for own in by_worker for chunk in own)
    assert len(counts) == BLOCKS * 64 and set(counts.values()) == {1}
    alone, by_worker = decodings(learners=learners, shared_memory=0)
    assert shared == alone and sum(map(len, by_worker)) > 1.5 * BLOCKS * 64


def test_a_second_worker_makes_blocks_for_a_single_pair(decodings):
    keys = {"learners": "dos-2", "pairs": "4-9"}
    helped, by_worker = decodings(**keys)
    assert all(by_worker) and not set(by_worker[0]) & set(by_worker[1])
    assert helped == decodings(shared_memory=0, **keys)[0]


@pytest.mark.slow
def test_the_least_ring_and_no_patience_change_no_result(run, client, long_store):
    keys = {"data": long_store, "learners": "linear,dos-16", "pairs": "4-9"}
    assert dospa.dry_run(shared_memory="250M", **keys)["shared_memory_bytes"] <= 250e6
    expected = digests(run(shared_memory=0, **keys))
    assert digests(run(shared_memory="250M", **keys)) == expected
    client.run(lambda: setattr(reading, "PATIENCE_SECONDS", 0.001))
    try:
        assert digests(run(**keys)) == expected
    finally:
        client.run(count_decodings, False)


@pytest.mark.parametrize("learner", ["linear", saboteurs.name(saboteurs.Overflowing)])
@pytest.mark.slow
def test_a_run_gives_its_ring_back(run, client, long_store, learner):
    def rings():
        with open("/proc/self/maps") as maps:
            return set(re.findall(r"memfd:dospa-\w+", maps.read()))

    def mapped():
        return set.union(*client.run(rings).values())

    others, held = mapped(), set()
    client.run(saboteurs.mend, False)
    client.run(gc.disable)  # an idle worker does not collect either
    try:
        with contextlib.nullcontext() if learner == "linear" else pytest.raises(dospa.DospaError):
            run(data=long_store, learners=learner, progress=lambda _: held.update(mapped()))
        assert held - others
        wait_until(lambda: mapped() <= others, "the ring to be unmapped", 60)
    finally:
        client.run(gc.enable)
