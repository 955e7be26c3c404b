"""The stage between a source and a learner: from examples `x` to rows `z`."""

from typing import Any

from dospa.data.features.gradient import Gradient
from dospa.data.features.pca import PCA
from dospa.data.features.pixels import Pixels
from dospa.data.features.protocol import Features, Packer
from dospa.errors import DospaError
from dospa.settings import suggest

__all__ = ["Features", "Packer", "Pixels", "parse_features"]

KINDS: dict[str, type[Features]] = {"pixels": Pixels, "pca": PCA, "gradient": Gradient}


def parse_features(value: Any) -> Features:
    """Features from their kind, or from a table with a kind and options."""
    if isinstance(value, Features):
        return value
    table = value if isinstance(value, dict) else {"kind": value}
    kind = str(table.get("kind", "pixels"))
    if kind not in KINDS:
        raise DospaError(f"unknown features {kind!r}{suggest(kind, list(KINDS))}")
    return KINDS[kind].parse(table | {"kind": kind})
