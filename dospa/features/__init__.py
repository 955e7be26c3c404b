"""The stage between a source and a learner: from examples `x` to rows `z`."""
