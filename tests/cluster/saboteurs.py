"""Linear learners that misbehave, or that take notes, named in specs as `module:Class`."""

import os
import signal
import threading
import time
from typing import ClassVar

import numpy as np
from distributed import get_worker
from threadpoolctl import threadpool_info

import dospa
from dospa.learners.pa import linear

# Of this worker process.
batch_starts = []
blas_threads = set()
mended = False
roll_call = None
answered = set()
pairs_by_worker = {}


class Linear(linear.Linear):
    releases_gil: ClassVar = False  # so that every worker gets tasks


def name(kind):
    return f"{__name__}:{kind.__name__}"


def take_notes():
    notes = list(batch_starts), set(blas_threads)
    batch_starts.clear()
    blas_threads.clear()
    return notes


def mend(value):
    global mended
    mended = value


class Watched(Linear):
    def train(self, setup, state, batch):
        if not batch_starts:
            blas_threads.update(library["num_threads"] for library in threadpool_info())
        batch_starts.append(batch.start)
        return super().train(setup, state, batch)


class _Saboteur(Linear):
    """Strikes at the pair 4-9 in the third block."""

    def train(self, setup, state, batch):
        pairs = batch.pairs.array.tolist()
        if [4, 9] in pairs and batch.start >= 150_000 and not mended:
            self.strike(state, pairs.index([4, 9]))
        return super().train(setup, state, batch)


class Failing(_Saboteur):
    def strike(self, state, pair):
        raise KeyError("no such luck")


class Deadly(_Saboteur):
    def strike(self, state, pair):
        os.kill(os.getpid(), signal.SIGKILL)


class Overflowing(_Saboteur):
    def strike(self, state, pair):
        state["weights"][pair] = np.inf


class Flaky(Linear):
    """Fails once on each worker after it has changed its state, so that the task runs again."""

    def train(self, setup, state, batch):
        counts = super().train(setup, state, batch)
        if batch.start >= 150_000 and not mended:
            mend(True)
            raise OSError("a passing fault")
        return counts


class Waiting(Linear):
    """Holds each thread at the barrier `roll_call`, until that has been full once."""

    def train(self, setup, state, batch):
        if len(answered) < roll_call.parties and threading.get_ident() not in answered:
            answered.add(threading.get_ident())
            roll_call.wait()
        return super().train(setup, state, batch)


class Sleepy(Linear):
    """Takes `seconds` for a million positions of a pair, or four times that on worker `slow`."""

    seconds: float = 1.0
    slow: str = ""

    def train(self, setup, state, batch):
        worker = str(get_worker().name)
        pairs_by_worker.setdefault(self.seed, []).append((worker, len(batch.pairs)))
        work = len(batch.pairs) * (batch.stop - batch.start) / 1e6
        time.sleep(self.seconds * work * (4 if worker == self.slow else 1))
        return super().train(setup, state, batch)


class Unstartable(Linear):
    def start(self, setup, pairs):
        raise KeyError("no start")


class Unscorable(Linear):
    def score(self, setup, weights, pairs, rows):
        return super().score(setup, weights, pairs, rows).T


class Unsavable(Linear):
    def export_state(self, setup, state):
        raise KeyError("no file")


class Unprepared(Linear):
    needs_sample = True

    def prepare(self, setup, sample):
        raise KeyError("no sample")


class BrokenSource(dospa.Source):
    @property
    def info(self):
        about = {"identity": "broken", "description": "broken", "classes": ("a", "b")}
        return dospa.DataInfo(**about, n_features=1, dtype="uint8")

    def length(self, group):
        return 2 * 65_536

    def examples(self, group, start, stop):
        if start:
            raise KeyError("no second block")
        return np.ones((stop, 1)), np.arange(stop) % 2
