import pkgutil
import subprocess
import sys
from pathlib import Path

import dospa
from tests.support import ROOT


def test_imports_keep_to_the_layers():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_no_module_hides_a_public_name():
    assert not {module.name for module in pkgutil.iter_modules(dospa.__path__)} & {*dospa.__all__}
