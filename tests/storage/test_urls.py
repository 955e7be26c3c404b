"""Stores and runs are read from any fsspec URL."""

import asyncio
import contextlib
import functools
import http.server
import shutil
import threading
from pathlib import Path

import pytest

import dospa
from dospa.storage import outages
from dospa.storage.folder import Folder, folder_and_name
from dospa.storage.urls import resolve
from tests.support import digests

KEYS = {"examples": 70_000, "learners": ["linear", "linear/variant=pa1"], "pairs": ["4-9"]}


@contextlib.contextmanager
def with_ranges_and_no_listings(folder):
    web = pytest.importorskip("aiohttp.web")
    app, loop = web.Application(), asyncio.new_event_loop()
    app.router.add_static("/", folder)
    loop.run_until_complete((runner := web.AppRunner(app)).setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()


@contextlib.contextmanager
def with_listings_and_no_ranges(folder):
    pytest.importorskip("aiohttp")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.parametrize("serve", [with_ranges_and_no_listings, with_listings_and_no_ranges])
@pytest.mark.slow
def test_a_store_and_a_run_on_a_static_web_server(serve, run, store, client, tmp_path, monkeypatch):
    shutil.copytree(store, tmp_path / "digits@2.zarr")
    expected = digests(run(data=store, out=tmp_path / "run", **KEYS))
    with serve(tmp_path) as site:
        url = f"{site}/digits@2.zarr"
        assert digests(run(data=url, **KEYS)) == expected
        with pytest.warns(dospa.DospaWarning, match="from the models alone"):
            assert digests(dospa.load_results(f"{site}/run")) == expected
        with pytest.raises(dospa.DospaError, match="does not exist"):
            dospa.inspect(f"{site}/absent")
        with pytest.raises(dospa.DospaError, match="only read"):
            run(out=f"{site}/new", **KEYS)
        (tmp_path / "digits@2.zarr/train/x/c/1/0").unlink()
        (damage,) = dospa.verify(url, cluster=client)
        assert "c/1/0 is missing" in damage
    monkeypatch.setattr(outages, "_PATIENCE_SECONDS", 0)
    with pytest.raises(dospa.DospaError, match="cannot read"):
        dospa.inspect(url)


@pytest.mark.parametrize("form", ["zip://digits.zarr::digits.zip", "zip://::digits.zip"])
@pytest.mark.slow
def test_a_store_in_an_archive(form, run, store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inside = (Path(store).parent, "digits.zarr") if "zarr" in form else (store,)
    shutil.make_archive("digits", "zip", *inside)
    assert digests(run(data=form, **KEYS)) == digests(run(data=store, **KEYS))
    with pytest.raises(dospa.DospaError, match="does not exist"):
        dospa.inspect("zip://absent::digits.zip")


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("abfs://box@lab.dfs.core.windows.net/a", "abfs://box@lab.dfs.core.windows.net/a/b"),
        ("sftp://me@host/a", "sftp://me@host/a/b"),
        ("http://[::1]:8000/a", "http://[::1]:8000/a/b"),
        ("simplecache::s3://bucket/a", "simplecache::s3://bucket/a/b"),
        ("zip://a::s3://bucket/c.zip", "zip://a/b::s3://bucket/c.zip"),
        ("zip://::/c.zip", "zip://b::/c.zip"),
    ],
)
def test_a_url_keeps_its_host_and_its_archive(url, file):
    assert Folder.at(url).path("b") == file
    assert folder_and_name(file) == (Folder(url), "b")


@pytest.mark.parametrize(
    "url",
    [
        "https://hunter2@host/a",
        "sftp://me:hunter2@host/a",
        "s3://key:hunter2/x@bucket/a",
        "zip://a::s3://k:hunter2@b/c.zip",
    ],
)
def test_no_link_may_carry_a_secret(url):
    with pytest.raises(dospa.DospaError, match="credentials") as refusal:
        resolve(url)
    assert "hunter2" not in str(refusal.value)
