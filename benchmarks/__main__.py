"""Run the benchmarks, or the named ones, and print a Markdown table. Use an idle machine."""

import argparse
import importlib
import tempfile
from pathlib import Path

from dospa.kernels.jit import cpu_name

PARTS = ["steps", "stages", "throughput", "scaling", "efficiency", "latency", "planning"]
PARTS += ["other_steps", "measures", "sharing", "memory", "startup", "nystroem", "importing"]
PARTS += ["sparse", "large_table", "plan", "study", "halving", "appending"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--scratch", help="a folder with 30 GB free; by default the temporary one")
arguments = parser.parse_args()
if unknown := set(arguments.parts) - set(PARTS):
    parser.error(f"unknown parts: {', '.join(sorted(unknown))}")

print(f"{cpu_name()}\n\n| Measure | Measured | Against | Ratio |\n|---|---:|---:|---:|")
with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
    for part in arguments.parts or PARTS:
        for line in importlib.import_module(f"benchmarks.{part}").measure(Path(scratch)):
            print(line, flush=True)
