"""Classifiers that a release saved keep the settings that they stored."""

import shutil
from itertools import combinations

import numpy as np
import pytest

import dospa
from tests import reference
from tests.released.make import examples
from tests.support import ROOT


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_they_go_on_with_unit_rows_in_order_and_a_largest_weight_for_each_pair(version, tmp_path):
    shutil.unpack_archive(ROOT / f"tests/released/{version}.tar.xz", tmp_path)
    for name in ("LinearPAClassifier", "DoSClassifier"):
        model = dospa.load_estimator(tmp_path / name).set_params(average=False)
        assert (model.normalize, model.passes, model.shuffle) == (True, 1, False)
        step = reference.dos_step if name == "DoSClassifier" else reference.linear_step
        (x, y), weights, expected = examples(), np.linspace(1, 9, 60) ** 2 % 7 + 1, []
        for w, pair in zip(model.weights_, combinations(range(3), 2), strict=True):
            shares = weights / np.maximum.accumulate(np.where(np.isin(y, pair), weights, 1))
            for z, label, share in zip(reference.rows(x), y, shares, strict=True):
                if label in pair:
                    w = w + share * (step(w, z, 1 if label == pair[0] else -1, "pa", 1) - w)
            expected.append(w)
        model.partial_fit(x, y, sample_weight=weights)
        np.testing.assert_allclose(model.weights_, expected, atol=1e-4)
