"""The SVM's solvers against each other, plain SGD and scikit-learn's `SVC`, on 4s and 9s.

Prints a table, and draws docs/figures/solvers.svg. One core; set-up is timed and scoring is not.
"""

import contextlib
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.preprocessing import normalize
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from dospa.data.infimnist.generator import Infimnist
from dospa.data.stream import Stream
from dospa.learners.svm.machine import Machine, MachineOptions
from dospa.report.figures.canvas import house_style
from dospa.report.figures.drawing import log_axis

# Examples, budget and seconds allowed. The kernel matrix of 64,000 would take 33 GB.
SIZES = [(2_000, None, 3), (8_000, None, 15), (64_000, 1_000, 25)]
SOLVERS = {
    "newton": ("#222222", {"solver": "newton"}),
    "lbfgs": ("#E69F00", {"solver": "lbfgs"}),
    "olbfgs": ("#0072B2", {"solver": "olbfgs", "max_iter": 10_000}),
    "olbfgs, raw": ("#56B4E9", {"solver": "olbfgs", "max_iter": 10_000, "precondition": False}),
    "gd": ("#009E73", {"solver": "gd", "max_iter": 100_000}),
    "SGD": ("#CC79A7", {"solver": "olbfgs", "max_iter": 10_000}),
}
SGD_STEP = 4.0  # about the inverse of the largest curvature, in preconditioned coordinates
PAIR = np.array([4, 9])
Data = tuple[np.ndarray, np.ndarray]


def labelled(parts: list) -> Data:
    x = normalize(np.concatenate([part.in_order() for part in parts]).astype(np.float64))
    return x, np.where(np.concatenate([part.label for part in parts]) == 4, 1.0, -1.0)


def plain_sgd(machine: Machine, x: np.ndarray | None, y: np.ndarray, watch: Callable) -> None:
    w, tau = np.zeros(len(machine.basis)), machine.options.tau
    for t, batch in enumerate(machine.mini_batches(x, y, np.random.RandomState(0))):
        w = w - SGD_STEP * tau / (tau + t) * batch.value_and_gradient(w)[1] / len(batch.y)
        watch(w)


def trace(name: str, train: Data, budget: int | None, limit: float) -> tuple[list, np.ndarray]:
    """Times on a geometric grid, and σ at each."""
    x, y = train
    machine, times, iterates = Machine(MachineOptions(**SOLVERS[name][1]), x[:budget]), [], []

    def watch(w: np.ndarray) -> None:
        now = time.perf_counter() - started
        if len(times) > 1 and times[-1] < 1.15 * times[-2]:
            del times[-1], iterates[-1]
        times.append(now)
        iterates.append(w.copy())
        if now > limit:
            raise TimeoutError

    started = time.perf_counter()
    with contextlib.suppress(TimeoutError):
        if name == "SGD":
            plain_sgd(machine, x if budget else None, y, watch)
        else:
            machine.fit(x if budget else None, y, np.random.RandomState(0), watch)
    return times, np.array([machine.to_sigma(w) for w in iterates])


def fit_svc(train: Data) -> tuple[float, SVC]:
    started = time.perf_counter()
    peer = SVC(C=10, gamma=2.0, cache_size=4000).fit(*train)
    return time.perf_counter() - started, peer


def compare(train: Data, test: Data, budget: int | None, limit: float, axes: np.ndarray) -> None:
    (x, y), kernel = train, MachineOptions().kernel_function
    traces = {name: trace(name, train, budget, limit) for name in SOLVERS}
    train_rows, test_rows = kernel(x, x[:budget]), kernel(test[0], x[:budget])
    risks, errors = {}, {}
    for name, (_, sigmas) in traces.items():
        scores = sigmas @ train_rows.T
        penalty = 0.05 * np.vecdot(sigmas, scores[:, : sigmas.shape[1]])
        risks[name] = penalty + np.sum(np.maximum(0, 1 - y * scores) ** 2, axis=1)
        errors[name] = 100 * np.mean(test[1] * (sigmas @ test_rows.T) <= 0, axis=1)
    optimum = min(risk.min() for risk in risks.values())
    for name, (times, _) in traces.items():
        gap, times = risks[name] / optimum - 1, np.array(times)
        axes[0].loglog(times, np.maximum(gap, 1e-5), color=SOLVERS[name][0], label=name)
        axes[1].semilogx(times, errors[name], color=SOLVERS[name][0])
        goals = gap < 0.01, errors[name] <= errors["newton"][-1] + 0.2
        reached = [f"{times[met][0]:.2g} s" if met.any() else "not reached" for met in goals]
        last = f"{gap[-1]:.1e} | {errors[name][-1]:.2f}%"
        print(f"| {len(y):,} | {name} | {' | '.join(reached)} | {last} |")

    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            spent, peer = pool.apply_async(fit_svc, (train,)).get(2 * limit)
        except multiprocessing.TimeoutError:
            print(f"| {len(y):,} | SVC | | unfinished after {2 * limit} s | | |", flush=True)
            return
    scores = kernel(test[0], peer.support_vectors_) @ peer.dual_coef_[0] + peer.intercept_
    error = 100 * np.mean(test[1] * scores <= 0)
    axes[1].plot(spent, error, "D", color="#D55E00", label="SVC")
    print(f"| {len(y):,} | SVC | | ends at {spent:.2g} s | | {error:.2f}% |", flush=True)


def main() -> None:
    stream = Stream(Infimnist(), 330_000)
    x, y = labelled([part for *_, part in stream.read(0, stream.length, PAIR)])
    test = labelled([stream.read_evaluation(False, PAIR, 0)])
    print("| Examples | Solver | Gap under 1% | Near Newton's error | Last gap | Last error |")
    print("|---:|---|---:|---:|---:|---:|")
    with house_style(), threadpool_limits(1):
        figure = Figure(figsize=(10, 5.5), layout="constrained")
        grid = figure.subplots(2, len(SIZES), sharex="col", sharey="row")
        for (size, budget, limit), axes in zip(SIZES, grid.T, strict=True):
            compare((x[:size], y[:size]), test, budget, limit, axes)
            axes[0].set_title(
                f"{size:,} examples, " + (f"budget {budget:,}" if budget else "full expansion")
            )
            axes[1].set_ylim(0, 5)
            log_axis(axes[0], "x", "")
            log_axis(axes[1], "x", "Seconds, set-up included")
        grid[0, 0].set(ylabel="J / optimum − 1")
        grid[0, 0].yaxis.set_major_formatter("{x:g}")
        grid[1, 0].set(ylabel="Test error (%)")
        lines = [*grid[0, 0].lines, grid[1, 0].lines[-1]]
        figure.legend(handles=lines, loc="outside lower center", ncols=len(lines), frameon=False)
        figure.savefig(
            Path(__file__).parent.parent / "docs/figures/solvers.svg", metadata={"Date": None}
        )


if __name__ == "__main__":
    main()
