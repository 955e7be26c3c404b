import re

import numpy as np
import pytest

import dospa
from dospa.models.select import load_models
from tests import reference
from tests.report.support import table
from tests.support import PLAIN


@pytest.mark.slow
def test_256_classes_get_right_errors_and_a_small_report_that_names_the_hardest(run, tmp_path):
    random = np.random.default_rng(0)
    names = np.array([f"kind {number:03}" for number in range(256)])
    centres = random.normal(size=(256, 32))
    centres[200] = centres[3]  # twins, which nothing can tell apart
    train = random.permutation(np.arange(4096) % 256)
    test = np.concatenate([np.arange(256), np.repeat([3, 200], 30)])
    x, test_x = (
        (centres[y] + 0.3 * random.normal(size=(len(y), 32))).astype(np.float32)
        for y in (train, test)
    )
    store = dospa.import_data(tmp_path / "store", x, names[train], test_x, names[test])
    out = tmp_path / "run"
    results = run(
        data=store,
        learners="linear",
        multiclass="ovo",
        evaluation={"shortest": 2048},
        out=out,
        report=True,
        **PLAIN,
    )

    (saved,) = load_models(out)
    first, second = np.array(list(saved.problem)).T
    for model, weights in saved.models.items():
        scores = reference.scores(weights, reference.rows(test_x, saved.setup.bias))
        predicted = reference.vote(scores, list(saved.problem))
        wrong = np.where(scores < 0, first, second) == test[:, None]
        final = results.sel(learner="linear", model=model).isel(test_point=-1)
        np.testing.assert_array_equal(final.prediction, predicted)
        np.testing.assert_array_equal(final.pair_test_mistakes, wrong.sum(axis=0))
        assert final.test_mistakes == np.sum(predicted != test)
        assert list(dospa.predict(out, test_x, model=model)) == list(names[predicted])

    page, files = (out / "report.html").read_text(), out / "report_files"
    assert len(page) < 1e6 and page.count("</tr>") < 50
    assert len(table(files, "pairs")) == 32_640 and len(table(files, "classes")) == 256
    for name in ("hardest_pairs", "classes"):
        leading = re.findall("kind [0-9]+", page.partition(f'id="{name}">')[2])[:2]
        assert sorted(leading) == ["kind 003", "kind 200"]
    for figure in ("pair_map", "confusion", "pair_test_error"):
        assert "kind 200" in (files / f"{figure}.svg").read_text()
