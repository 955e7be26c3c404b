"""Online passive-aggressive learning experiments on data larger than memory."""

import lazy_loader

from dospa.notebook import show_results_as_tables as _show_results_as_tables

__version__ = "0.1.0"

# The public names are listed in __init__.pyi. They load on first use, so that `import dospa` and
# `dospa --help` start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_show_results_as_tables()
