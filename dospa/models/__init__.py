"""Using a run's fitted models: selecting, evaluating, predicting, merging, certifying."""
