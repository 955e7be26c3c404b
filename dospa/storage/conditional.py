"""Changing an object only if nobody else has since its ETag was read.

A request may stall for any time, and the libraries repeat it. The ETag is read before the check of
the lock, so even a late request cannot overwrite what a later owner of the folder has written.
"""

import contextlib
import errno
from collections.abc import Callable
from functools import partial
from typing import Any

from fsspec.asyn import sync

from dospa.storage import failures, urls

_PART_BYTES = 2**26  # in each request of S3's multipart upload
_ATTEMPTS = 10
_NO_CONDITIONS = (
    "the service answers 501 to conditional writes (If-None-Match), which dospa needs to keep"
    " writers apart; write to a disk, and copy the folder"
)


class Object:
    """A file on a service where dospa makes no conditional requests. Only `fence` guards it."""

    def __init__(self, fs: Any, path: str) -> None:
        self._fs, self._path = fs, path

    def etag(self) -> str | None:
        return ""

    def put(self, content: bytes, etag: str | None) -> None:
        """With None for the ETag, there must be no such object."""
        self._fs.pipe_file(self._path, content, mode="create" if etag is None else "overwrite")

    def delete(self, etag: str) -> None:
        self._fs.rm_file(self._path)

    def create(self, content: bytes, fence: Callable[[], None]) -> None:
        fence()
        try:
            self.put(content, None)
        except Exception as error:
            if not _is_conflict(error):
                raise
            # An earlier attempt may have succeeded, though its answer was lost.
            if self._fs.cat_file(self._path) != content:
                raise FileExistsError(self._path) from None

    def replace(self, content: bytes, fence: Callable[[], None]) -> None:
        self._change(partial(self.put, content), fence)

    def remove(self, fence: Callable[[], None]) -> None:
        self._change(lambda etag: None if etag is None else self.delete(etag), fence)

    def _change(self, step: Callable[[str | None], None], fence: Callable[[], None]) -> None:
        """Retry after a conflict: while the lock holds, only our earlier attempt can cause one."""
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                etag = self.etag()
            except FileNotFoundError:
                etag = None
            fence()
            try:
                return step(etag)
            except Exception as error:
                is_gone = etag and failures.is_missing(error)
                if not (attempts_left and (is_gone or _is_conflict(error))):
                    raise


def _is_conflict(error: Exception) -> bool:
    return isinstance(error, FileExistsError) or failures.status_of(error) == 412


class _S3Object(Object):
    def _call(self, method: str, **arguments: Any) -> Any:
        bucket, key, _ = self._fs.split_path(self._path)
        return self._fs.call_s3(method, Bucket=bucket, Key=key, **arguments)

    def etag(self) -> str:
        return self._call("head_object")["ETag"].strip('"')  # Ceph refuses it with its quotes

    def put(self, content: bytes, etag: str | None) -> None:
        if len(content) <= _PART_BYTES:
            self._call_if(etag, "put_object", Body=content)
        else:
            self._upload_multipart(content, etag)

    def delete(self, etag: str) -> None:
        self._call_if(etag, "delete_object")

    def _call_if(self, etag: str | None, method: str, **arguments: Any) -> None:
        condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
        try:
            self._call(method, **arguments, **condition)
        except OSError as error:
            if failures.status_of(error) != 501:
                raise
            if etag is None:
                raise OSError(errno.ENOTSUP, _NO_CONDITIONS) from None
            self._call(method, **arguments)  # the lock itself needs no If-Match

    def _upload_multipart(self, content: bytes, etag: str | None) -> None:
        """The condition belongs on the last request, where s3fs cannot put an If-Match."""
        upload = {"UploadId": self._call("create_multipart_upload")["UploadId"]}
        try:
            uploaded = []
            for number, start in enumerate(range(0, len(content), _PART_BYTES), 1):
                body = content[start : start + _PART_BYTES]
                sent = self._call("upload_part", PartNumber=number, Body=body, **upload)
                uploaded.append({"PartNumber": number, "ETag": sent["ETag"]})
            whole = upload | {"MultipartUpload": {"Parts": uploaded}}
            self._call_if(etag, "complete_multipart_upload", **whole)
        except BaseException:
            with contextlib.suppress(Exception):  # keep the first cause
                self._call("abort_multipart_upload", **upload)
            raise


class _AzureObject(Object):
    def etag(self) -> str | None:
        return self._fs.info(self._path).get("etag")

    def put(self, content: bytes, etag: str | None) -> None:
        condition = _unchanged(etag) if etag else {"mode": "create"}
        self._fs.pipe_file(self._path, content, **condition)

    def delete(self, etag: str) -> None:
        client = self._fs.service_client.get_blob_client(*self._fs.split_path(self._path)[:2])
        sync(self._fs.loop, client.delete_blob, **_unchanged(etag))


def _unchanged(etag: str) -> dict[str, Any]:
    from azure.core import MatchConditions

    return {"etag": etag, "match_condition": MatchConditions.IfNotModified}


def object_at(url: str, fs: Any, path: str) -> Object:
    protocol = urls.protocol_of(url)
    kind = _S3Object if protocol in urls.S3 else _AzureObject if protocol in urls.AZURE else Object
    return kind(fs, path)
