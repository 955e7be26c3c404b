"""Linear and difference-of-squares passive-aggressive learning."""
