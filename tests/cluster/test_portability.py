"""Nothing needs Linux. `.ci/other-versions` runs a longer job on other builds of Python."""

import sys

import pytest

from tests.cluster.harness import TINY
from tests.support import digests

# psutil and locket choose their code by the system, so they are loaded first.
LIKE_WINDOWS = """
import locket, os, psutil, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pty", "termios"]))
for module, name in (os, "memfd_create"), (os, "sched_getaffinity"), (signal, "pthread_sigmask"):
    vars(module).pop(name, None)
"""
SCRIPT = f"""
import json, dospa, dospa.cli.commands
for name in dospa.__all__:
    getattr(dospa, name)
keys = dict(data="infimnist", out="run", workers=2, **{TINY})
shared = dospa.dry_run(**keys)["shared_memory_bytes"] > 0
dospa.run(**keys)
print(json.dumps([shared, dospa.load_results("run").model_sha256.item()]))
"""


@pytest.mark.slow
def test_every_name_loads_and_a_run_works_without_the_modules_of_unix(start, run, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LIKE_WINDOWS)
    driver = start(sys.executable, "-c", SCRIPT, cwd=tmp_path, env={"PYTHONPATH": tmp_path})
    assert driver.result() == [True, digests(run(**TINY))["linear"]]
    assert not driver.stderr and (tmp_path / "run/report.html").exists()
