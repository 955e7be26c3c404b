"""Jobs on a cluster: generating a store, and planning, driving and saving a run."""
