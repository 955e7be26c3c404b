"""Run the benchmarks, or the named ones, and print a Markdown table. Use an idle machine."""

import argparse
import compileall
import importlib
import sys
import tempfile
import traceback
from pathlib import Path

import dospa
from dospa.kernels.jit import cpu_name

PARTS = ["digits", "steps", "startup", "letter", "clicks", "texts", "regression", "prequential"]
PARTS += ["sparse", "memory", "stages", "other_steps", "study", "appending", "halving", "plan"]
PARTS += ["importing", "nystroem", "efficiency", "sharing", "latency", "scaling"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--scratch", help="a folder with 45 GB free; by default the temporary one")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"unknown parts: {', '.join(sorted(unknown))}")

# An installed package has its bytecode, as the peers have, even where Python is set to write none.
compileall.compile_dir(Path(dospa.__file__).parent, quiet=1)
print(f"{cpu_name()}\n\n| Measure | Measured | Against | Ratio | Errors |\n|---{'|---:' * 4}|")
status = 0
with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
    for part in arguments.parts or PARTS:
        try:
            for line in importlib.import_module(f"benchmarks.{part}").measure(Path(scratch)):
                print(line, flush=True)
        except Exception:  # one part's failure must not cost the figures of the others
            traceback.print_exc()
            status = 1
sys.exit(status)
