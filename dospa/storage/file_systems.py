"""fsspec's file systems, with the settings that dospa needs."""

from typing import Any

import fsspec

from dospa.errors import DospaError
from dospa.storage import urls

# The libraries try a request only a few times, and quickly: `outages` does the waiting.
_ATTEMPTS = 3
_CONNECT_SECONDS, _SILENCE_SECONDS = 20.0, 60.0


def open_url(url: str) -> tuple[Any, str]:
    """The file system, and the path in it."""
    if "://" not in url:
        return fsspec.filesystem("file"), url
    try:
        protocols = {link.split("://")[0] for link in url.split("::") if "://" in link}
        fs, path = fsspec.core.url_to_fs(url, **{name: _options(name) for name in protocols})
    except (ImportError, ValueError) as error:
        raise DospaError(f"cannot open {url}: {error}") from None
    if not urls.is_chained(url) and urls.protocol_of(url) in urls.S3:
        fs.retries = 1  # s3fs would repeat all of botocore's attempts
    if not urls.is_chained(url) and urls.protocol_of(url) in urls.AZURE:
        policy = fs.service_client._config.retry_policy  # adlfs has no option for it
        policy.total_retries, policy.initial_backoff = _ATTEMPTS - 1, 0
        policy.increment_base, policy.random_jitter_range = 0.5, 0.1
    return fs, path


def list_folder(fs: Any, path: str) -> list[dict[str, Any]]:
    """fsspec's details of each entry, without the empty object that may mark the folder itself."""
    entries = []
    for about in fs.ls(path, detail=True):
        name = about["name"].rstrip("/")
        is_marker = about["name"].endswith("/") or about["type"] == "directory"
        if not (is_marker and name == path.rstrip("/")):
            entries.append(about | {"name": name})
    return entries


def _options(protocol: str) -> dict[str, Any]:
    if protocol in urls.WEB:
        return {"get_client": _web_session}
    # Other machines write to object stores too, so a remembered listing would go stale.
    is_object_store = fsspec.get_filesystem_class(protocol).async_impl
    options: dict[str, Any] = {"use_listings_cache": False} if is_object_store else {}
    if protocol in urls.S3:
        of_user = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"retries": {"total_max_attempts": _ATTEMPTS}} | of_user
    return options


async def _web_session(**options: Any) -> Any:
    """By default, aiohttp ends any download after five minutes, and ignores `HTTPS_PROXY`."""
    import aiohttp

    timeout = aiohttp.ClientTimeout(None, sock_connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS)
    defaults: dict[str, Any] = {"timeout": timeout, "trust_env": True}
    return aiohttp.ClientSession(**defaults | options)
