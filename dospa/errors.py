"""The one exception that stands for a problem which the user can mend."""


class DospaError(ValueError):
    """Its message names the cause. The command line shows it without a traceback."""


def require_version(found: object, known: object, where: object) -> None:
    """Refuse a stored file in a format that this release does not know."""
    if found != known:
        raise DospaError(f"{where} was written by a newer dospa; upgrade to read it")
