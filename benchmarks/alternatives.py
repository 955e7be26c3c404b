"""The study behind docs/alternatives.md: `python -m benchmarks.alternatives [PART…]`.

`rates`, `tune` and `energy` see validation error only. `compare` scores the test set, and
`schemes` does for the settings that it has chosen on validation.
"""

import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from distributed import Client

import dospa
from benchmarks.common import digits_store
from dospa.data.infimnist import mnist
from dospa.models.select import load_models
from dospa.runs.output.regret_file import summarize_regret

SPECS = {"clean": "pipelines/alternatives.toml", "noisy": "pipelines/alternatives-noisy.toml"}
STREAMS = {"clean": None, "noisy": {"label_noise": 0.1}}
VALIDATION = {"validation": 10_000, "evaluation": {"shortest": 2**30}}
RATES = [0.003, 0.01, 0.03, 0.1, 0.15, 0.2, 0.3, 0.5, 1]
# Every method that has a setting gets five values of its most important one.
GRIDS = [
    {"kind": "linear/variant=pa1", "c": [0.03, 0.1, 0.3, 1, 3]},
    {"kind": "arow", "r": [0.01, 0.1, 1, 10, 100]},
    {"kind": "fm-8", "rate": [0.03, 0.1, 0.3, 1, 3]},
    {"kind": "kernel-pa/variant=pa1", "gamma": [0.125, 0.25, 0.5, 1, 2]},
    {"kind": "svm/basis=100", "gamma": [0.25, 0.5, 1, 2, 4]},
    {"kind": "dos-8/variant=pa1", "c": [0.003, 0.01, 0.03, 0.1, 0.3]},
    {"kind": "dos-8/variant=sgd", "rate": [0.01, 0.03, 0.1, 0.3, 1]},
]
Run = Callable[..., xr.Dataset]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main_errors(results: xr.Dataset) -> xr.DataArray:
    """(learner, test point), of `tail` where a learner has it."""
    return results.test_error.sel(model="tail").fillna(results.test_error.sel(model="last"))


def print_finals(label: str, results: xr.Dataset) -> None:
    errors = main_errors(results).isel(test_point=-1)
    for name in results.learner.values:
        online = results.cumulative_error.sel(learner=name)[-1]
        print_row(label, f"`{name}`", f"{online:.2%}", f"{errors.sel(learner=name):.2%}")


def rates(run: Run, client: Client) -> None:
    learners = [{"kind": "dos-8/variant=sgd", "rate": RATES}, "dos-8", "dos-8/variant=polyak"]
    for label, stream in STREAMS.items():
        print_finals(label, run(learners=learners, stream=stream, **VALIDATION))


def tune(run: Run, client: Client) -> None:
    for label, stream in STREAMS.items():
        print_finals(label, run(learners=GRIDS, examples="1M", stream=stream, **VALIDATION))


def _mean_energies(fitted: Any) -> tuple[float, float]:
    """The last iterate's ‖Uz‖² + ‖Vz‖² over its pairs' digits, and that of their mean alone."""
    x, label = mnist.images("train")[:5000], mnist.labels("train")[:5000]
    Z = dospa.to_dense(fitted.features.packer(fitted.info, fitted.fitted)(x, np.arange(len(x))))
    both = zip(fitted.problem, fitted.models["last"], strict=True)
    projections = [factors @ Z[np.isin(label, pair)].T for pair, factors in both]
    whole = np.mean([np.sum(p**2, axis=(0, 1)).mean() for p in projections])
    return whole, np.mean([np.sum(p.mean(axis=-1) ** 2) for p in projections])


def energy(run: Run, client: Client) -> None:
    learners = [{"kind": "dos-8", "variant": ["pa", "flow", "polyak", "sgd"]}]
    centred = {"kind": "pca", "components": 127, "whitening": 0}
    for label, features in {"pixels": "pixels", "centred": centred}.items():
        results = run(learners=learners, features=features, **VALIDATION)
        for fitted in load_models(results.attrs["folder"]):
            own = results.sel(learner=fitted.name).isel(point=-1, test_point=-1)
            errors = f"{own.cumulative_error:.2%}", f"{own.test_error.sel(model='tail'):.2%}"
            energies = (f"{value:.1f}" for value in _mean_energies(fitted))
            print_row(label, f"`{fitted.name}`", *errors, f"{own.step_size.mean():.3f}", *energies)


def _mean_and_spread(rates: Iterable[float]) -> str:
    percents = 100 * np.array(list(rates))
    return f"{percents.mean():.2f} ± {percents.std(ddof=1):.2f}"


def _error_after(seconds: float, results: xr.Dataset, name: str) -> float:
    """Between test points, the error is interpolated on logarithmic axes."""
    times = results.train_seconds.sel(learner=name, point=results.test_point)
    errors = main_errors(results).sel(learner=name)
    return np.exp(np.interp(np.log(seconds), np.log(times), np.log(errors), left=np.nan))


def compare(run: Run, client: Client) -> None:
    for label, spec in SPECS.items():
        results = run(spec)
        times = results.train_seconds.isel(point=-1)
        print(f"\n{label}: equal time is {times.min():.2f} s, the quickest learner's\n")
        for family in dict.fromkeys(results.family.values):
            own = results.sel(learner=results.family == family)
            print_row(
                f"`{family}`",
                _mean_and_spread(own.cumulative_error.isel(point=-1)),
                _mean_and_spread(main_errors(own).isel(test_point=-1)),
                f"{own.train_seconds.isel(point=-1).mean():.1f} s",
                _mean_and_spread(_error_after(times.min(), results, n) for n in own.learner.values),
            )


def schemes(run: Run, client: Client) -> None:
    """Rank 16 in each scheme, with three seeds of PA and of the best gradient rule."""
    chosen = {}
    for scheme in "ovo", "ovr", "joint":
        variants = ["sgd", "softmax"] if scheme == "joint" else ["sgd"]
        grid = [{"kind": "dos-16", "variant": variants, "rate": [0.05, 0.15, 0.3, 0.5]}]
        tuned = run(learners=grid, multiclass=scheme, examples="1M", **VALIDATION)
        print_finals(scheme, tuned)
        best = main_errors(tuned).isel(test_point=-1).idxmin("learner").item()
        learners = [{"kind": name, "seed": [0, 1, 2]} for name in ("dos-16", best)]
        chosen[scheme] = run(learners=learners, multiclass=scheme)
    least = min(float(results.train_seconds.isel(point=-1).min()) for results in chosen.values())
    print(f"\nequal time is {least:.2f} s, the quickest learner's\n")
    for scheme, results in chosen.items():
        for family in dict.fromkeys(results.family.values):
            own = results.sel(learner=results.family == family)
            print_row(
                f"`{scheme}`",
                f"`{family}`",
                _mean_and_spread(main_errors(own).isel(test_point=-1)),
                f"{own.train_seconds.isel(point=-1).mean():.1f} s",
                _mean_and_spread(_error_after(least, results, n) for n in own.learner.values),
                f"{own.test_log_loss.sel(model='tail').mean():.3f}",
            )


def regret(run: Run, client: Client) -> None:
    """All DoS rules against one comparator, which has had the stream three times."""
    rules = [{"kind": "dos-8", "variant": ["pa", "polyak", "sgd"]}]
    for label, stream in STREAMS.items():
        keys = {"stream": stream, "evaluation": VALIDATION["evaluation"]}
        for learners, best in ((rules, "dos-8/variant=sgd"), ("linear,perceptron,arow", "arow")):
            against = run(learners=best, passes=3, **keys).attrs["folder"]
            folder = run(learners=learners, **keys).attrs["folder"]
            found = dospa.regret(folder, against=against, model="tail", save=False, cluster=client)
            for name, own in summarize_regret(found)["learners"].items():
                sums = (f"{own[key]:,.0f}" for key in ("hinge_loss", "comparator_loss", "regret"))
                print_row(label, f"`{name}`", *sums, f"{own['growth'] or np.nan:.2f}")


def main() -> None:
    parts = {part.__name__: part for part in (rates, tune, energy, compare, schemes, regret)}
    with tempfile.TemporaryDirectory() as scratch, dospa.connect() as client:
        store = digits_store(Path(scratch), 2_000_000)

        def run(spec: str | None = None, **keys: Any) -> xr.Dataset:
            out = tempfile.mkdtemp(dir=scratch)
            try:
                return dospa.run(spec, data=store, out=out, cluster=client, report=False, **keys)
            except dospa.LearnerError as error:  # a setting that diverges is a result too
                print(error)
                return error.results

        for name in sys.argv[1:] or parts:
            print(f"\n## {name}\n")
            parts[name](run, client)


if __name__ == "__main__":
    main()
