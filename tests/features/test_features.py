import json

import numpy as np
import pytest
from scipy import ndimage

import dospa
from dospa.data.infimnist import mnist
from dospa.data.infimnist.generator import Infimnist
from dospa.features.gradient import Gradient
from dospa.learners.rows import to_dense
from dospa.models.select import load_models
from tests import reference

INFO = Infimnist().info


def slow_gradients(image, grid=7):
    """Split each gradient by its angle, with the sine rule."""
    gx, gy = (ndimage.sobel(image.astype(float), axis, mode="constant") for axis in (1, 0))
    length, angle, eighth = np.hypot(gx, gy), np.arctan2(gy, gx), np.pi / 4
    apart = np.abs((angle - eighth * np.arange(8)[:, None, None] + np.pi) % (2 * np.pi) - np.pi)
    planes = length * np.sin(np.maximum(eighth - apart, 0)) / np.sin(eighth)
    down, across = (
        np.exp(
            -0.5
            * (
                (np.arange(n) - np.linspace(n / 7, 6 * n / 7, grid)[:, None] + 0.5)
                / max(n * 1.6 / 28, 0.5)
            )
            ** 2
        )
        for n in image.shape
    )
    pooled = np.einsum("gy,dyx,hx->gdh", down * (down >= 0.005), planes, across * (across >= 0.005))
    return np.sqrt(pooled).ravel()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize(
    ("shape", "grid"), [((28, 28), 7), ((8, 8), 3), ((5, 41), 16), ((33, 16), 2)]
)
@pytest.mark.kernel
def test_gradients_follow_the_equations(shape, grid, dtype):
    images = np.random.default_rng(0).integers(0, 256, (5, *shape)).astype(dtype)
    images[2] = 0
    pack = Gradient(grid=grid)._inputs(INFO.model_copy(update={"image_shape": shape}))
    found = to_dense(pack(images.reshape(5, -1), np.arange(5)))
    expected = reference.rows([slow_gradients(image, grid) for image in images], bias=1)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_pca_follows_the_equations():
    x = mnist.images("train")[:1500]
    centred = reference.rows(x)[:, :-1] - reference.rows(x)[:, :-1].mean(axis=0)
    variance, directions = np.linalg.eigh(np.cov(centred.T))
    expected = centred @ directions[:, -10:] * variance[-10:] ** -0.3
    expected /= np.sqrt(np.sum(expected.var(axis=0, ddof=1)))
    found = dospa.PCAFeatures(10).fit_transform(x)
    np.testing.assert_allclose(
        found[:200] @ found[:200].T, expected[:200] @ expected[:200].T, atol=0.02
    )
    assert np.abs(found.mean(axis=0)).max() < 1e-5


@pytest.mark.parametrize(
    ("kind", "transformer"), [("pca", "PCAFeatures"), ("gradient", "GradientFeatures")]
)
def test_the_dense_path_follows_the_equations_and_is_saved(run, store, client, kind, transformer):
    results = run(examples=3000, features=kind, learners="linear,dos-12", pairs="4-9")
    x, label = mnist.images("train")[:3000], mnist.labels("train")[:3000]
    chosen = np.isin(label, (4, 9))
    Z = reference.rows(
        getattr(dospa, transformer)().fit(x).transform(x[chosen]), 0.1, normalize=False
    )
    start = np.random.RandomState([0, 4, 9, 12]).normal(
        0, 0.5 / np.sqrt(12 * 1.01), (2, 12, Z.shape[1])
    )
    folder = results.attrs["folder"]
    for saved, first in zip(load_models(folder), (np.zeros(Z.shape[1]), start), strict=True):
        models, _ = reference.iterates(first, Z, np.where(label[chosen] == 4, 1, -1))
        np.testing.assert_allclose(saved.models["naive"][0], models.mean(axis=0), atol=5e-3)
    scores = dospa.evaluate(folder, store, cluster=client)
    np.testing.assert_array_equal(scores.error, results.test_error.isel(test_point=-1))


def test_constant_data_gives_zeros():
    assert not dospa.PCAFeatures().fit_transform(np.ones((5, 3))).any()


def test_a_run_keeps_the_defaults_that_it_began_with(run, tmp_path):
    keys = {"learners": "linear", "pairs": "4-9", "out": tmp_path / "run"}
    run(examples=500, features={"kind": "pca", "bias": 0.3}, **keys)
    with pytest.raises(dospa.DospaError, match="features was"):
        run(examples=900, features="pca", **keys)
    manifest = json.loads((file := tmp_path / "run/run.json").read_text())
    manifest["default_features"]["bias"] = 0.3
    file.write_text(json.dumps(manifest))
    assert run(examples=900, features="pca", **keys).attrs["spec"]["features"]["bias"] == 0.3
