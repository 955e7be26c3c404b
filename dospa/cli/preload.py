"""The imports that the fork server makes once for all local workers. Only it imports this."""

import gc
import importlib
import logging

gc.disable()  # imports make many objects and little garbage
logging.disable(logging.ERROR)  # dospa reports lost workers and failed tasks itself, once
for module in (
    "distributed.nanny",
    "dospa.cluster.dask_pool",
    "dospa.runs.engine.states",
    "dospa.learners.pa.dos",
):
    importlib.import_module(module)
gc.freeze()
gc.enable()
