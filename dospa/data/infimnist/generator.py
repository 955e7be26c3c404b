"""INFIMNIST as a source: an endless stream of deformed digits that needs no disk."""

import functools
import hashlib
import os
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from dospa.data.infimnist import mnist
from dospa.data.source import CHUNK, DataInfo, Fetched, Group, Part, RowFilter, Source
from dospa.errors import DospaError
from dospa.kernels.infimnist import MARGIN, N_FIELDS, N_TEST, N_TRAIN, PIXELS, SIDE, make_digits
from dospa.kernels.rows import aligned_empty
from dospa.settings import Location, Seed, Settings

_OFFICIAL_FILES = {
    "fields_float_1522x28x28.bin": (N_FIELDS, PIXELS),
    "tangVec_float_60000x28x28.bin": (N_TRAIN, 2, PIXELS),
}
# Rounding the fields to this grid hides the last-bit differences between maths libraries.
_GRID = 2.0**-10


class Generator(Settings):
    """Where the deformations come from: dospa's own fields, or the authors' files."""

    strength: Annotated[float, Field(ge=0, le=10)] = 0.7  # root mean square, in pixels
    smoothness: Annotated[float, Field(gt=0, le=SIDE)] = 4.0  # σ of the blur, in pixels
    seed: Seed = 0
    official: Annotated[Location, AfterValidator(os.path.abspath)] | None = None

    @model_validator(mode="after")
    def _official_fields_are_fixed(self) -> Self:
        if self.official and self.model_dump(exclude_defaults=True).keys() != {"official"}:
            raise DospaError("strength, smoothness and seed do not apply to the official files")
        return self


@functools.lru_cache(maxsize=2)
def deformations(generator: Generator) -> tuple[np.ndarray, np.ndarray]:
    """The fields and the tangent images. Built-in tangents are empty: the kernel makes them."""
    if generator.official:
        fields, tangents = (_map_official(generator.official, name) for name in _OFFICIAL_FILES)
        return fields, tangents
    # RandomState, because NumPy promises never to change its stream.
    noise = np.random.RandomState(generator.seed).standard_normal((N_FIELDS, SIDE, SIDE))
    apart = np.abs(np.subtract.outer(np.arange(SIDE), np.arange(SIDE)))
    blur = np.exp(-0.5 * (np.minimum(apart, SIDE - apart) / generator.smoothness) ** 2)
    smooth = (blur @ noise @ blur).reshape(N_FIELDS, PIXELS)
    smooth *= generator.strength / np.sqrt(np.mean(smooth**2, axis=1, keepdims=True))
    fields, tangents = aligned_empty(smooth.shape), np.empty((0, 2, PIXELS), np.float32)
    fields[:] = np.round(smooth / _GRID) * _GRID
    fields.flags.writeable = tangents.flags.writeable = False
    return fields, tangents


def _map_official(folder: str, name: str) -> np.ndarray:
    path, shape = os.path.join(folder, name), _OFFICIAL_FILES[name]
    if not os.path.isfile(path):
        raise DospaError(f"the official deformation file {path} does not exist")
    size, expected = os.path.getsize(path), 4 * int(np.prod(shape))
    if size != expected:
        raise DospaError(f"{path} has {size:,} bytes; the official file has {expected:,}")
    return np.asarray(np.memmap(path, "<f4", "r", shape=shape))


@functools.lru_cache(maxsize=2)
def _describe(generator: Generator) -> DataInfo:
    if generator.official:
        digest = hashlib.sha256()
        for table in deformations(generator):
            digest.update(table.data)
        identity = f"infimnist official {digest.hexdigest()[:16]}"
        description = "INFIMNIST with deformation files in the official format"
    else:
        options = f"strength {generator.strength:g}, smoothness {generator.smoothness:g}"
        identity = (
            f"infimnist built-in {generator.strength} {generator.smoothness} {generator.seed}"
        )
        description = (
            f"INFIMNIST with built-in deformations ({options}, seed {generator.seed}),"
            " not the official MNIST8M"
        )
    return DataInfo(
        identity=identity,
        description=description,
        classes=tuple("0123456789"),
        n_features=PIXELS,
        dtype="uint8",
        image_shape=(SIDE, SIDE),
        period=N_TRAIN,
        generator=generator.model_dump(),
    )


class Infimnist(Generator, Source):
    """Position `p` of the training stream is INFIMNIST's index `p + 10000`."""

    @property
    def info(self) -> DataInfo:
        return _describe(self)

    def length(self, group: Group) -> int | None:
        return N_TEST if group == "test" else None

    def fetch(self, group: Group, block: int, keep: RowFilter | None = None) -> Fetched:
        position = self.positions(group, block)
        label = mnist.labels(group)[position % N_TRAIN].astype(np.int16)
        if keep:
            kept = keep(label, position)
            position, label = position[kept], label[kept]

        def chunk(chosen: np.ndarray) -> Part:
            if group == "test":
                return Part(functools.partial(mnist.images, group), chosen)
            return Part(
                functools.partial(self.digits, chosen, out[: len(chosen)]), np.arange(len(chosen))
            )

        out, cuts = np.empty((CHUNK, PIXELS), np.uint8), range(CHUNK, len(position), CHUNK)
        return Fetched(label, position, map(chunk, np.split(position, cuts)))

    def digits(self, positions: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """The training images at any positions."""
        out = np.empty((len(positions), PIXELS), np.uint8) if out is None else out
        scratch = np.zeros(PIXELS + 2 * MARGIN, np.uint8), aligned_empty((2, PIXELS))
        make_digits(positions, mnist.images("train"), *deformations(self), *scratch, out)
        return out

    def sample(self) -> np.ndarray:
        return self.digits(np.arange(0, 10**8, 99_991))
