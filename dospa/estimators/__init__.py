"""scikit-learn classes over the same learners and features as runs."""
