"""A preload that keeps one broken TLS connection from breaking the others of its thread.

With a recent OpenSSL, Python leaves the error of a dead connection in the thread's queue, and takes
it for the outcome of each later read (python/cpython#148594). A lost worker would end the cluster.
Like `no_http`, this imports nothing of dospa.
"""

import contextlib
import ssl
from collections.abc import Callable
from typing import Any


def _clearing_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(socket: ssl.SSLSocket, *args: Any, **options: Any) -> Any:
        try:
            return method(socket, *args, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):  # Python clears the queue for those
                with contextlib.suppress(ssl.SSLError):  # and after this failure
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no such cipher")
            raise

    return call


class _Socket(ssl.SSLSocket):
    do_handshake = _clearing_errors(ssl.SSLSocket.do_handshake)
    read = _clearing_errors(ssl.SSLSocket.read)
    send = _clearing_errors(ssl.SSLSocket.send)


def keep_apart() -> None:
    ssl.SSLContext.sslsocket_class = _Socket


def dask_setup(server: Any) -> None:
    keep_apart()
