from itertools import pairwise

import numpy as np
import pytest

import dospa
from dospa.data.infimnist.generator import Infimnist
from dospa.data.source import BLOCK
from dospa.data.store.reader import Store
from dospa.data.stream import Stream
from dospa.features.packed_block import PackedBlock
from dospa.features.raw import Raw
from dospa.features.stages import packers_of
from dospa.learners.one_vs_one import Pairs
from tests import reference

LENGTH = 70_001


def rows_and_labels(source, cuts, pairs, order):
    stream, parts = Stream(source, LENGTH), []
    block, fetched = PackedBlock(stream, Raw()), stream.fetch(BLOCK, LENGTH, np.arange(10))
    block.fill([(BLOCK, fetched)], packers_of(Raw(), source.info, {}))
    for start, stop in pairwise(cuts):
        batches = block.batches(start, stop, Pairs(pairs), order)
        parts += [(dospa.to_dense(b.rows), b.labels, b.positions) for b in batches]
    return map(np.concatenate, zip(*parts, strict=True))


@pytest.mark.parametrize("stored", [False, True])
def test_batches_hold_the_stream_in_its_order(store, stored):
    source = Store.open(store) if stored else Infimnist()
    z, label, position = rows_and_labels(source, [BLOCK + 5, 66_000, LENGTH], ((4, 9),), None)
    ((*_, expected),) = Stream(Infimnist(), LENGTH).read(BLOCK + 5, LENGTH, np.array([4, 9]))
    np.testing.assert_allclose(z, reference.rows(expected.in_order()), rtol=1e-6)
    assert (label.tolist(), position.tolist()) == (
        expected.label.tolist(),
        expected.position.tolist(),
    )


def test_a_shuffle_is_a_permutation_however_it_is_read():
    z, label, position = rows_and_labels(
        Infimnist(), [BLOCK, LENGTH], Pairs.of(10).array, (3, BLOCK)
    )
    plain, *_ = rows_and_labels(Infimnist(), [BLOCK, LENGTH], Pairs.of(10).array, None)
    assert sorted(map(bytes, z)) == sorted(map(bytes, plain)) and (z != plain).any()
    assert position.tolist() == list(range(BLOCK, LENGTH))
    chosen, *_ = rows_and_labels(Infimnist(), [BLOCK, 66_000, LENGTH], ((4, 9),), (3, BLOCK))
    np.testing.assert_array_equal(chosen, z[np.isin(label, (4, 9))])
