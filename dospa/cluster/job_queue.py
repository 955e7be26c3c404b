"""A cluster of dask-jobqueue, such as `SLURMCluster`, that admits only its own driver and jobs.

Other users may be able to read a job's script and command line, so the TLS key is in a file.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
from distributed import Security

from dospa.cluster import no_http, tls_errors
from dospa.cluster.security import LOOPBACK, new_credentials, private, routes_as_asked


@contextlib.contextmanager
def _private_folder(parent: Path) -> Iterator[Path]:
    """A child process removes the folder, so that it goes even if this process is killed."""
    parent.mkdir(parents=True, exist_ok=True)
    folder = tempfile.mkdtemp(prefix=".dospa-key-", dir=parent.absolute())
    command = ["sh", "-c", 'read line; rm -rf "$0"', folder]
    remover = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield Path(folder)
    finally:
        remover.communicate(b"\n")


@contextlib.contextmanager
def queue_cluster(manager: Any, /, **options: Any) -> Iterator[Any]:
    section = options.get("config_name", manager.job_cls.config_name)

    def setting(key: str) -> Any:
        return dask.config.get(f"jobqueue.{section}.{key}", None, override_with=options.get(key))

    # The jobs can reach the folder of their logs, which by default is the working folder.
    shared = setting("shared_temp_directory") or setting("log_directory") or "."
    with _private_folder(Path(os.path.expandvars(shared)).expanduser()) as folder:
        credentials, key = new_credentials(), folder / "key.pem"
        key.touch(0o600)
        key.write_text(credentials["tls_worker_key"] + credentials["tls_worker_cert"])
        security, file = Security(**credentials), shlex.quote(str(key))  # for the job script

        class Cluster(manager):
            def _get_worker_security(self, _: Security) -> Security:
                return Security(tls_ca_file=file, tls_worker_cert=file, tls_worker_key=file)

        Cluster.__name__ = manager.__name__  # for Dask's messages
        flags = list(setting("worker_extra_args") or setting("extra") or [])
        modules: list[Any] = [tls_errors]
        if "--dashboard" not in " ".join(flags):
            flags += ["--no-dashboard", f"--dashboard-address={LOOPBACK}:0"]
            modules.append(no_http)
        copies = [
            shutil.copy(m.__file__, folder / f"dospa_{Path(m.__file__).name}") for m in modules
        ]
        for preload in (*copies, *dask.config.get("distributed.worker.preload")):
            flags += ["--preload", shlex.quote(str(preload))]
        scheduler = private("scheduler", setting("scheduler_options") or {}, security)
        options |= {"security": security, "protocol": "tls://"}
        with routes_as_asked(scheduler):
            cluster = Cluster(
                **options | {"scheduler_options": scheduler, "worker_extra_args": flags}
            )
        with cluster:
            yield cluster
