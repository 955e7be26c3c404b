"""The features of runs as scikit-learn transformers."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from dospa.data.source import DataInfo
from dospa.errors import DospaError
from dospa.features.registry import parse_features
from dospa.learners.rows import numbered, to_dense

_ROWS_AT_ONCE = 4096


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The output leaves out the bias, which the classifiers append."""

    _kind: ClassVar[str]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _checked(self, X: ArrayLike, reset: bool) -> np.ndarray:
        return validate_data(self, X, dtype=(np.float32, np.uint8), order="C", reset=reset)

    def _image_shape(self) -> tuple[int, int] | None:
        return None

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the features from `X`, a dense array of shape (row, feature). `y` is ignored."""
        x = self._checked(X, reset=True)
        options = {key: value for key, value in self.get_params().items() if key != "image_shape"}
        self._features = parse_features(options | {"kind": self._kind})
        shape = {"n_features": x.shape[1], "image_shape": self._image_shape(), "period": len(x)}
        self._info = DataInfo(identity="", description="", classes=(), dtype="float32", **shape)
        self.fitted_ = self._features.fit(self._info, x, np.arange(len(x)))
        self._n_features_out = self._features.setup(self._info).width - 1
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the features of each row of `X` as float32, without a column for the bias."""
        check_is_fitted(self)
        x, pack = self._checked(X, reset=False), self._features.packer(self._info, self.fitted_)
        parts = []
        for part in gen_batches(len(x), _ROWS_AT_ONCE):
            with numbered(chosen := np.arange(part.start, part.stop)):
                parts.append(to_dense(pack(x, chosen))[:, :-1])
        return np.concatenate(parts)


@dataclass(eq=False, repr=False, kw_only=True)
class PixelFeatures(_Transformer):
    """A transformer that gives a run's `pixels` features, which are the values themselves.

    Args:
        normalize: Whether to scale each row to unit length.
    """

    _kind = "pixels"
    normalize: bool = True


@dataclass(eq=False, repr=False)
class PCAFeatures(_Transformer):
    """A transformer that gives centred, partly whitened principal components.

    The output has a mean squared norm of 1. To match a run with `pca` features, follow it with a
    classifier that has `normalize=False, bias=0.1`, and for DoS `scale=0.5`.

    Args:
        components: How many components to keep, if the input has that many columns.
        whitening: A component of variance `λ` is scaled by `λ^−whitening`. 0 leaves it as it is,
            and 0.5, the largest value, whitens it fully.
        normalize: Whether to scale each input row to unit length first.
    """

    _kind = "pca"
    components: int = 63
    _: KW_ONLY
    whitening: float = 0.3
    normalize: bool = True


@dataclass(eq=False, repr=False)
class GradientFeatures(_Transformer):
    """A transformer that gives the `PCAFeatures` of an image's gradients.

    Each row is a flattened image. Its gradients are split into eight directions, and each
    direction is pooled around the points of a square grid.

    Args:
        components: How many principal components to keep, of at most `8·grid²`.
        image_shape: The height and width of the images. By default they are square.
        grid: The number of grid points along each side, from 2 to 16.
        pooling: The standard deviation of the Gaussian pooling, in pixels of a 28 × 28 image. It
            scales with the image.
        whitening: How far to whiten the components, from 0 to 0.5, as in `PCAFeatures`.
        normalize: Whether to scale each image's pooled gradients to unit length first.
    """

    _kind = "gradient"
    components: int = 127
    _: KW_ONLY
    image_shape: tuple[int, int] | None = None
    grid: int = 7
    pooling: float = 1.6
    whitening: float = 0.15
    normalize: bool = True

    def _image_shape(self) -> tuple[int, int]:
        count = self.n_features_in_
        height, width = self.image_shape or (math.isqrt(count),) * 2
        if height * width != count or height < 1:
            raise DospaError(
                f"{count} features are not an image of {height} x {width}; set image_shape"
            )
        return height, width
