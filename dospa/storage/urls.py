"""Locations: paths, and fsspec's URLs, which may be chained as in `zip://a.zarr::s3://b/c.zip`."""

import os
import re
from urllib.parse import urlsplit

from dospa.errors import DospaError
from dospa.settings import PathLike

WEB, S3, AZURE = ("http", "https"), ("s3", "s3a"), ("az", "abfs", "abfss")
_HOST = r"(\[.*\]|[^:]*)(:\d{2,5})?"
_LINK = re.compile(r"::(?![^\[]*\])")  # not the colons of an IPv6 address


def resolve(location: PathLike) -> str:
    """An absolute path or a URL, which means the same on every worker."""
    text = os.fspath(location)
    if "://" not in text or text.startswith("file://"):
        if re.match(r"(s3|gs|gcs|az|abfs|https?):", text):  # pathlib turns `s3://` into `s3:/`
            raise DospaError(f"a URL needs two slashes, as in {text.split(':')[0]}://bucket/name")
        return _absolute(text)
    *outer, last = _LINK.split(text)
    if any(map(_may_hold_secret, (*outer, last))):
        raise DospaError("a URL must not carry credentials or a query; set them in the environment")
    links = [*outer, last if "://" in last else resolve(last)]
    return "::".join(re.sub(r"(?<![:/])/+$", "", link) for link in links)


def _absolute(text: str) -> str:
    """With forward slashes on Windows too. Links stay, unless a `..` leads out of one."""
    text = re.sub(r"^file://(/(?=[A-Za-z]:))?" if os.sep == "\\" else "^file://", "", text)
    path = os.path.expanduser(text).replace(os.sep, "/")
    if upwards := re.match(r"(.*/)?\.\.(/|$)", path, re.DOTALL):
        path = os.path.realpath(upwards[0]).rstrip(os.sep) + "/" + path[upwards.end() :]
    return os.path.abspath(path).replace(os.sep, "/")


def _may_hold_secret(link: str) -> bool:
    url = urlsplit(link)
    # A name before an `@` is a container on Azure and a user for SSH, but a token on the web.
    has_token = url.username and url.scheme in WEB
    # A password with a slash in it would pass for a port and a path.
    has_password = url.password or ("@" in link and not re.fullmatch(_HOST, url.netloc))
    return bool(has_token or has_password or url.query)


def is_chained(url: str) -> bool:
    return "://" in url and bool(_LINK.search(url))


def _around_path(url: str) -> tuple[str, str]:
    """The URL up to the end of the link that names a file, and the links after that."""
    end = _LINK.search(url, url.index("://")) if "://" in url else None
    return (url[: end.start()], url[end.start() :]) if end else (url, "")


def join(url: str, name: str) -> str:
    head, rest = _around_path(url)
    return f"{head}{'' if head.endswith('/') else '/'}{name}{rest}" if name else url


def split(url: str) -> tuple[str, str]:
    """The URL of the parent, and the name."""
    head, rest = _around_path(url)
    parent, name = head.rsplit("/", 1)
    is_root = parent.endswith(":/") or re.fullmatch("([A-Za-z]:)?", parent)
    return parent + "/" * bool(is_root) + rest, name


def protocol_of(url: str) -> str:
    """The protocol of the link that names a file, as `s3` in `simplecache::s3://a/b`."""
    return _LINK.split(url.split("://")[0])[-1] if "://" in url else "file"


def service_of(url: str) -> str | None:
    """The bucket or server that holds the file, as `s3://b` in `zip://a::s3://b/c.zip`."""
    found = urlsplit(_LINK.split(url)[-1]) if "://" in url else None
    return f"{found.scheme}://{found.netloc}" if found and found.netloc else None
