"""Start a cluster once, run several specs on it, and compare them in one report.

On a queue or a cloud this saves waiting for machines between runs.
"""

import argparse

import dospa

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("profile")
parser.add_argument("specs", nargs="+")
parser.add_argument("--examples", help="override the specs' lengths")
arguments = parser.parse_args()

plans = [dospa.dry_run(spec, examples=arguments.examples) for spec in arguments.specs]
with dospa.connect(arguments.profile, max(plan["useful_workers"] for plan in plans)) as client:
    for spec in arguments.specs:
        dospa.run(spec, examples=arguments.examples, cluster=client)
print(dospa.write_report([plan["out"] for plan in plans]))
