"""Generate a store from a recipe, verify it, and count its classes as any xarray user would."""

import argparse

import dask.array
import xarray

import dospa

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("recipe")
parser.add_argument("--examples", help="override the recipe's length")
arguments = parser.parse_args()

store = dospa.generate(recipe=arguments.recipe, examples=arguments.examples)
if faults := dospa.verify(store):
    raise SystemExit("\n".join(faults))

train = xarray.open_zarr(store, group="train")
counts = dask.array.bincount(train.label.data, minlength=train.sizes["class"]).compute()
print(f"{store}: {train.attrs['source']}")
for name, count in zip(train.class_name.values, counts, strict=True):
    print(f"{name}: {count:,}")
