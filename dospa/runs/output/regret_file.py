"""The regret of a run's learners as a file, and its final figures."""

from typing import Any

import numpy as np
import xarray as xr

from dospa.runs.output.folder import REGRET
from dospa.runs.output.results import text, with_parts
from dospa.storage import tensor_file
from dospa.storage.folder import Folder

EXPLANATION = (
    "The comparator is a fixed model, with each part's scores scaled to fit the whole stream in"
    " hindsight. The best fixed model can only do better, so each regret is a lower bound."
)
GROWTH_SPAN = 8


def write_regret(folder: Folder, regret: xr.Dataset) -> None:
    numbers = {str(k): v.values for k, v in regret.variables.items() if v.dtype.kind in "if"}
    header = {
        "dims": {name: variable.dims for name, variable in regret.variables.items()},
        "texts": {k: v.values.tolist() for k, v in regret.variables.items() if k not in numbers},
    }
    if folder.exists(REGRET):
        read_regret(folder)  # refuses a file that dospa did not make
    folder.write(REGRET, tensor_file.encode("regret", header, {"regret": numbers}), durable=True)


def read_regret(folder: Folder) -> xr.Dataset:
    header, sections = tensor_file.decode("regret", folder.read(REGRET), folder.path(REGRET))
    values = sections["regret"] | {name: text(items) for name, items in header["texts"].items()}
    return xr.Dataset({name: (dims, values[name]) for name, dims in header["dims"].items()})


def regret_of(folder: Folder, results: xr.Dataset) -> xr.Dataset | None:
    """What `dospa regret` saved, for the learners that have not been trained further since."""
    if not folder.exists(REGRET):
        return None
    regret = read_regret(folder)
    digests = dict(zip(results.learner.values, results.model_sha256.values, strict=True))
    is_current = [digests.get(name) for name in regret.learner.values] == regret.model_sha256.values
    return regret.isel(learner=is_current) if is_current.any() else None


def summarize_regret(regret: xr.Dataset) -> dict[str, Any]:
    """Sums over the parts. `growth` is the p in regret ∝ Tᵖ, fitted from T/8 to T."""
    points, learners = regret.point.values, {}
    earlier = np.abs(np.log(points * GROWTH_SPAN / points[-1])).argmin()
    for name in regret.learner.values:
        one = with_parts(regret).sel(learner=name)
        sums = {str(k): v.values.sum(axis=0) for k, v in one.items() if v.dims == ("part", "point")}
        final = {key: None if np.isnan(v[-1]) else v[-1].item() for key, v in sums.items()}
        before, growth = sums["regret"][earlier], None
        if min(before, sums["regret"][-1]) > 0 and points[earlier] < points[-1]:
            growth = float(np.log(final["regret"] / before) / np.log(points[-1] / points[earlier]))
        learners[str(name)] = {"comparator": one.comparator.item(), **final, "growth": growth}
    return {"examples": int(points[-1]), "explanation": EXPLANATION, "learners": learners}
