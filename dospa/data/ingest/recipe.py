"""What to import, and how."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dospa.data.ingest.readers.base import Layout, require_n_features
from dospa.data.source import MAX_FEATURES, MAX_SPARSE_FEATURES
from dospa.data.store.shards import DEFAULT_COMPRESSION, Compression
from dospa.errors import DospaError
from dospa.settings import Location, Seed


def _two_sides(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if match := re.fullmatch(r"\s*(\d+)\s*[x×,]\s*(\d+)\s*", value, re.IGNORECASE):
        return match.groups()
    raise DospaError(f"{value!r} is not a height and a width such as 28x28")


Locations = Location | Annotated[tuple[Location, ...], Field(min_length=1)]
Side = Annotated[int, Field(ge=1, le=MAX_FEATURES)]


class ImportRecipe(Layout):
    """An imported store. docs/data.md describes every key."""

    out: Location | None = None
    train: Locations | None = None
    train_labels: Locations | None = None
    test: Locations | None = None
    test_labels: Locations | None = None
    n_features: Annotated[int, Field(ge=1, le=MAX_SPARSE_FEATURES)] | None = None
    layout: Literal["dense", "sparse"] | None = None
    missing: Literal["mean", "zero"] | None = None
    image_shape: Annotated[tuple[Side, Side], BeforeValidator(_two_sides)] | None = None
    test_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    shuffle: bool = False
    seed: Seed = 0
    compression: Compression = DEFAULT_COMPRESSION
    scratch: Location | None = None

    def stated_features(self) -> int | None:
        """The number of features, if the recipe states it."""
        if self.image_shape is None:
            return self.n_features
        pixels = math.prod(self.image_shape)
        require_n_features(pixels, "--image-shape")
        if self.n_features not in (None, pixels):
            raise DospaError(f"--image-shape makes {pixels:,} features, not {self.n_features:,}")
        return pixels
