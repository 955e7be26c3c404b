"""Certificates that no hyperplane separates a pair of classes.

With raw z = [x; 1], the classes are inseparable exactly when some λ ≥ 0 with Σλ = 1 has
Σ λᵢ yᵢ zᵢ = 0. Non-negative least squares looks for λ in a small pool of examples. While it fails,
its residual is a hyperplane that separates the pool, and the examples that this hyperplane gets
most wrong in the next stretch of the stream join the pool.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dospa.data.source import BLOCK
from dospa.data.stream import Stream
from dospa.errors import DospaError
from dospa.learners.one_vs_one import Pairs
from dospa.runs.output.folder import RunFolder
from dospa.runs.output.manifest import RunManifest
from dospa.runs.session import TrainedRun
from dospa.settings import PathLike, Settings

Pair = tuple[int, int]
TOLERANCE = 1e-12  # of `residual`
# Examples added to the pool per stretch. Few are quick and enough for most pairs, so more are
# added only if the search goes past this position.
_FEW_ADDED, _MANY_ADDED, _MANY_FROM = 600, 2000, 2**20
# A short stream is searched again until it has had this many passes, or this many positions.
_MAX_PASSES, _MAX_REVISITED = 30, 4_000_000


class Certificate(Settings):
    """Empty `positions` mean that no proof was found, not that the pair is separable."""

    pair: Pair
    searched: int  # stream positions
    positions: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()
    residual: float | None = None


def _signed(x: np.ndarray, label: np.ndarray, pair: Pair) -> np.ndarray:
    return np.where(label == pair[0], 1.0, -1.0)[:, None] * np.column_stack([x, np.ones(len(x))])


def _residual(signed: np.ndarray, weights: np.ndarray) -> float:
    """The largest entry of Σ λ y z, each feature measured against its own largest value."""
    scale = np.abs(signed).max(axis=0)
    return float(np.max(np.abs(weights @ signed) / np.where(scale > 0, scale, 1)))


def _stretches(length: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < length:
        stop = min(length, start + max(1, start // 3 // BLOCK) * BLOCK)
        yield start, stop
        start = stop
    yield from [(0, length)] * min(_MAX_PASSES, _MAX_REVISITED // length)


def _most_wrong(
    stream: Stream, pair: Pair, start: int, stop: int, plane: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    positions, signed = np.zeros(0, np.int64), np.zeros((0, len(plane)))
    for _, _, examples in stream.read(start, stop, np.array(pair)):
        x = examples.in_order()
        margin = np.where(examples.label == pair[0], 1, -1) * (x @ plane[:-1] + plane[-1])
        worst = np.argsort(margin, kind="stable")[:count]
        positions = np.concatenate([positions, examples.position[worst]])
        signed = np.concatenate([signed, _signed(x[worst], examples.label[worst], pair)])
        worst = np.argsort(signed @ plane, kind="stable")[:count]
        positions, signed = positions[worst], signed[worst]
    return positions, signed


def search(stream: Stream, pair: Pair) -> Certificate:
    from scipy.optimize import nnls  # slow to import, and few runs need it

    length = min(stream.length, stream.first_pass)
    plane = np.zeros(stream.source.info.n_features + 1)
    positions, signed = np.zeros(0, np.int64), np.zeros((0, len(plane)))
    searched = 0
    for start, stop in _stretches(length):
        count = _MANY_ADDED if stop > _MANY_FROM else _FEW_ADDED
        new_positions, new_signed = _most_wrong(stream, pair, start, stop, plane, count)
        searched = max(searched, stop)
        if (new_signed @ plane > 0).all():
            if (start, stop) == (0, length):
                break
            continue
        positions, first = np.unique(np.concatenate([positions, new_positions]), return_index=True)
        signed = np.concatenate([signed, new_signed])[first]
        scale = np.abs(signed).max(axis=0)
        system = np.vstack([signed.T[scale > 0] / scale[scale > 0, None], np.ones(len(signed))])
        goal = np.append(np.zeros(len(system) - 1), 1)  # Σ λ y z = 0, and Σ λ = 1
        weights, _ = nnls(system, goal, maxiter=100 * len(signed))
        weights, used = weights / weights.sum(), np.flatnonzero(weights)
        if (residual := _residual(signed[used], weights[used])) <= TOLERANCE:
            proof = {"positions": positions[used].tolist(), "weights": weights[used].tolist()}
            return Certificate(pair=pair, searched=searched, residual=residual, **proof)
        plane = weights @ signed / np.where(scale > 0, scale, 1) ** 2
        keep = np.union1d(used, np.argsort(signed @ plane, kind="stable")[:count])
        positions, signed = positions[keep], signed[keep]
    return Certificate(pair=pair, searched=searched)


def holds(stream: Stream, certificate: Certificate) -> bool:
    """Check a certificate again from the data."""
    positions, weights = np.array(certificate.positions), np.array(certificate.weights)
    if not len(positions) or positions.min() < 0 or positions.max() >= stream.first_pass:
        return False
    source, blocks = stream.source, np.unique(positions // BLOCK).tolist()
    read = [source.read("train", block, lambda _, at: np.isin(at, positions)) for block in blocks]
    label = np.concatenate([examples.label for examples in read])
    signed = _signed(np.concatenate([e.in_order() for e in read]), label, certificate.pair)
    return bool(
        np.array_equal(positions, np.concatenate([examples.position for examples in read]))
        and weights.shape == positions.shape
        and np.isin(label, certificate.pair).all()
        and weights.min() >= 0
        and abs(weights.sum() - 1) < 1e-9
        and _residual(signed, weights) <= 10 * TOLERANCE  # another machine rounds differently
    )


def _load(run: RunFolder, manifest: RunManifest) -> dict[Pair, Certificate]:
    where = f"a certificate of {run.folder}"
    found = (Certificate.parse(stored, where) for stored in run.certificates(manifest))
    return {certificate.pair: certificate for certificate in found}


def certify_pairs(run: TrainedRun) -> dict[str, Any]:
    """If the spec asks for certificates, search the undecided pairs and give result variables."""
    if not run.plan.spec.certificates:
        return {}
    folder, stream, pairs = run.folder, run.plan.stream, list(run.plan.problem)
    length = min(stream.length, stream.first_pass)
    # A longer, unfinished request may have saved certificates that use examples past the end.
    known = {pair: c for pair, c in _load(folder, run.manifest).items() if c.searched <= length}
    decided = {pair for pair, c in known.items() if c.positions or c.searched == length}
    open_pairs = [pair for pair in pairs if pair not in decided]
    what = "certifying the pair of classes {0[0]} and {0[1]}".format
    for pair, found in run.pool.map(search, stream, open_pairs, what, "Certifying pairs"):
        known[pair] = found
        listed = [known[pair].model_dump(mode="json") for pair in sorted(known)]
        folder.write_certificates(run.manifest, listed)
    ordered = [known[pair] for pair in pairs]
    return {
        "certificate_size": ("part", [len(c.positions) for c in ordered]),
        "certificate_searched": ("part", [c.searched for c in ordered]),
        "certificate_residual": ("part", np.array([c.residual for c in ordered], float)),
    }


def check_certificates(run: PathLike) -> dict[str, bool]:
    """Check a run's certificates that no hyperplane separates a pair of classes, from the data.

    Args:
        run: The folder of a run whose spec has `certificates` turned on.

    Returns:
        Whether each certificate holds, by the name of its pair, such as `"4-9"`. Pairs for which
        the run found none are left out.
    """
    folder, manifest = RunFolder.open(run)
    if not manifest.spec.certificates:
        raise DospaError(
            f"{folder.folder} has no certificates to check; run it with --certificates"
        )
    stream, classes = manifest.stream(), manifest.data.classes
    found = {pair: c for pair, c in _load(folder, manifest).items() if c.positions}
    return {Pairs(pair).names(classes)[0]: holds(stream, c) for pair, c in found.items()}
