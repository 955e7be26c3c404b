"""Features by name."""

from typing import Any

from dospa.errors import DospaError
from dospa.features.base import Features
from dospa.features.gradient import Gradient
from dospa.features.hats import Hats
from dospa.features.pca import PCA
from dospa.features.raw import Raw
from dospa.features.standard import Standard
from dospa.settings import as_table, suggest

KINDS: dict[str, type[Features]] = {
    "pixels": Raw,
    "hats": Hats,
    "standard": Standard,
    "pca": PCA,
    "gradient": Gradient,
}


def parse_features(value: Any) -> Features:
    """Features from their kind, or from a table with a kind and options."""
    if isinstance(value, Features):
        return value
    table = as_table(value)
    kind = str(table.get("kind", "pixels"))
    if kind not in KINDS:
        raise DospaError(f"unknown features {kind!r}{suggest(kind, list(KINDS))}")
    return KINDS[kind].parse(table | {"kind": kind})
