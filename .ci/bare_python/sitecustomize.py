"""With this folder on PYTHONPATH, every Python process lacks a module that Windows lacks."""

import sys

import psutil  # noqa: F401  Its code for Linux needs `resource`, and its code for Windows does not.

sys.modules["resource"] = None
