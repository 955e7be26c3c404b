"""Learners behind one protocol, with their symmetries, averages and voting."""
