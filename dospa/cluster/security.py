"""Keeping everyone else out of a cluster that dospa starts.

Whoever can connect to a Dask process can run code in it. So each cluster gets a key of its own, and
every connection must show that key by TLS.
"""

import contextlib
import datetime
from typing import Any

import dask
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from dospa.cluster import no_http, tls_errors

LOOPBACK = "127.0.0.1"
Options = dict[str, Any]


def new_credentials() -> Options:
    """The arguments of a `distributed.Security` with a new key and its self-signed certificate.

    `Security.temporary` is not used: its RSA key is slow to generate, and a machine whose clock is
    behind refuses its certificate.
    """
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "dospa")])
    since, until = now - datetime.timedelta(days=365), now + datetime.timedelta(days=3650)
    request = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), since, until
    )
    pem = serialization.Encoding.PEM
    certificate = request.sign(key, hashes.SHA256()).public_bytes(pem).decode()
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    credentials = {"require_encryption": True, "tls_ca_file": certificate}
    for role in ("client", "scheduler", "worker"):
        credentials |= {f"tls_{role}_cert": certificate, f"tls_{role}_key": secret.decode()}
    return credentials


def _wants_http(options: Options) -> bool:
    return bool(options.get("dashboard", options.get("dashboard_address")))


def private(role: str, options: Options, security: Any) -> Options:
    """A scheduler's or a worker's options, with TLS, and with no HTTP unless they ask for it."""
    configured = options.get("preload", dask.config.get(f"distributed.{role}.preload"))
    preload = [tls_errors.__name__, *([configured] if isinstance(configured, str) else configured)]
    options = options | {"security": security, "protocol": "tls://", "preload": preload}
    if _wants_http(options):
        return {"dashboard_address": f"{LOOPBACK}:0"} | options
    preload.insert(0, no_http.__name__)
    return options | {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}


def routes_as_asked(scheduler_options: Options) -> contextlib.AbstractContextManager[Any]:
    """A context for starting a scheduler, so that it serves no HTTP before `no_http` acts."""
    asked = _wants_http(scheduler_options)
    return dask.config.set({} if asked else {"distributed.scheduler.http.routes": []})
