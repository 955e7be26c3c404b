"""A process that imports what workers need while the driver is still importing, and forks them.

Only the command line starts it, because its workers would miss a notebook's later changes to the
environment. This module loads no library, so that the process can be started first.
"""

import os
import sys
from multiprocessing import forkserver

from dospa.cluster.interrupts import environment, interrupts_blocked

WORKER_ENVIRONMENT = {
    # By default Dask makes glibc return every large array to the system, so each block of
    # examples would pay for fresh pages.
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "VECLIB_MAXIMUM_THREADS": "1",  # Apple's Accelerate, which threadpoolctl cannot limit
}
is_started = False


def start(preload: str) -> None:
    global is_started
    if sys.platform == "linux":  # elsewhere, system libraries may not survive a fork
        # Python would put the working directory first, which may hold another dospa.
        path = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"}
        forkserver.set_forkserver_preload([preload])
        with environment(WORKER_ENVIRONMENT | path), interrupts_blocked():
            forkserver.ensure_running()
        is_started = True
