import warnings

import numpy as np
import pytest

import dospa
from dospa.naming import join_options, split_options


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: dospa.Spec(examples="lots"), "examples: 'lots' is not a count"),
        (lambda: dospa.Spec(generator={"strength": 99}), "generator: strength"),
        (lambda: dospa.Recipe(exampels=5), "did you mean 'examples'"),
        (lambda: dospa.ImportRecipe(test_share=2), "test_share"),
    ],
)
def test_a_constructor_raises_dospas_own_error(make, cause):
    with pytest.raises(dospa.DospaError, match=cause):
        make()


@pytest.mark.parametrize("value", ["/data/w.npy", "a/year=2024/b", "50%", "a=b", ""])
def test_an_option_may_hold_any_text(value):
    options = {"path": value, "seed": "1"}
    assert split_options(join_options("my:Learner", options)) == ("my:Learner", options)


def test_a_warning_is_pythons_own_and_points_at_the_caller(tmp_path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        dospa.import_data(tmp_path / "store", np.ones((100, 2)), np.arange(100) // 99)
    (warning,) = (w for w in caught if w.category is dospa.DospaWarning)
    assert "class" in str(warning.message) and warning.filename == __file__
