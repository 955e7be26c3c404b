"""The one exception that stands for a problem which the user can mend."""


class DospaError(ValueError):
    """Its message names the cause. The command line shows it without a traceback."""
