"""Score the saved models of several runs on several stores, and print one CSV table."""

import argparse
import csv
import sys

import xarray

import dospa
from dospa import spreadsheet_safe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", nargs="+", required=True)
parser.add_argument("--stores", nargs="+", required=True)
parser.add_argument("--group", choices=["test", "train"], default="test")
parser.add_argument("--cluster", help="a scheduler's address or file, or a profile")
arguments = parser.parse_args()

scores = [
    dospa.evaluate(arguments.runs, store, group=arguments.group, cluster=arguments.cluster)
    for store in arguments.stores
]
by_store = xarray.concat(scores, "store").assign_coords(store=arguments.stores)
table = by_store.to_dataframe().dropna().reset_index()
csv.writer(sys.stdout).writerows(
    map(spreadsheet_safe, row) for row in [table.columns, *table.itertuples(index=False)]
)
