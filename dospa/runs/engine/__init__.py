"""Training a plan's learners: the driver, and the tasks that it sends.

A block goes from bytes to rows in three steps.

1. `Source.fetch` only waits for storage. It runs on another thread, one block ahead on a disk and
   eight on an object store. The Zarr library describes a store, but `data/store/shards.py` reads
   and writes its chunks, because a task needs an error for a missing chunk and must decode on its
   own thread.
2. A `PackedBlock` takes one chunk at a time through its checksum, its codec and the features, while
   it is in the cache. Chunks of zero runs go straight to sparse rows.
3. The task's `BlockCache` keeps it until all its threads have passed. The thread that is ahead
   makes the next block, and one that would have to wait makes a later one.
"""
