"""What to import, and how."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from dospa.data.ingest.readers.base import ReadOptions, require_n_features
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


class ImportRecipe(ReadOptions):
    """What `import_data` reads, and how. A recipe in TOML has the same keys.

    A column is given by its name, by its number from 1, or as `"first"` or `"last"`.

    Attributes:
        out: The path or URL of the store.
        train: A file, a folder or a glob with the training examples, or a list of those.
        append: Whether they join the store that is at `out`, through its schema.
        train_labels: Their labels, if they are kept apart, in one file for each file of examples.
        train_weights: Their weights, given like `train_labels`.
        test: The test examples, given like `train`.
        test_labels: Their labels, given like `train_labels`.
        n_features: The number of features. LIBSVM rows are padded to it, and others must match it.
        layout: `"dense"` or `"sparse"`. By default, data that is mostly zeros is sparse.
        missing: `"mean"` or `"zero"` fills gaps. By default they get the mean and an indicator.
        image_shape: The height and width of the images, as in `(28, 28)` or `"28x28"`.
        test_share: The share that is held out if there is no test data, by default 0.2. At most
            100,000 examples are held out.
        protocol: `"prequential"` keeps the files' order, holds nothing out, and fills gaps with
            zero, as a mean would look ahead.
        shuffle: Whether to shuffle the training examples. By default, if they are sorted by label.
        seed: The seed of the shuffle and of the held-out share.
        compression: `"lz4"`, or `"zstd"`, which is smaller and slower to read.
        scratch: The folder for the temporary copy. By default it is the store's own, or the
            system's temporary folder for a URL without a cluster.
        label: The column of a table that holds the label. It is needed unless that is plain.
        task: `"classification"` or `"regression"`. It is needed unless the labels show it.
        weight: The column of a table that holds the examples' weights.
        ignore_columns: The columns that are not features. An empty list keeps IDs too.
        words: Columns to take for categories.
        numbers: Columns to take for numbers.
        text: Columns to take for free text.
        header: Whether the first row of a text table names the columns. By default it is guessed.
        skip_rows: How many lines to skip at the top of every text file.
        delimiter: The character between cells, or `"tab"` or `"space"`. By default it is guessed.
        decimal: The decimal mark of a text table, `"."` or `","`. By default the cells show it.
        day_first: Whether `01/02/2024` is in February. By default the other dates show it.
        sheet: The sheet of a workbook. By default the longest.
        encoding: The encoding of text files.
        zero_based: Whether LIBSVM indices count from 0. By default they count from 1, unless the
            files show otherwise.
        arrays: The names of the features and of the labels in an `.npz` file.
    """

    out: Location | None = None
    train: Locations | None = None
    append: bool = False
    train_labels: Locations | None = None
    train_weights: Locations | None = None
    test: Locations | None = None
    test_labels: Locations | None = None
    n_features: Annotated[int, Field(ge=1, le=MAX_SPARSE_FEATURES)] | None = None
    layout: Literal["dense", "sparse"] | None = None
    missing: Literal["mean", "zero"] | None = None
    image_shape: Annotated[tuple[Side, Side], BeforeValidator(_two_sides)] | None = None
    test_share: Annotated[float, Field(ge=0, lt=1)] | None = None
    protocol: Literal["holdout", "prequential"] = "holdout"
    shuffle: bool | None = None
    task: Literal["classification", "regression"] | None = None
    seed: Seed = 0
    compression: Compression = DEFAULT_COMPRESSION
    scratch: Location | None = None

    def stated_features(self) -> int | None:
        """Return the number of features that `n_features` or `image_shape` states, or None."""
        if self.image_shape is None:
            return self.n_features
        pixels = math.prod(self.image_shape)
        require_n_features(pixels, "--image-shape")
        if self.n_features not in (None, pixels):
            raise DospaError(f"--image-shape makes {pixels:,} features, not {self.n_features:,}")
        return pixels
