"""Readers of people's own data: one format a file, listed in `formats.py`."""
