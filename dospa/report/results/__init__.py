"""The runs, learners and models that are shown, read from their results."""
