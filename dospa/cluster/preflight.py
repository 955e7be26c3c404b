"""What a scheduler or a worker must have before it is given work.

A function that is sent by value is bytecode, which can crash another version of Python. So Python
and Dask are compared first, by a request of Dask's own that carries no code.
"""

import functools
import pickle
from collections.abc import Callable
from importlib import metadata
from typing import TYPE_CHECKING, Any

from dospa.cluster.user_code import UserCode
from dospa.errors import DospaError
from dospa.progress import Progress, warn

if TYPE_CHECKING:  # sources import this module, and predicting must not need Dask
    from distributed import Client

    from dospa.cluster.health import Worker

# Runs on a new worker; raises `DospaError` if that worker cannot do the job.
Check = Callable[[], None]
# The bytes that a worker needs, given its threads and those of the cluster.
MemoryNeed = Callable[[int, int], int]
_PAUSING_SHARE = 0.8  # of its memory limit, at which Dask pauses a worker by default


def _software_probe() -> Callable[[], dict[str, str]]:
    # A nested function is pickled by value, so it also runs where dospa is old or absent.
    def software() -> dict[str, str]:
        import hashlib
        import pathlib
        import sys
        from importlib import metadata

        found = {"python": "{}.{}".format(*sys.version_info)}
        try:
            import dospa.kernels.jit

            found |= {n: metadata.version(n) for n in ("distributed", "numba", "numpy", "scipy")}
        except (ImportError, OSError) as error:
            return found | {"problem": " ".join(str(error).split())[:200]}
        root, digest = pathlib.Path(dospa.__file__).parent, hashlib.sha256()
        for name in sorted(path.relative_to(root) for path in root.rglob("*.py")):
            # Only modules count: not the starter files of a wheel, nor an editor's copies.
            is_module = all(map(str.isidentifier, name.with_suffix("").parts))
            if is_module and name.parts[0] != "starter_files":
                digest.update((root / name).read_text(encoding="utf-8").encode())
        return {"dospa": dospa.__version__, "dospa source": digest.hexdigest()[:12], **found}

    return software


software = _software_probe()
driver_software = functools.cache(software)


def _require_same(theirs: dict[str, Any], names: Any, who: str) -> None:
    ours = driver_software() | {"dask": metadata.version("dask")}
    for name in names:
        if theirs.get(name) != ours[name]:
            has = f"{name} {theirs[name]}" if theirs.get(name) else f"no working {name}"
            has += f" ({theirs['problem']})" if "problem" in theirs else ""
            libraries = ("dask", "distributed", "numba", "numpy", "scipy")
            pins = " ".join(f"{library}=={ours[library]}" for library in libraries)
            raise DospaError(
                f"{who} has {has}, but the driver has {name} {ours[name]}. Give it Python"
                f" {ours['python']}, and in a copy of the driver's dospa run"
                f" `pip install . {pins}`, or build its image again there"
            )


def _require_same_python(versions: dict[str, Any], who: str) -> None:
    packages = versions["packages"]
    python = ".".join(packages["python"].split(".")[:2])
    _require_same(packages | {"python": python}, ("python", "distributed"), who)


def check_scheduler(client: "Client") -> None:
    scheduler: Any = client.scheduler
    _require_same_python(client.sync(scheduler.versions), "the scheduler")
    _require_same(client.run_on_scheduler(software), driver_software(), "the scheduler")


async def check_workers(client: "Client", workers: list[str]) -> None:
    scheduler: Any = client.scheduler
    versions = await scheduler.broadcast(msg={"op": "versions"}, workers=workers)
    for worker, theirs in versions.items():
        _require_same_python(theirs, f"the worker {worker}")
    for worker, theirs in (await client.run(software, workers=workers, asynchronous=True)).items():
        _require_same(theirs, driver_software(), f"the worker {worker}")


def check_memory(
    workers: list["Worker"], need: MemoryNeed, threads: int, progress: Progress
) -> None:
    """Refuse a limit that is too low, and warn of the first that is tight."""
    tight = []
    for worker in workers:
        if limit := worker.memory_limit:
            least, most = (need(worker.threads, joined) for joined in (2**31, threads))
            has = f"the worker {worker} has a memory limit of {limit / 1e6:,.0f} MB"
            if limit < least:
                raise DospaError(
                    f"{has}, and this run needs at least {least / 1e6:,.0f} MB there;"
                    " raise its --memory-limit, or give it fewer threads"
                )
            if _PAUSING_SHARE * limit < most:
                tight.append(f"{has}, and may pause: this run can use {most / 1e6:,.0f} MB there")
    if tight:
        warn(tight[0], progress)


def can_import(what: str, value: object) -> Check:
    """A check that the worker can load the driver's version of the value's class."""
    from distributed.protocol.pickle import dumps

    code = UserCode.of(f"{type(value).__module__}:{type(value).__qualname__}")
    # Sent as bytes: a worker that cannot unpickle a message just drops the connection.
    return functools.partial(_import, what, code, dumps(value))


def _import(what: str, code: UserCode, content: bytes) -> None:
    try:
        code.load()
        pickle.loads(content)
    except (ImportError, AttributeError, DospaError) as error:
        raise DospaError(f"it cannot import {what}: {error}") from None
