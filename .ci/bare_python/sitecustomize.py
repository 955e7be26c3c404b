"""With this folder on PYTHONPATH, every Python process lacks what some builds of Python lack."""

import fcntl
import os
import sys

import psutil  # noqa: F401  Its code for Linux needs `resource`, and its code for Windows does not.

vars(fcntl).pop("F_OFD_SETLK", None)  # uv's
vars(os).pop("memfd_create", None)  # conda-forge's
sys.modules["resource"] = None  # Windows's
