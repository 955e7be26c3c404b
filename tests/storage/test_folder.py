import ntpath
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from dospa import DospaError
from dospa.storage import urls
from dospa.storage.folder import Folder, folder_and_name
from dospa.storage.urls import resolve


def test_locations_mean_the_same_everywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for location in ("a", Path("a"), "./b/../a/", f"file://{tmp_path}/a"):
        assert resolve(location) == f"{tmp_path}/a"
    assert resolve("s3://bucket/a/") == "s3://bucket/a"


def test_a_step_up_from_a_link_goes_where_the_system_goes(tmp_path):
    (tmp_path / "far/inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to("far/inner")
    Folder.at(f"{tmp_path}/link/../x.zarr").write("file", b"content")
    assert (tmp_path / "far/x.zarr/file").read_bytes() == b"content"
    assert resolve(tmp_path / "link/x.zarr") == f"{tmp_path}/link/x.zarr"


@pytest.mark.parametrize("path", [r"C:\data\x.zarr", "C:/data/x.zarr", "file:///C:/data/x.zarr"])
def test_a_windows_path_is_not_a_url(path, monkeypatch):
    monkeypatch.setattr(urls, "os", SimpleNamespace(sep="\\", path=ntpath, fspath=os.fspath))
    assert Folder.at(path).is_local
    assert folder_and_name(path) == (Folder("C:/data"), "x.zarr")
    assert folder_and_name(r"C:\x.zarr") == (Folder("C:/"), "x.zarr")


def test_a_url_that_lost_a_slash_does_not_become_a_folder():
    with pytest.raises(DospaError, match="two slashes"):
        resolve(Path("s3://bucket/a"))


@pytest.mark.parametrize("url", ["s3://key:hunter2@bucket/a", "s3://bucket/a?token=hunter2"])
def test_credentials_in_a_url_are_refused_without_being_repeated(url):
    with pytest.raises(DospaError, match="credentials") as refusal:
        resolve(url)
    assert "hunter2" not in str(refusal.value)


def test_an_unknown_protocol_is_one_message():
    with pytest.raises(DospaError, match="cannot open nonsense://a"):
        Folder.at("nonsense://a").names()


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    folder = Folder.at(tmp_path)
    folder.write("file", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(DospaError, match=f"cannot write {tmp_path}/file: Input/output error"):
        folder.write("file", b"new", durable=True)
    assert (folder.names(), folder.read("file")) == (["file"], b"old")


def no_links(*_):
    raise PermissionError


@pytest.mark.parametrize("link", [os.link, no_links])
def test_create_never_replaces(tmp_path, link, monkeypatch):
    monkeypatch.setattr(os, "link", link)
    folder = Folder.at(tmp_path)
    folder.create("file", b"first")
    with pytest.raises(FileExistsError):
        folder.create("file", b"second")
    assert (folder.names(), folder.read("file")) == (["file"], b"first")


def test_only_our_own_partial_files_are_cleared(tmp_path):
    folder, theirs = Folder.at(tmp_path), [f"film.{'a' * 32}.partial", "notes.partial"]
    for name in (*theirs, f"deep/.{'a' * 32}.partial"):
        folder.write(name, b"")
    folder.remove_partial_files()
    assert sorted(folder.files()) == theirs


def test_a_durable_file_is_followed_to_the_disk_by_its_name(tmp_path, monkeypatch):
    synced, target = [], tmp_path / "new/file"
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), target.exists())))
    Folder.at(tmp_path).write("new/file", b"content", durable=True)
    expected = [(tmp_path, False), (target, False), (target.parent, True)]
    assert [(s.st_ino, seen) for s, seen in synced] == [(p.stat().st_ino, e) for p, e in expected]


def test_ranges_of_a_local_file_are_its_slices(tmp_path):
    (tmp_path / "file").write_bytes(content := bytes(range(100)))
    spans = [(0, None), (10, 20), (-7, None), (-500, None), (90, 500), (200, 300), (5, 5)]
    found = Folder.at(tmp_path).read_ranges([("gone", 0, 1), *(("file", *s) for s in spans)])
    assert found == [None, *(content[start:stop] for start, stop in spans)]
