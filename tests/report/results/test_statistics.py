import numpy as np
import pytest
from scipy.stats import binomtest

from dospa.report.results.statistics import mcnemar, wilson


@pytest.mark.parametrize(("mistakes", "size"), [(0, 1), (0, 70), (1, 2), (36, 10_000), (9, 9)])
def test_the_interval_is_scipys(mistakes, size):
    expected = binomtest(mistakes, size).proportion_ci(method="wilson")
    assert wilson(mistakes, size) == pytest.approx((mistakes / size, *expected), rel=1e-12, abs=0)


@pytest.mark.parametrize("counts", [(0, 0), (0, 5), (7, 7), (52, 26), (23, 553), (40_000, 41_000)])
def test_the_paired_test_is_scipys_binomial_test(counts):
    only_first = np.repeat([True, False], counts)
    expected = binomtest(counts[0], sum(counts)).pvalue if sum(counts) else 1
    found = mcnemar(np.append(only_first, True), np.append(~only_first, True))
    assert found == pytest.approx((*counts, expected), rel=1e-8, abs=0)
