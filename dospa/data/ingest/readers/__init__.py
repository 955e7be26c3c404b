"""Readers of people's own data: one module for each format, listed in `formats.py`."""
