"""Reading a file by URL as a stream, which resumes after an outage."""

import io
from collections.abc import Callable
from typing import IO, Any

from dospa.errors import DospaError
from dospa.storage import urls
from dospa.storage.file_systems import open_url
from dospa.storage.outages import request

_BUFFER_BYTES = 2**16


def open_file(url: str, seekable: bool) -> IO[bytes]:
    """A web server needs range requests only if the stream must be `seekable`."""
    if "://" not in url:
        return request("read", url, lambda: open(url, "rb"))
    is_download = urls.protocol_of(url) in urls.WEB and not seekable
    return io.BufferedReader((_Download if is_download else _RemoteFile)(url), _BUFFER_BYTES)


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: str) -> None:
        self._url, self._offset = url, 0
        self._stream: Any = None
        self._first_version: object = None
        self._request(lambda: None)  # which opens the stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def seek(self, offset: int, whence: int = 0) -> int:
        self._offset = self._request(lambda: self._stream.seek(offset, whence))
        return self._offset

    def readinto(self, buffer: Any) -> int:
        content = self._request(lambda: self._stream.read(len(buffer)))
        buffer[: len(content)] = content
        self._offset += len(content)
        return len(content)

    def close(self) -> None:
        self._drop_stream()
        super().close()

    def _drop_stream(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.close()

    def _request(self, step: Callable[[], Any]) -> Any:
        def attempt() -> Any:
            try:
                if self._stream is None:
                    self._fs, path = open_url(self._url)  # this keeps an archive open
                    self._open(path)
                return step()
            except Exception:
                self._drop_stream()
                raise

        return request("read", self._url, attempt)

    def _open(self, path: str) -> None:
        self._stream = self._fs.open(path)
        about = getattr(self._stream, "details", {})
        self._require_version([about.get(key) for key in ("ETag", "etag", "size")])
        if self._offset:
            self._stream.seek(self._offset)

    def _require_version(self, version: object) -> None:
        self._first_version = self._first_version or version
        if version != self._first_version:
            raise DospaError(f"{self._url} changed while it was read")


class _Download(_RemoteFile):
    _has_plain_offsets = False  # a range counts the bytes as they are sent, compressed or not

    def seekable(self) -> bool:
        return False

    def _open(self, path: str) -> None:
        rest = {"Range": f"bytes={self._offset}-"} if self._has_plain_offsets else {}
        headers = self._fs.kwargs.get("headers", {}) | rest
        self._stream = self._fs.open(path, block_size=0, size=-1, headers=headers)
        answer = self._stream.r
        self._require_version([answer.headers.get(key) for key in ("ETag", "Last-Modified")])
        self._has_plain_offsets = "Content-Encoding" not in answer.headers
        skip = 0 if answer.status == 206 else self._offset
        while skip and (skipped := self._stream.read(min(skip, 2**20))):
            skip -= len(skipped)
        if skip:
            raise DospaError(f"{self._url} changed while it was read")
