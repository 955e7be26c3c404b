"""SeaweedFS and Azurite, behind a proxy that loses answers, stalls and goes away."""

import base64
import contextlib
import json
import os
import signal
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import fsspec
import pandas as pd
import pytest

import dospa
from dospa import DospaError, DospaWarning
from dospa.data.store.reader import Store
from dospa.runs.output.saved import in_parallel
from dospa.storage import conditional, lock
from dospa.storage.folder import Folder
from dospa.storage.lock import locked
from tests.cluster.harness import TINY, digests_in, free_port, processes, run_command
from tests.data.files import blobs
from tests.storage.proxy import Proxy, Stall, cut_short, lose_answer, lose_request, refuse, relay
from tests.support import DOSPA, digests
from tests.system.network import needs

pytestmark = [pytest.mark.system, needs("weed", "azurite-blob")]
on_both = pytest.mark.parametrize("service", ["s3", "az"], indirect=True)
on_s3 = pytest.mark.parametrize("service", ["s3"], indirect=True)
KEY, SECRET = "dummy-key-for-tests", base64.b64encode(b"dummy-secret-for-tests").decode()
X, Y = blobs(["cat", "dog", "eel"], each=40, width=4)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(label=Y)
ALWAYS = 10**9


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    pytest.importorskip("s3fs")
    folder = tmp_path_factory.mktemp("weed")
    user = {"name": "lab", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    weed = "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false"
    weed += " -master.volumeSizeLimitMB=256 -volume.max=30 -s3 -s3.config=s3.json"
    weed += " -s3.port.iceberg=0 -filer.localSocket=filer.sock -s3.localSocket=s3.sock"
    with processes() as start:
        server = start(*weed.split(), *(f"-{k}={port}" for k, port in ports.items()), cwd=folder)
        server.until_it_says("Start Seaweed S3 API Server")
        yield f"http://127.0.0.1:{ports['s3.port']}"


@pytest.fixture(scope="module")
def az_server(tmp_path_factory):
    pytest.importorskip("adlfs")
    flags = "--inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent --blobPort"
    env, port = {"AZURITE_ACCOUNTS": f"lab:{SECRET}"}, free_port()
    with processes() as start:
        folder = tmp_path_factory.mktemp("azurite")
        server = start("azurite-blob", *flags.split(), port, env=env, cwd=folder)
        server.until(lambda: "listens" in server.stdout, "Azurite")
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def service(request, monkeypatch):
    """An empty `folder`, which dospa reaches through the `proxy`, and the test through `fs`."""
    protocol, server = request.param, request.getfixturevalue(f"{request.param}_server")

    def connect(url, secret=SECRET):
        azure = f"AccountName=lab;AccountKey={secret};BlobEndpoint={url}/lab"
        env = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": secret, "AWS_ENDPOINT_URL": url}
        env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
        env |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
        for name, value in (env | {"AZURE_STORAGE_CONNECTION_STRING": azure}).items():
            monkeypatch.setenv(name, value)
        fsspec.get_filesystem_class(protocol).clear_instance_cache()

    monkeypatch.setenv("no_proxy", "*")
    connect(server)
    fs, root = fsspec.filesystem(protocol, use_listings_cache=False), f"lab/{uuid.uuid4().hex}"
    if not fs.exists("lab"):
        fs.mkdir("lab")
    with contextlib.closing(Proxy(server)) as proxy:
        connect(proxy.url)
        folder = Folder(f"{protocol}://{root}")
        yield SimpleNamespace(folder=folder, proxy=proxy, fs=fs, root=root, connect=connect)


@pytest.fixture
def start():
    with processes() as start:
        yield start


@pytest.fixture
def silent_locks(monkeypatch):
    """Every holder of a lock is as good as cut off, and is soon replaced."""
    monkeypatch.setattr(lock, "_SILENCE_SECONDS", 0)
    monkeypatch.setattr(lock.Lock, "beat", lambda *_: None)


def identity(store):
    return Store.open(store).info.identity


@on_both
def test_a_writer_whose_answer_is_lost_does_not_lock_itself_out(service):
    service.proxy.on("PUT", ".claim-1", lose_answer)
    service.proxy.on("PUT", "file", lose_answer)
    service.proxy.on("DELETE", ".claim-1", lose_answer)
    with locked(service.folder) as held:
        held.folder.write("file", b"content")
    assert service.fs.find(service.root) == [f"{service.root}/file"]
    assert service.fs.cat_file(f"{service.root}/file") == b"content"


@on_both
def test_a_lock_that_could_not_be_removed_does_not_refuse_its_own_process(service, silent_locks):
    service.proxy.on("DELETE", ".claim-1", lose_request, ALWAYS)
    with locked(service.folder):
        pass
    assert service.folder.names() == [".claim-1"]
    service.proxy.mend()
    with locked(service.folder):
        assert service.folder.names() == [".claim-2"]


@on_both
@pytest.mark.parametrize("change", ["first write", "write", "write in parts", "remove"])
def test_a_stalled_request_changes_nothing_of_the_next_owner(
    service, silent_locks, change, monkeypatch
):
    stall, content = Stall(), b"stale" * (2**21 if "parts" in change else 1)
    monkeypatch.setattr(conditional, "_PART_BYTES", 2**23)
    with locked(service.folder) as old, ThreadPoolExecutor() as threads:
        if change != "first write":
            old.folder.write("checkpoint", b"old")
        if change == "remove":
            service.proxy.on("DELETE", "checkpoint", stall)
            stalled = threads.submit(old.folder.remove, "checkpoint")
        else:
            service.proxy.on("PUT", "checkpoint", stall)
            stalled = threads.submit(old.folder.write, "checkpoint", content)
        assert stall.arrived.wait(60)
        with locked(service.folder) as new:
            new.folder.write("checkpoint", b"new")
            stall.release()
            with pytest.raises(DospaError, match="has taken over"):
                stalled.result()
            new.check()
    assert service.fs.cat_file(f"{service.root}/checkpoint") == b"new"


@on_both
def test_create_never_replaces_and_large_files_arrive_whole(service, monkeypatch):
    monkeypatch.setattr(conditional, "_PART_BYTES", 5 * 2**20)
    first, second = os.urandom(6 * 2**20), os.urandom(6 * 2**20)
    service.folder.create("file", first)
    for other in (b"other", second):
        with pytest.raises(FileExistsError):
            service.folder.create("file", other)
    assert service.fs.cat_file(f"{service.root}/file") == first
    service.folder.write("file", second)
    assert service.fs.cat_file(f"{service.root}/file") == second


@on_both
@pytest.mark.parametrize("action", ["read", "read_ranges", "write", "names"])
def test_an_outage_of_five_minutes_is_waited_out(service, clock, action):
    folder, proxy = service.folder, service.proxy
    folder.write("file", b"content")
    arguments, expected = {
        "read": (["file"], b"content"),
        "read_ranges": ([[("file", -4, None), ("absent", 0, 1)]], [b"tent", None]),
        "write": (["file", b"new"], None),
        "names": ([], ["file"]),
    }[action]
    proxy.go_away()
    clock.step, clock.after_pause = 150, lambda: clock.now < 300 or proxy.come_back()
    with pytest.warns(DospaWarning, match="://lab is unavailable at .* .no answer.; waiting"):
        assert getattr(folder, action)(*arguments) == expected
    assert folder.read("file") == (b"new" if action == "write" else b"content")


@on_both
@pytest.mark.parametrize("fault", [refuse(503), cut_short], ids=["503", "cut short"])
def test_bad_answers_are_waited_out(service, clock, fault):
    service.folder.write("file", b"content")
    service.proxy.on("GET", "file", fault, ALWAYS)
    clock.after_pause = service.proxy.mend
    assert (service.folder.read("file"), len(clock.pauses)) == (b"content", 1)


@on_both
@pytest.mark.parametrize("wrong", ["address", "credentials"])
def test_a_wrong_setting_is_not_waited_for(service, clock, wrong):
    if wrong == "address":
        service.proxy.go_away()
    else:
        service.connect(service.proxy.url, base64.b64encode(b"wrong").decode())
    cause = "Cannot connect to host 127.0.0.1" if wrong == "address" else "HTTP 403 Forbidden"
    with pytest.raises(DospaError, match=f"^cannot read {service.folder}/.*: {cause}[^\n]*$"):
        dospa.inspect(service.folder.url)
    assert not clock.pauses


@on_s3
def test_driver_and_workers_wait_for_the_store_and_say_so(service, start, run, tmp_path):
    spec = TINY | {"examples": 140_000, "checkpoint_seconds": 0}
    proxy, out = service.proxy, service.folder.url
    # First a worker is refused while the driver is not. Then the service is gone for both.
    proxy.on("GET", "train/x/c/1/0", refuse(503), ALWAYS)
    driver = start(*run_command(tmp_path, "--out", out, "--workers", 2, spec=spec))
    driver.until_it_says("s3://lab is unavailable")
    assert "(HTTP 503 Service Unavailable); waiting" in driver.stderr
    proxy.mend()
    proxy.on("PUT", "run.json", stall := Stall())
    driver.until(stall.arrived.is_set, "a write of the driver")
    proxy.on(None, "", lose_request, ALWAYS)
    stall.release()
    before = len(proxy.seen)
    driver.until(lambda: len(proxy.seen) > before + 25, "more than the libraries' own attempts")
    proxy.mend()
    assert digests_in(driver.result()) == digests(run(**spec))
    *notices, last = driver.messages
    assert last == f"Report: {out}/report.html"
    assert all(line.startswith("Warning: s3://lab is unavailable") for line in notices)


@on_s3
def test_ctrl_c_ends_the_wait_for_a_service(service, start, tmp_path):
    service.proxy.on("GET", "train/x/c/0/0", stall := Stall())
    driver = start(*run_command(tmp_path, "--out", service.folder, "--workers", 1, spec=TINY))
    driver.until(stall.arrived.is_set, "the first read")
    service.proxy.go_away()
    stall.release()
    driver.until_it_says("s3://lab is unavailable")
    os.killpg(driver.pid, signal.SIGINT)
    assert driver.wait() == 130
    assert "Traceback" not in driver.stderr


@on_s3
def test_a_service_without_conditional_writes_is_named_as_such(service):
    def not_implemented(request):
        (refuse(501) if "If-None-Match" in request.headers else relay)(request)

    service.proxy.on("PUT", "", not_implemented, ALWAYS)
    with pytest.raises(DospaError, match=r"claim-1: the service answers 501 to conditional writes"):
        dospa.import_data(service.folder.url, FRAME)


@on_s3
@pytest.mark.parametrize(("status", "begins"), [(501, ""), (412, '"')], ids=["none", "as Ceph"])
def test_a_service_with_a_lesser_if_match_can_be_written(service, status, begins):
    def picky(request):
        etag = request.headers["If-Match"]
        (refuse(status) if etag and etag.startswith(begins) else relay)(request)

    service.proxy.on(None, "", picky, ALWAYS)
    with locked(service.folder) as held:
        for content in (b"first", b"second"):
            held.folder.write("file", content)
    assert (service.folder.names(), service.folder.read("file")) == (["file"], b"second")


@on_s3
def test_a_folder_made_in_the_console_is_empty(service, tmp_path):
    def with_marker(request):
        """SeaweedFS keeps the marker as a folder, where AWS lists it as an object."""
        status, headers, body = request.forward()
        if f"<Prefix>{key}</Prefix>".encode() in body and f"<Key>{key}<".encode() not in body:
            marker = f"<Contents><Key>{key}</Key><Size>0</Size></Contents></ListBucketResult>"
            body = body.replace(b"</ListBucketResult>", marker.encode())
        request.answer(status, headers | {"Content-Length": len(body)}, body)

    key = service.root.removeprefix("lab/") + "/"
    service.fs.call_s3("put_object", Bucket="lab", Key=key)
    service.proxy.on("GET", "list-type", with_marker, ALWAYS)
    assert fsspec.filesystem("s3").ls(service.root) == [f"{service.root}/"]
    store = dospa.import_data(service.folder.url, FRAME)
    assert identity(store) == identity(dospa.import_data(tmp_path / "store", FRAME))


@on_s3
def test_the_next_import_removes_the_copy_of_a_killed_one(service, start, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    FRAME.to_csv(table := tmp_path / "table.csv", index=False)
    service.proxy.on("PUT", "train/x", stall := Stall())
    arguments = "import", "--out", service.folder, "--train", table
    killed = start(*DOSPA, *arguments, env={"TMPDIR": temporary})
    killed.until(stall.arrived.is_set, "the first block")
    killed.kill()
    stall.release()
    assert list(temporary.glob(".*.partial/*"))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    dospa.import_data(service.folder.url, table)
    assert not list(temporary.glob(".*.partial"))


@on_both
def test_a_scratch_url_with_brackets_is_removed(service, tmp_path):
    service.fs.pipe_file(f"{service.root}/a/theirs", b"1")
    dospa.import_data(tmp_path / "store", FRAME, scratch=service.folder.path("[a]"))
    assert any(method == "PUT" for method, _ in service.proxy.seen)
    assert service.fs.find(service.root) == [f"{service.root}/a/theirs"]


@on_both
def test_rows_are_appended_while_an_earlier_reader_goes_on(service):
    store = dospa.import_data(service.folder.url, FRAME[::2], protocol="prequential")
    reader = Store.open(store)
    dospa.import_data(store, FRAME[1::2], append=True)
    assert (reader.read("train", 0).in_order() == X[::2].astype("f4")).all()
    assert (Store.open(store).read("train", 0).in_order()[60:] == X[1::2].astype("f4")).all()
    assert not any((Folder.at(store) / ".journal").files())  # an empty folder may be listed


@on_both
def test_folders_and_globs_are_imported(service, tmp_path):
    for day in range(12):
        text = FRAME[10 * day : 10 * day + 10].to_csv(index=False).encode()
        service.fs.pipe_file(f"{service.root}/days/day{day}.csv", text)
    service.fs.pipe_file(f"{service.root}/days2/other.txt", b"not a table")
    expected = identity(dospa.import_data(tmp_path / "store", FRAME))
    for k, paths in enumerate((["days"], ["**/*.csv"], ["days/day0*", "days/day[1-9]*.csv"])):
        urls = [service.folder.path(path) for path in paths]
        assert identity(dospa.import_data(tmp_path / str(k), urls)) == expected


@on_s3
def test_after_ctrl_c_no_thread_waits_for_the_service(service, clock):
    service.folder.write("file", b"content")
    service.proxy.go_away()
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(DospaError, match="cannot read"):
            in_parallel(service.folder.read, ["file"] * 3)
    assert not clock.pauses
