"""Checks that a worker runs the same software as the driver."""

import functools
from collections.abc import Callable

from distributed.protocol import pickle

from dospa.errors import DospaError

# Runs on a new worker; raises `DospaError` if that worker cannot do the job.
Check = Callable[[], None]


def _software_probe() -> Callable[[], dict[str, str]]:
    # A nested function travels by value, so it also runs where dospa is old or absent.
    def software() -> dict[str, str]:
        import hashlib
        import pathlib
        import sys
        from importlib import metadata

        try:
            import dospa
        except ImportError:
            return {"dospa": "not installed"}
        sources = sorted(pathlib.Path(dospa.__file__).parent.rglob("*.py"))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
        return {
            "dospa": dospa.__version__,
            "dospa source": digest.hexdigest()[:12],
            "python": "{}.{}".format(*sys.version_info),
            **{name: metadata.version(name) for name in ("distributed", "numba", "numpy", "scipy")},
        }

    return software


software = _software_probe()
driver_software = functools.cache(_software_probe())


def require_same_software(theirs: dict[str, str], who: str) -> None:
    for name, version in driver_software().items():
        if theirs.get(name) != version:
            raise DospaError(
                f"{who} has {name} {theirs.get(name)}, but the driver has {name} {version};"
                " install the same on both"
            )


def can_import(what: str, value: object) -> Check:
    # Sent as bytes: a worker that cannot unpickle a message just drops the connection.
    return functools.partial(_unpickle, what, pickle.dumps(value))


def _unpickle(what: str, content: bytes) -> None:
    try:
        pickle.loads(content)
    except (ImportError, AttributeError) as error:
        raise DospaError(f"it cannot import {what}: {error}") from None
