"""Sources of examples, and the stream that a run reads from one."""
