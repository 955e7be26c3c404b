from collections import Counter
from itertools import product

import numpy as np
import pytest

from dospa.learners.one_vs_one import Pairs
from dospa.runs.partitions import assign, useful_threads
from tests.support import digests, first_is_quick

COSTS = {"linear": 0.6, "dos-8": 1.0, "dos-32": 3.4}
SAME_BITS = [
    {"learners": ["linear", "dos-3", "dos-8/order=1"]},
    {"learners": ["linear", "svm/basis=40/batch_size=100"]},
    {"learners": ["linear", "svm/basis=20", "dos-16"], "features": "gradient"},
]


def make_partitions(costs, pairs, threads, pairs_per_task=None):
    return [p for share in assign(costs, pairs, [1] * threads, pairs_per_task) for p in share]


def test_pairs_per_task_cuts_each_threads_share():
    sizes = [len(part.parts) for part in make_partitions(COSTS, Pairs.of(10), 2, 10)]
    assert sizes == [10, 10, 3, 10, 10, 2]


@pytest.mark.parametrize("threads", [1, 2, 3, 7, 16, 44, 45, 90, 500])
def test_partitions_cover_every_learner_and_pair_once(threads):
    partitions = make_partitions(COSTS, Pairs.of(10), threads)
    covered = Counter(unit for part in partitions for unit in product(part.learners, part.parts))
    assert covered == Counter(product(COSTS, range(45)))
    assert len(partitions) <= threads


def test_two_threads_get_even_partitions_that_have_classes_in_common():
    small, large = sorted(make_partitions(COSTS, Pairs.of(10), 2), key=lambda s: len(s.parts))
    assert len(large.parts) - len(small.parts) <= 3
    assert min(len(Pairs.of(10).take(part.parts).classes) for part in (small, large)) <= 8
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
    groups = [
        Pairs.of(256).array[part.parts]
        for part in make_partitions({"linear": 1.0}, Pairs.of(256), threads)
    ]
    assert max(map(len, groups)) - min(map(len, groups)) <= 1
    fewest = (2 * len(groups[0])) ** 0.5  # if they were all the pairs of their classes
    assert np.mean([len(np.unique(group)) for group in groups]) < 1.6 * fewest


def test_many_learners_are_divided_whole_and_by_speed():
    costs = {f"linear/seed={seed}": 1.0 for seed in range(90)}
    (fast,), (slow,) = assign(costs, Pairs.of(10), [1, 0.5], None)
    assert (len(fast.learners), len(slow.learners)) == (60, 30)
    assert len(fast.parts) == len(slow.parts) == 45
