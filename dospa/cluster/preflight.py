"""Checks that a worker runs the same software as the driver."""

import functools
import platform
from collections.abc import Callable
from pathlib import Path

from dospa.errors import DospaError
from dospa.kernels.jit import target_cpu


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


@functools.cache
def cpu_name() -> str:
    """The processor, and the instruction set that the kernels are compiled for."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{models[0] if models else platform.machine()} ({target_cpu()})"
