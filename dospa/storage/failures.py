"""What the errors of the storage libraries mean.

They are recognised by their names and attributes, since each library is an optional extra.
"""

import http.client
from collections.abc import Iterator
from typing import Any

_NO_ANSWER = {
    *("ConnectionError", "TimeoutError", "IncompleteReadError"),  # Python's and botocore's
    *("ClientConnectionError", "ClientPayloadError", "ClientHttpProxyError"),  # aiohttp's
    *("ServiceRequestError", "ServiceResponseError"),  # Azure's
}
_OF_AIOHTTP = {"ClientError", "TimeoutError"}
_BAD_TLS = "ClientSSLError"  # all three libraries connect through aiohttp
_BUSY_STATUSES, _GATEWAY_STATUSES = (408, 429, 500, 503), (502, 504)
_BUSY_S3_CODES = ("RequestTimeout", "ConditionalRequestConflict", "OperationAborted")


def _chain(error: Any) -> Iterator[Any]:
    """The error, and those that it wraps."""
    while isinstance(error, BaseException):
        yield error
        of_botocore = getattr(error, "kwargs", {}).get("error")
        error = error.__cause__ or getattr(error, "inner_exception", None) or of_botocore


def _kinds(error: Exception) -> set[str]:
    return {kind.__name__ for link in _chain(error) for kind in type(link).__mro__}


def _s3_answer(error: Exception) -> dict[str, Any]:
    answers = (getattr(link, "response", None) for link in _chain(error))
    return next((answer for answer in answers if isinstance(answer, dict)), {})


def status_of(error: Exception) -> int | None:
    """The HTTP status with which the service refused, if it did."""
    found = [getattr(link, key, 0) for link in _chain(error) for key in ("status", "status_code")]
    found.append(_s3_answer(error).get("ResponseMetadata", {}).get("HTTPStatusCode"))
    return next((status for status in found if isinstance(status, int) and status >= 300), None)


def is_missing(error: Exception) -> bool:
    """fsspec says "not found" for any failure of a web server, with the real one as its cause."""
    if status := status_of(error):
        return status in (404, 410)
    return isinstance(error, FileNotFoundError) and not _kinds(error) & _OF_AIOHTTP


def is_busy(error: Exception) -> bool:
    """Whether the service itself answered, with a temporary refusal."""
    code = _s3_answer(error).get("Error", {}).get("Code")
    is_proxy = "ClientHttpProxyError" in _kinds(error)
    return code in _BUSY_S3_CODES or (status_of(error) in _BUSY_STATUSES and not is_proxy)


def is_unanswered(error: Exception) -> bool:
    """Whether the request or its answer was lost on the way."""
    kinds, status = _kinds(error), status_of(error)
    if status in _GATEWAY_STATUSES:
        return True
    return status in (None, *_BUSY_STATUSES) and _BAD_TLS not in kinds and bool(kinds & _NO_ANSWER)


def retry_after(error: Exception) -> int:
    """The seconds that a web server asks its client to wait."""
    headers = (getattr(link, "headers", None) or {} for link in _chain(error))
    return max(int(t) if (t := h.get("Retry-After", "")).isdecimal() else 0 for h in headers)


def status_line(error: Exception) -> str | None:
    status = status_of(error)
    return f"HTTP {status} {http.client.responses.get(status, '')}".strip() if status else None


def describe(error: Exception) -> str:
    """The cause, for a message. aiohttp's own text may show a signed URL or a proxy's password."""
    *_, root = _chain(error)
    if line := status_line(error):
        said = _s3_answer(error).get("Error", {}).get("Code") or getattr(root, "error_code", None)
        said = str(getattr(said, "value", said or ""))
        return f"{line} ({said})" if said and not said.isdigit() else line
    for link in _chain(error):
        if type(link).__name__.startswith("ClientConnector"):  # it names the host, and the reason
            return str(link)
    # The type is named, since some errors have no text, or only the path.
    named = f"{type(root).__name__}: {root}".removesuffix(": ")
    return getattr(root, "strerror", None) or named
