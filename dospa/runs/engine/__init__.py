"""Training on a Dask cluster: the driver's loop, and the tasks that it sends to workers."""
