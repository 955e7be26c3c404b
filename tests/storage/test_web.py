"""Web servers that refuse, are busy, are slow, have a bad certificate, or lie behind a proxy."""

import contextlib
import select
import socket
import ssl
import subprocess
import time

import fsspec
import pandas as pd
import pytest

import dospa
from dospa import DospaError, DospaWarning
from dospa.data.store.reader import Store
from dospa.storage import file_systems
from dospa.storage.remote_file import open_file
from tests.data.files import blobs
from tests.storage.proxy import Proxy, cut_short, refuse
from tests.storage.test_urls import with_listings_and_no_ranges, with_ranges_and_no_listings
from tests.support import dospa_command
from tests.system.network import needs

aiohttp = pytest.importorskip("aiohttp")
X, Y = blobs(["cat", "dog"], each=2000)
TEXT = pd.DataFrame(X).add_prefix("x").assign(label=Y).to_csv(index=False).encode()
ALWAYS = 10**9


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (folder / "table.csv").write_bytes(TEXT)
    dospa.import_data(folder / "store", folder / "table.csv")
    return folder


@pytest.fixture
def site(request, files, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    fsspec.get_filesystem_class("http").clear_instance_cache()
    serve = getattr(request, "param", with_ranges_and_no_listings)
    with serve(files) as url, contextlib.closing(Proxy(url)) as proxy:
        yield proxy


@pytest.fixture
def tls_site(site, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    subprocess.run(command.split(), check=True, capture_output=True)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with contextlib.closing(Proxy(site.url, context)) as proxy:
        yield proxy.url, certificate


@pytest.fixture
def commands(tmp_path):
    """Each way to meet a server first."""
    return [
        lambda url: dospa.inspect(f"{url}/store"),
        lambda url: dospa.import_data(tmp_path / "new", f"{url}/table.csv"),
    ]


def test_a_refusal_is_not_taken_for_a_missing_file(site, commands, clock):
    site.on(None, "", refuse(403), ALWAYS)
    for command in commands:
        with pytest.raises(DospaError, match=f"^cannot read {site.url}/.*: HTTP 403 Forbidden$"):
            command(site.url)
    assert not clock.pauses


@needs("openssl")
def test_a_bad_certificate_is_named_at_once(tls_site, commands, clock):
    for command in commands:
        with pytest.raises(DospaError, match=r"^cannot read https://.*certificate verify failed"):
            command(tls_site[0])
    assert not clock.pauses


def test_a_wrong_address_is_named_at_once(site, commands, clock):
    site.go_away()
    for command in commands:
        with pytest.raises(DospaError, match=r"^cannot read .*Cannot connect to host 127\.0\.0\.1"):
            command(site.url)
    assert not clock.pauses


def test_a_server_that_stays_busy_is_given_up_after_ten_minutes(site, clock):
    site.on(None, "", refuse(503), ALWAYS)
    with (
        pytest.warns(DospaWarning, match="HTTP 503 .*up to 10 minutes") as notices,
        pytest.raises(DospaError, match=r"zarr\.json: HTTP 503 Service Unavailable$"),
    ):
        dospa.inspect(f"{site.url}/store")
    assert 600 <= clock.now <= 605
    assert len([notice for notice in notices if notice.category is DospaWarning]) == 10


def test_a_block_is_read_after_the_pause_that_a_429_asks_for(site, clock):
    store = Store.open(f"{site.url}/store")
    site.on("GET", "train/x/c/0/0", refuse(429, **{"Retry-After": 17}))
    assert store.damage("train", 0) is None
    assert clock.pauses == [17]


def test_a_host_may_answer_403_for_what_it_lacks(site, files, run):
    def hide(request):
        status, headers, body = request.forward()
        request.answer(403 if status == 404 else status, headers, body)

    results = run(data=files / "store", out=files / "run", learners="linear")
    site.on(None, "", hide, ALWAYS)
    assert dospa.inspect(f"{site.url}/store")["examples"] == 3200
    summary = dospa.inspect(f"{site.url}/run")
    assert summary["learners"]["linear"]["model_sha256"] == results.model_sha256.item()


def test_a_download_has_no_limit_on_its_total_time(site, monkeypatch):
    def trickle(request):
        status, headers, body = request.forward()
        request.answer(status, headers, body[:1000])
        time.sleep(0.3)
        request.wfile.write(body[1000:])

    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.1))
    site.on("GET", "table.csv", trickle, ALWAYS)
    with open_file(f"{site.url}/table.csv", seekable=False) as stream:
        assert stream.read() == TEXT
    assert len(site.seen) == 1


def fall_silent(request):
    status, headers, body = request.forward()
    request.answer(status, headers, body[: len(body) // 2])
    request.rfile.read()  # until the client hangs up


@pytest.mark.parametrize("fault", [cut_short, fall_silent])
@pytest.mark.parametrize(
    "site", [with_ranges_and_no_listings, with_listings_and_no_ranges], indirect=True
)
def test_a_broken_download_goes_on_where_it_was(site, fault, clock, monkeypatch):
    monkeypatch.setattr(file_systems, "_SILENCE_SECONDS", 0.5)
    site.on("GET", "table.csv", fault)
    with open_file(f"{site.url}/table.csv", seekable=False) as stream:
        assert stream.read() == TEXT
    assert clock.pauses


def test_two_versions_of_a_file_are_not_joined(site, clock):
    def changed(request):
        status, headers, body = request.forward()
        request.answer(status, headers | {"Etag": '"new"'}, body)

    site.on("GET", "table.csv", cut_short)
    site.on("GET", "table.csv", changed, ALWAYS)
    with (
        pytest.raises(DospaError, match="changed while it was read"),
        open_file(f"{site.url}/table.csv", seekable=False) as stream,
    ):
        stream.read()


@needs("openssl")
@pytest.mark.slow
def test_the_proxy_of_the_environment_is_used(site, tls_site, monkeypatch):
    url, certificate = tls_site

    def tunnel(request):
        with socket.create_connection(("127.0.0.1", int(url.rsplit(":", 1)[1]))) as server:
            request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {server: request.connection, request.connection: server}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(2**16):
                other[source].sendall(data)

    site.on("CONNECT", "", tunnel, ALWAYS)
    for name in ("no_proxy", "NO_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", site.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    command = dospa_command("inspect", f"{url}/store")
    assert (command.returncode, command.stderr) == (0, "")
    assert site.seen[0] == ("CONNECT", url.removeprefix("https://"))
