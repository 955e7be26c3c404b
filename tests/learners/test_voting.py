import numpy as np
import pytest

from dospa.learners.batch import Pairs, all_pairs
from dospa.learners.voting import count_pair_errors, tally_votes
from tests import reference


@pytest.mark.kernel
def test_votes_and_tie_breaks_follow_the_rule():
    scores = np.random.default_rng(0).normal(size=(3000, 15)).astype(np.float32)
    scores[:500] = np.sign(scores[:500].round())  # zeros, and ties that go to the lower class
    winners = tally_votes(scores, Pairs(all_pairs(6))).argmax(axis=1)
    np.testing.assert_array_equal(winners, reference.vote(scores.astype(float), all_pairs(6)))


def test_a_pair_is_judged_on_its_own_classes():
    scores = np.array([[0.0, -1], [-1, 5], [1, 1], [-9, -1]])
    errors = count_pair_errors(scores, Pairs(((0, 1), (1, 2))), np.array([0, 0, 1, 2]))
    assert errors.tolist() == [2, 0]
