"""Draw the three figures of the DoS slides from a run, each one column wide, for LaTeX."""

import argparse
import re
from pathlib import Path

import matplotlib.pyplot as plt

import dospa

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", help="a finished run, such as that of published-100M.toml")
parser.add_argument("out", nargs="?", default="paper", type=Path)
arguments = parser.parse_args()

results = dospa.load_results(arguments.run)
names = [name for name in results.family.values if re.fullmatch(r"linear|dos-\d+", name)]
if not names:
    parser.error("the run has no learner named linear or dos-RANK")
labels = {name: name.replace("dos-", "rank ") for name in names}
chosen = {"learners": list(labels), "labels": labels}
dospa.write_report(arguments.run, arguments.out / "report.html", **chosen)  # for the table

plt.rcParams.update(
    {"font.size": 8, "font.family": "serif", "pdf.fonttype": 42, "grid.color": "0.9"}
)
for file, figure, models in [
    ("cumulative.pdf", "cumulative_error", None),
    ("last.pdf", "test_error", ["last"]),
    ("averaged.pdf", "test_error", ["average"]),
]:
    page, ax = plt.subplots(figsize=(3.25, 2.7), layout="constrained")
    dospa.plot(results, figure, models=models, ax=ax, **chosen)
    ax.legend(loc="lower center", bbox_to_anchor=(0.45, 1), ncols=3, frameon=False)
    page.savefig(arguments.out / file)
