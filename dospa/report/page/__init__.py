"""The HTML page, and the files beside it."""
