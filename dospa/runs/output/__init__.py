"""What a run leaves in its folder: manifest, checkpoints, models and results."""
