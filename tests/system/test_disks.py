"""Disks that are full, that cannot be written, and that many workers fill at once."""

import re
import shutil
import subprocess
import sys

import pytest

import dospa
from dospa.data.source import BLOCK
from tests.cluster.harness import LONG, TINY, digests_in, needs_root, run_command, undisturbed
from tests.data.files import blobs, documents
from tests.support import ROOT, digests

pytestmark = pytest.mark.system


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200M", "none", path], check=True)
    yield path
    subprocess.run(["umount", "--lazy", path], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "ballast").open("ab", 0) as file:
        for _ in range(1000):
            file.write(bytes(2**20))


@needs_root
@pytest.mark.parametrize("stage", ["Generating", "Training"])
def test_a_full_disk_is_one_message_and_the_run_resumes(run, client, disk, stage):
    def fill_midway(event):
        if event.text == stage and event.done >= 2 * BLOCK:
            fill(disk)

    keys = LONG | {"out": disk / "run", "data": None}
    midway = f"^cannot write {disk}/run/.*: No space left"
    refusal = f"^not enough space on the disk: {disk}/run/data.zarr needs about"
    # The second time it is full from the start, and the rest of a store is refused at once.
    for message in (midway, refusal if stage == "Generating" else midway):
        with pytest.raises(dospa.DospaError, match=message):
            run(progress=fill_midway, **keys)
        assert not [*disk.rglob("*.partial"), *disk.glob("run/.claim-*")]
    (disk / "ballast").unlink()
    assert digests(run(**keys)) == undisturbed(client)


@needs_root
def test_a_store_that_cannot_fit_is_refused_at_once(client, disk):
    with pytest.raises(dospa.DospaError, match="not enough space on the disk"):
        dospa.generate(disk / "store", "2M", cluster=client)
    assert not list(disk.iterdir())


@needs_root
def test_a_finished_store_can_be_asked_for_again_on_a_read_only_disk(client, store, disk):
    shutil.copytree(store, disk / "digits")
    inputs = {disk / "dense": blobs(["cat", "dog"]), disk / "sparse": documents(100)}
    for out, arrays in inputs.items():
        dospa.import_data(out, *arrays)
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert dospa.generate(disk / "digits", 1000, cluster=client) == f"{disk}/digits"
    for out, arrays in inputs.items():
        assert dospa.import_data(out, *arrays) == str(out)
    with pytest.raises(dospa.DospaError, match="Read-only file system"):
        dospa.generate(disk / "digits", 80_000, cluster=client)
    with pytest.raises(dospa.DospaError, match="other data"):
        dospa.import_data(disk / "dense", *blobs(["cat", "eel"]))


def test_four_workers_compile_each_kernel_once_and_a_second_run_none(start, run, tmp_path):
    spec = LONG | {"examples": 2000, "learners": ["dos-2"]}
    env = {"NUMBA_CACHE_DIR": tmp_path / "cache", "NUMBA_DEBUG_CACHE": 1, "PYTHONUNBUFFERED": 1}
    logs = []
    for out, workers in ((tmp_path / "first", 4), (tmp_path / "second", 1)):
        arguments = ["--data", "infimnist", "--workers", workers, "--out", out]
        driver = start(*run_command(tmp_path, *arguments, spec=spec), env=env)
        assert (driver.wait(), driver.messages) == (0, [f"Report: {out}/report.html"])
        assert ("Compiling kernels" in driver.stderr) == (not logs)
        assert digests(dospa.load_results(out)) == digests(run(**spec))
        logs.append(driver.stdout)
    saved = re.findall(r"data saved to '.*/(\w+\.\w+)-\d+\.py\d+\.\d+\.nbc", logs[0])
    assert "dos.train_dos" in saved and len(saved) == len(set(saved))
    assert "data loaded" in logs[1]
    assert "data saved" not in logs[1]


@needs_root
def test_a_read_only_install_with_no_cache_runs(start, run, disk, tmp_path):
    shutil.copytree(ROOT / "dospa", disk / "dospa", ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    env = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "PYTHONPATH"), disk)
    where = start(sys.executable, "-c", "import dospa; print(dospa.__file__)", env=env, cwd=disk)
    assert (where.wait(), where.stdout) == (0, f"{disk}/dospa/__init__.py\n")
    command = run_command(tmp_path, "--data", "infimnist", "--out", tmp_path / "run", spec=TINY)
    assert digests_in(start(*command, env=env, cwd=disk).result()) == digests(run(**TINY))
