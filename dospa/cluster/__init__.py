"""Opening a Dask cluster, checking its workers, and running tasks on them."""
