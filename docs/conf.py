"""The manual as a site: `sphinx-build -W docs docs/_build`. It needs no network."""

from sphinx.application import Sphinx

import dospa

project = "dospa"
release = dospa.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3  # so that links to sections work here as they do on a git host

default_role = "literal"  # docstrings put code between single backticks
autodoc_member_order = "bysource"
autodoc_default_options = {"exclude-members": "model_config"}  # pydantic adds it
autodoc_typehints = "none"  # the hints are private aliases; the docstrings describe the arguments
autodoc_preserve_defaults = True
napoleon_use_ivar = True

html_theme = "furo"
html_title = "dospa"
html_show_copyright = False


def _is_from_sklearn(app: Sphinx, what: str, name: str, member: object, *_: object) -> bool | None:
    """The estimators inherit these, whose docstrings link into scikit-learn's own manual."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn.") or None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", _is_from_sklearn)
