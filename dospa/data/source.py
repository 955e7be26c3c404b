"""What every source of examples offers, dospa's own and its users' alike."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from dospa.cluster.preflight import Check
from dospa.data.matrices import Matrix, csr, stack
from dospa.data.schema.columns import Schema
from dospa.errors import DospaError
from dospa.settings import Settings

BLOCK, CHUNK = 65_536, 1024
MAX_CLASSES, MAX_FEATURES, MAX_SPARSE_FEATURES = 10_000, 16_384, 2**26
LARGEST_TARGET = 1e100  # sums of squares then fit a float64
Group = Literal["train", "test"]
GROUPS: tuple[Group, ...] = ("train", "test")
# Given the labels and positions of a block's rows, says which rows to keep.
RowFilter = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Sparsity(Settings):
    """The sizes of a sparse store."""

    used_features: int  # how many are not zero in some training example
    used_crc32c: int  # the checksum of their list
    block_entries: int  # the room that a block has for values that are not zero


class Append(Settings):
    """Rows that joined a store, and what the store held before they came."""

    digest: str
    start: int  # the position of the first
    n_classes: int
    sparsity: Sparsity | None


class DataInfo(Settings):
    """What a data set is, apart from where it is kept and how much of it there is.

    A `Source` of your own needs only the first five fields.

    Attributes:
        identity: A text that is equal for two sources exactly when they hold the same examples.
            A run resumes only on data with the same identity.
        description: What messages and reports call the data.
        classes: The names of the classes. A label is an index into these. With none, the labels
            are numbers to regress on.
        n_features: The number of values in an example.
        dtype: The type of the values, `"uint8"` or `"float32"`.
        image_shape: The height and width, if the examples are images.
        period: The number of original examples. Training positions that are equal modulo the
            period come from the same original, so validation holds them out together.
        generator: The options of INFIMNIST, if that made the data.
        sparsity: The sizes of a sparse store, and None for any other data.
        input_schema: How the columns of an import became features.
        weighted: Whether a store has a weight for each example.
        for_holdout: Whether its import shuffled rows, held some out or filled gaps with means,
            without the prequential protocol in view.
        change_at: The position at which the concept begins to change, if that is known.
        appends: The appends to a store, in order. They leave its identity as it was.
    """

    identity: str
    description: str
    classes: tuple[str, ...]
    n_features: int
    dtype: Literal["uint8", "float32"]
    image_shape: tuple[int, int] | None = None
    period: int | None = None
    generator: dict[str, Any] | None = None
    sparsity: Sparsity | None = None
    input_schema: Schema | None = None
    weighted: bool = False
    for_holdout: bool = False
    change_at: int | None = None
    appends: tuple[Append, ...] = ()

    @property
    def task(self) -> str:
        """`"classification"` or `"regression"`."""
        return "classification" if self.classes else "regression"

    @property
    def label_type(self) -> str:
        """The NumPy type of the labels."""
        return "<i2" if self.classes else "<f8"

    @property
    def sizes(self) -> tuple[int, int]:
        """The numbers of classes and of used features, which an append may raise."""
        return len(self.classes), self.sparsity.used_features if self.sparsity else 0

    def extends(self, other: "DataInfo") -> bool:
        """Return whether this is the `other` data, perhaps after more appends."""
        earlier = self.appends[: len(other.appends)]
        return (self.identity, earlier) == (other.identity, other.appends)

    def before(self, append: Append) -> Self:
        """Return the same, with only the classes and the used features from before an append."""
        room = {"block_entries": self.sparsity.block_entries} if self.sparsity else {}
        sparsity = append.sparsity and append.sparsity.model_copy(update=room)
        classes = self.classes[: append.n_classes]
        return self.model_copy(update={"classes": classes, "sparsity": sparsity})

    def column_difference(self, other: "DataInfo") -> str | None:
        """Say how the `other` data's features mean something else, or return None."""
        ours, theirs = self.input_schema, other.input_schema
        return ours.difference(theirs) if ours and theirs else None

    def bytes_of(self, examples: int, length: int) -> int:
        """Estimate the memory of so many `examples` of a source with `length` training examples."""
        size = np.dtype(self.dtype).itemsize
        if self.sparsity:
            return examples * self.sparsity.block_entries * (size + 4) // min(length, BLOCK)
        return examples * self.n_features * size


@dataclass(frozen=True)
class Examples:
    """Examples in stream order. The k-th is `x[row[k]]`: putting `x` in order would cost a copy."""

    x: Matrix
    row: np.ndarray  # int64
    label: np.ndarray  # of `DataInfo.label_type`
    position: np.ndarray  # int64, rising

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Any) -> "Examples":
        return Examples(self.x, self.row[chosen], self.label[chosen], self.position[chosen])

    def in_order(self) -> Matrix:
        return self.x[self.row]


class Part(NamedTuple):
    """A chunk of `Fetched`: the examples `make()[row]`.

    For sparse data, `make` returns `SparseRows`. Chunks may share one buffer, which stays in the
    cache, so use each before making the next.
    """

    make: Callable[[], Matrix]
    row: np.ndarray
    lz4: np.ndarray | None = None  # the LZ4 stream that `make` decodes, for `pack_zero_runs`


class Fetched(NamedTuple):
    """Some rows of a block, in any order. They have been read, but are decoded only on demand."""

    label: np.ndarray  # of `DataInfo.label_type`
    position: np.ndarray  # int64
    parts: Iterator[Part]  # the chunks with their values, in the same order
    weight: np.ndarray | None = None  # float32

    def stream_order(self) -> np.ndarray:
        """The positions differ, and lie in one block, so each has a slot of its own."""
        slots = np.full(BLOCK, -1, np.int32)
        slots[self.position & (BLOCK - 1)] = np.arange(len(self.position), dtype=np.int32)
        return slots.take(np.flatnonzero(slots >= 0)).astype(np.int64)

    def by_rows(self) -> "Fetched":
        """The same without LZ4, from which a chunk is packed whole, and might overflow a block."""
        return self._replace(parts=(part._replace(lz4=None) for part in self.parts))

    def gather(self, info: DataInfo) -> Examples:
        if info.sparsity:
            nothing = csr((0, info.n_features), dtype=info.dtype)
            rows = (make().matrix(info.n_features)[row] for make, row, _ in self.parts)
            x = stack([nothing, *rows])
        else:
            x, done = np.empty((len(self.label), info.n_features), info.dtype), 0
            for make, row, _ in self.parts:
                make().take(row, 0, x[done : done + len(row)], "clip")  # `raise` would copy twice
                done += len(row)
        order = self.stream_order()
        return Examples(x, order, self.label[order], self.position[order])


class Source(Settings):
    """The base class of labelled examples that a run can train on.

    Examples are read in blocks of 65,536 consecutive positions. A subclass defines `info`,
    `length` and `examples`, and its pydantic fields are its options. A run names it in `data`, as
    in `"module:Class/option=value"`.
    """

    @property
    @abstractmethod
    def info(self) -> DataInfo:
        """The `DataInfo` that describes the examples."""

    @abstractmethod
    def length(self, group: Group) -> int | None:
        """Return the number of examples in a group, or None if the training examples never end.

        Args:
            group: `"train"` or `"test"`. The test group must end, and may be empty.
        """

    def examples(self, group: Group, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Make the examples of one block.

        It is called on any worker and in any order, and must give the same values each time.

        Args:
            group: `"train"` or `"test"`.
            start: The block's first position, a multiple of 65,536.
            stop: The position after its last.

        Returns:
            The values, of shape (example, feature), and the labels: indices into the classes, or
            numbers if there are none.
        """
        raise DospaError(f"the source {type(self).__name__} does not define examples")

    def fetch(self, group: Group, block: int, keep: RowFilter | None = None) -> Fetched:
        """Read a block from storage, and leave any decoding until its chunks are used.

        By default this calls `examples`. Override it instead of `examples` if some rows of a block
        can be made more cheaply than all.

        Args:
            group: `"train"` or `"test"`.
            block: The number of the block, from 0.
            keep: A function from the block's labels and positions to a mask of the wanted rows.

        Returns:
            A `dospa.data.source.Fetched` with the labels, positions and values of those rows.
        """
        info, position = self.info, self.positions(group, block)
        x, label = map(np.asarray, self.examples(group, block * BLOCK, int(position[-1]) + 1))
        # The kernels check no bounds.
        is_valid = x.shape == (len(position), info.n_features) and label.shape == position.shape
        count = len(info.classes)
        fits = np.isin(label, range(count)) if count else np.abs(label) <= LARGEST_TARGET
        if not (is_valid and fits.all()):
            labels = f"labels from 0 to {count - 1}" if count else "finite targets"
            raise DospaError(
                f"{group} block {block} of {info.description} must have {len(position):,} rows of"
                f" {info.n_features:,} features, with {labels}"
            )
        x, label = np.ascontiguousarray(x, info.dtype), label.astype(info.label_type)
        row = np.flatnonzero(keep(label, position)) if keep else np.arange(len(x))
        chunks = (Part(lambda: x, row[k : k + CHUNK]) for k in range(0, len(row), CHUNK))
        return Fetched(label[row], position[row], chunks)

    def used_features(self) -> np.ndarray:
        """Return the features that are not zero in some training example of a sparse store."""
        raise DospaError(f"{self.info.description} is not a sparse store")

    def positions(self, group: Group, block: int) -> np.ndarray:
        """Return the positions that the block with this number holds in a group."""
        stop = (block + 1) * BLOCK
        return np.arange(block * BLOCK, min(stop, self.length(group) or stop))

    def read(self, group: Group, block: int, keep: RowFilter | None = None) -> Examples:
        """Read and decode a block. The arguments are those of `fetch`.

        Returns:
            The examples in stream order, with `label`, `position`, and `in_order()` for the values.
        """
        return self.fetch(group, block, keep).gather(self.info)

    @property
    def read_ahead(self) -> int:
        """How many blocks are worth fetching before they are needed."""
        return 0

    @property
    def can_grow(self) -> bool:
        """Whether more training examples can be made."""
        return self.length("train") is None

    def sample(self) -> np.ndarray:
        """Return a few examples, which are compared to check that two machines make the same."""
        return self.read("train", 0, lambda _, position: position % 97 == 0).in_order()

    def worker_check(self) -> Check:
        """Return a function that raises `DospaError` on a worker that reads other examples."""
        return partial(_require_same_sample, self, hashlib.sha256(self.sample().data).digest())


def _require_same_sample(source: Source, digest: bytes) -> None:
    if hashlib.sha256(source.sample().data).digest() != digest:
        raise DospaError("it generates other examples than the driver does")


def require_group(group: str) -> None:
    if group not in GROUPS:
        raise DospaError(f"the groups are train and test, not {group!r}")


def count_blocks(length: int) -> int:
    return -(-length // BLOCK)


def within(positions: range, keep: RowFilter | None = None) -> RowFilter:
    """Keep only rows at these positions, and show `keep` no others."""

    def keep_within(label: np.ndarray, position: np.ndarray) -> np.ndarray:
        kept = (positions.start <= position) & (position < positions.stop)
        if keep:
            kept[kept] = keep(label[kept], position[kept])
        return kept

    return keep_within


def read_range(source: Source, group: Group, start: int, stop: int) -> Iterator[Examples]:
    """The examples at positions `start` to `stop`, a block at a time."""
    for block in range(start // BLOCK, count_blocks(stop)):
        yield source.read(group, block, within(range(start, stop)))
