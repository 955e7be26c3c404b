"""Damage is never trained on, always found, and repaired without touching the rest."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import dospa
from dospa.data.source import BLOCK, DataInfo
from dospa.data.store import writer
from dospa.data.store.reader import Store, file_name
from dospa.data.stream import Stream
from dospa.storage.folder import Folder
from tests.support import dospa_command

ARRAYS = ["x", "label", "position", "manifest"]


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


HARMS = {
    "missing": lambda path, _: path.unlink(),
    "empty": lambda path, _: path.write_bytes(b""),
    "halved": lambda path, _: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "first bit": lambda path, _: flip(path, 0),
    "last bit": lambda path, _: flip(path, -1),
    "swapped": lambda path, other: shutil.copy(other, path),
}


@pytest.fixture
def copy(store, tmp_path):
    return Path(shutil.copytree(store, tmp_path / "copy.zarr"))


def harm(root, how, array, group="train", block=1):
    HARMS[how](root / file_name(group, array, block), root / file_name("train", array, 0))


def contents(root):
    return {p.relative_to(root): p.read_bytes() for p in Path(root).rglob("*") if p.is_file()}


def write_times(root):
    return {str(p.relative_to(root)): p.stat().st_mtime_ns for p in root.rglob("*") if p.is_file()}


@pytest.mark.parametrize("array", ARRAYS)
def test_every_harm_to_every_file_is_an_error_that_names_it(copy, store, array):
    name = file_name("train", array, 1)
    for how in HARMS:
        harm(copy, how, array)
        with pytest.raises(dospa.DospaError, match=f"train block 1 of {copy} is damaged: {name} "):
            Store.open(copy).read("train", 1)
        assert name in Store.open(copy).damage("train", 1)
        shutil.copy(Path(store) / name, copy / name)


@pytest.mark.parametrize(("group", "block"), [("train", 1), ("test", 0)])
def test_a_run_stops_at_damage_and_resumes_after_the_repair(run, client, copy, group, block):
    keys = {"learners": ["linear"], "pairs": ["0-1"], "examples": 70_001}
    harm(copy, "first bit", "x", group, block)
    with pytest.raises(dospa.DospaError, match=f"{group} block {block} of {copy} is damaged"):
        run(data=copy, out=copy.parent / "run", **keys)
    dospa.generate(copy, cluster=client)
    resumed = run(data=copy, out=copy.parent / "run", **keys)
    assert resumed.model_sha256.equals(run(**keys).model_sha256)


def test_verify_finds_all_damage_and_generate_repairs_only_that(client, copy, store):
    assert dospa.verify(copy, cluster=client) == []
    harm(copy, "halved", "x")
    harm(copy, "missing", "label", "test", 0)
    (copy / "train/x/zarr.json").unlink()
    flip(copy / "test/label/zarr.json", 20)
    faults = dospa.verify(copy, cluster=client)
    expected = ["test/label/zarr.json", "train/x/zarr.json", "train block 1", "test block 0"]
    assert [text in fault for text, fault in zip(expected, faults, strict=True)] == [True] * 4

    before = write_times(copy)
    dospa.generate(copy, cluster=client)
    sound = [file_name("train", array, 0) for array in ARRAYS]
    assert [write_times(copy)[name] for name in sound] == [before[name] for name in sound]
    assert contents(copy) == contents(store)


def test_altered_consolidated_metadata_is_found_and_repaired(client, copy, store):
    root = json.loads((copy / "zarr.json").read_text())
    root["consolidated_metadata"]["metadata"]["train/x"]["shape"][0] += BLOCK
    (copy / "zarr.json").write_text(json.dumps(root))
    (fault,) = dospa.verify(copy, cluster=client)
    assert f"{copy}/zarr.json" in fault
    dospa.generate(copy, cluster=client)
    assert contents(copy) == contents(store)


@pytest.mark.parametrize(
    "change", [{"n_train": "many"}, {"compression": "zip"}, {"n_test": None}, {"data": []}]
)
def test_nonsense_in_the_root_is_one_message(copy, change):
    root = json.loads((copy / "zarr.json").read_text())
    root["attributes"] |= change
    (copy / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(dospa.DospaError, match=f"{copy}/zarr.json is damaged"):
        Store.open(copy)


def test_the_verify_command_fails_on_damage(client, copy):
    harm(copy, "missing", "x")
    done = dospa_command("verify", copy, "--cluster", client.scheduler.address)
    assert done.returncode == 1
    assert "train block 1" in done.stdout


def interrupt(event):
    if event.done > BLOCK:
        raise KeyboardInterrupt


def test_an_unfinished_store_is_never_taken_for_a_whole_one(run, client, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        dospa.generate(tmp_path / "new", 80_000, cluster=client, progress=interrupt)
    with pytest.raises(dospa.DospaError, match="is unfinished"):
        run(data=tmp_path / "new")
    assert "is unfinished" in dospa.verify(tmp_path / "new", cluster=client)[0]
    assert not list(tmp_path.glob("new/*/x/zarr.json"))
    dospa.generate(tmp_path / "new", cluster=client)
    assert Store.open(tmp_path / "new").n_train == 80_000


def test_an_interrupted_extension_leaves_the_store_as_it_was(client, copy, store):
    def interrupt_late(event):
        if event.done > 3 * BLOCK:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dospa.generate(copy, 20 * BLOCK, cluster=client, progress=interrupt_late)
    assert contents(store).items() < contents(copy).items()
    assert dospa.verify(copy, cluster=client) == []
    dospa.generate(copy, cluster=client)
    assert xr.open_zarr(copy, group="train").sizes["example"] == 70_001


def test_a_kill_while_the_last_block_grows_is_repaired_to_the_old_length(client, copy, store):
    writer.begin(Store.open(copy).model_copy(update={"n_train": 9 * 10**9}))
    harm(copy, "halved", "x")
    dospa.generate(copy, cluster=client)
    assert contents(copy) == contents(store)


def test_an_extension_that_cannot_fit_is_refused_at_once(client, copy, store, small_disk):
    with pytest.raises(dospa.DospaError, match="not enough space"):
        dospa.generate(copy, "9e9", cluster=client)
    assert contents(copy) == contents(store)


def test_an_extended_store_is_the_longer_store(client, copy, tmp_path):
    length, first = 2 * BLOCK + 1, file_name("train", "x", 0)
    before = write_times(copy)[first]
    dospa.generate(copy, length, cluster=client)
    assert write_times(copy)[first] == before
    new = dospa.generate(tmp_path / "new", length, cluster=client)
    # The block that grew keeps its earlier rows in their places, and so has other bytes.
    extended, fresh = contents(copy), contents(new)
    assert extended.keys() == fresh.keys()
    assert all("/c/1" in str(name) for name in fresh if extended[name] != fresh[name])
    ours, theirs = (xr.open_zarr(s, group="train", chunks=None).load() for s in (copy, new))
    assert ours.sortby("position").equals(theirs.sortby("position"))
    assert np.array_equal(np.sort(ours.position), np.arange(length))


def test_a_block_of_zeros_reads(tmp_path):
    kind = {"classes": ("a", "b"), "n_features": 3, "dtype": "uint8", "period": 1}
    store = Store(
        folder=Folder.at(tmp_path),
        data=DataInfo(identity="0", description="zeros", **kind),
        n_train=1,
        n_test=1,
    )
    writer.begin(store)
    for group in ("train", "test"):
        writer.write_block(store, group, 0, np.zeros((1, 3), np.uint8), np.zeros(1, int))
    writer.finish(store)
    examples = Store.open(tmp_path).read("train", 0)
    assert (examples.in_order().tolist(), examples.label.tolist()) == ([[0, 0, 0]], [0])


def test_a_pair_fetches_its_own_chunks_once(store, monkeypatch):
    requests, real = [], Folder.read_ranges

    def counting(folder, ranges):
        found = real(folder, ranges)
        requests.append([(name, len(data)) for (name, *_), data in zip(ranges, found, strict=True)])
        return found

    monkeypatch.setattr(Folder, "read_ranges", counting)
    list(Stream(Store.open(store), BLOCK).read(0, BLOCK, np.array([4, 9])))
    name = file_name("train", "x", 0)
    small, chunks = requests  # two rounds
    assert len(small) == 4 and Counter(name for name, _ in chunks) == {name: 2}  # two classes
    assert sum(size for _, size in chunks) < 0.25 * (Path(store) / name).stat().st_size
