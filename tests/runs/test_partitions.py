from collections import Counter
from itertools import product

import numpy as np
import pytest

from dospa.learners.batch import all_pairs
from dospa.runs.partitions import assign, useful_threads
from tests.support import digests, first_is_quick

COSTS = {"linear": 0.6, "dos-8": 1.0, "dos-32": 3.4}
SAME_BITS = [
    {"learners": ["linear", "dos-3", "dos-8/order=1"]},
    {"learners": ["linear", "svm/basis=40/batch_size=100"]},
    {"learners": ["linear", "svm/basis=20", "dos-16"], "features": "gradient"},
]


def make_partitions(costs, pairs, threads, pairs_per_task=None):
    return [partition for partition, _ in assign(costs, pairs, [1] * threads, pairs_per_task)]


def test_pairs_per_task_cuts_each_threads_share():
    sizes = [len(part.pairs) for part in make_partitions(COSTS, all_pairs(10), 2, 10)]
    assert sizes == [10, 10, 3, 10, 10, 2]


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 16, 44, 45, 90, 500])
def test_partitions_cover_every_learner_and_pair_once(threads):
    partitions = make_partitions(COSTS, all_pairs(10), threads)
    covered = Counter(unit for part in partitions for unit in product(part.learners, part.pairs))
    assert covered == Counter(product(COSTS, all_pairs(10)))
    assert len(partitions) <= threads


def test_two_threads_get_even_partitions_that_have_classes_in_common():
    small, large = sorted(make_partitions(COSTS, all_pairs(10), 2), key=lambda s: len(s.pairs))
    assert len(large.pairs) - len(small.pairs) <= 3
    assert min(len({c for pair in part.pairs for c in pair}) for part in (small, large)) <= 8
    assert useful_threads(COSTS, 45) == 90


@pytest.mark.parametrize("keys", first_is_quick(SAME_BITS), ids=str)
def test_results_do_not_depend_on_workers_grouping_or_storage(run, store, keys):
    keys = {"examples": 68_000, "pairs": "0-1,0-4,0-9,1-4,1-9,4-9"} | keys
    expected = run(**keys)
    others = [run(**keys, cluster=None, workers=1), run(**keys, pairs_per_task=1, data=store)]
    for results in others:
        assert digests(results) == digests(expected)
        for name in ("mistakes", "updates", "pair_test_mistakes", "prediction"):
            assert results[name].equals(expected[name])
    alone = run(**keys | {"learners": keys["learners"][-1:]})
    assert digests(alone).items() <= digests(expected).items()


@pytest.mark.parametrize("threads", [2, 45, 450])
def test_many_classes_give_even_groups_with_few_classes_each(threads):
    groups = [part.pairs for part in make_partitions({"linear": 1.0}, all_pairs(256), threads)]
    assert max(map(len, groups)) - min(map(len, groups)) <= 1
    fewest = (2 * len(groups[0])) ** 0.5  # if they were all the pairs of their classes
    assert np.mean([len(np.unique(group)) for group in groups]) < 1.6 * fewest
