import numpy as np
import pytest

import dospa
from dospa.learners.one_vs_one import Pairs
from dospa.learners.one_vs_rest import OneVsRest
from dospa.learners.problems import make_problem
from tests import reference

ALL_SEEN = np.ones((2, 6), int)


def scores_with_ties(n_parts):
    scores = np.random.default_rng(0).normal(size=(3000, n_parts)).astype(np.float32)
    scores[:500] = np.sign(scores[:500].round())
    scores[:100] *= -1  # negative zeros
    scores[500:1000] = -np.abs(scores[500:1000])
    return scores


@pytest.mark.kernel
def test_votes_and_tie_breaks_follow_the_rule():
    pairs, scores = Pairs.of(6), scores_with_ties(15)
    winners = pairs.predict(pairs.tally(scores, ALL_SEEN))
    np.testing.assert_array_equal(winners, reference.vote(scores.astype(float), list(pairs)))


def test_the_largest_score_of_a_seen_class_wins_against_the_rest():
    problem, scores = OneVsRest.of(6), scores_with_ties(6)
    np.testing.assert_array_equal(
        problem.predict(problem.tally(scores, ALL_SEEN)), scores.argmax(1)
    )
    winners = problem.predict(problem.tally(scores, ALL_SEEN * (np.arange(6) >= 2)))
    np.testing.assert_array_equal(winners, 2 + scores[:, 2:].argmax(1))


@pytest.mark.parametrize("problem", [Pairs.of(6), OneVsRest.of(6)], ids=["ovo", "ovr"])
def test_the_tallies_of_any_groups_add_up_to_that_of_all(problem):
    scores, random = scores_with_ties(len(problem)), np.random.default_rng(1)
    total = problem.empty_tally(1, len(scores))
    for numbers in np.array_split(random.permutation(len(problem)), 4):
        group = problem.take(np.sort(numbers))
        problem.add_tally(total[0], group, group.tally(scores[:, np.sort(numbers)], ALL_SEEN))
    np.testing.assert_array_equal(total[0], problem.tally(scores, ALL_SEEN))
    chosen = problem.class_scores(scores[500:], ALL_SEEN).argmax(axis=1)
    np.testing.assert_array_equal(problem.predict(total)[0, 500:], chosen)


def test_a_part_is_judged_on_its_own_examples():
    scores, labels = np.array([[0.0, -1], [-1, 5], [1, 1], [-9, -1]]), np.array([0, 0, 1, 2])
    assert Pairs(((0, 1), (1, 2))).part_errors(scores, labels).tolist() == [2, 0]
    assert OneVsRest.of(3).take([0, 1]).part_errors(scores, labels).tolist() == [2, 1]


def test_pairs_are_found_by_names_that_hold_hyphens():
    assert list(Pairs.named(["c-a-b", " a-b-d"], ["a-b", "c", "d"])) == [(0, 1), (0, 2)]
    for name in ("a-b-c", "a-a", "a"):  # the first can be read in two ways
        with pytest.raises(dospa.DospaError, match="does not name two different classes"):
            Pairs.named([name], ["a", "c", "a-b", "b-c"])


@pytest.mark.parametrize(
    ("asked", "n_classes", "expected"),
    [(None, 256, "ovo"), (None, 257, "ovr"), ("ovr", 3, "ovr"), ("ovr", 2, "ovo")],
)
def test_the_number_of_classes_has_a_say(asked, n_classes, expected):
    assert make_problem(asked, list(map(str, range(n_classes)))).kind == expected


def test_what_one_vs_one_alone_can_do_is_refused_by_name():
    classes = list(map(str, range(300)))
    assert len(make_problem(None, classes, ["4-299"])) == 1
    with pytest.raises(dospa.DospaError, match=r"up to 256 classes.*--multiclass ovr"):
        make_problem("ovo", classes)
    with pytest.raises(dospa.DospaError, match="pairs belong to one-vs-one"):
        make_problem("ovr", classes, ["4-9"])
