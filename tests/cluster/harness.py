"""Real processes for tests that disturb a run, and the small experiment that they all share."""

import contextlib
import functools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
import tomli_w

import dospa
from tests.support import DOSPA, digests

DASK = [sys.executable, "-m", "dask"]
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
TINY = {"examples": 2000, "learners": ["linear"], "pairs": ["4-9"]}
# Long enough to be disturbed in the middle: ten blocks, with a checkpoint after each segment.
LONG = {
    "examples": 600_001,
    "learners": ["linear", "dos-2"],
    "pairs": ["4-9", "3-5", "3-8", "7-9"],
    "checkpoint_seconds": 0,
}

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@functools.cache
def undisturbed(client):
    """The digests of `LONG` when nothing goes wrong."""
    with tempfile.TemporaryDirectory() as out:
        return digests(dospa.run(data="infimnist", out=out, cluster=client, report=False, **LONG))


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def summary_of(run):
    path = Path(run) / "summary.json"
    return json.loads(path.read_text()) if path.exists() else {"examples": 0, "complete": False}


def digests_in(summary):
    return {name: learner["model_sha256"] for name, learner in summary["learners"].items()}


def is_running(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Process:
    """A command in a process group of its own, as a shell would start it."""

    def __init__(self, command, output, errors, env=None, **options):
        self._output, self._errors = output, errors
        self._popen = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            env=os.environ | {key: str(value) for key, value in (env or {}).items()},
            start_new_session=True,
            # A test run in the background ignores Ctrl-C, and would pass that on.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )
        self.pid = self._popen.pid

    @property
    def stdout(self):
        return Path(self._output.name).read_text()

    @property
    def stderr(self):
        return Path(self._errors.name).read_text()

    @property
    def messages(self):
        """Standard error without the lines that only tell of progress."""
        counts = ("Training: ", "Generating: ", "Verifying: ", "Compiling kernels")
        counts += ("The report so far", "    learner  ", "    linear  ", "    dos-")
        return [line for line in self.stderr.splitlines() if line and not line.startswith(counts)]

    def group(self):
        members = []
        for process in psutil.process_iter():
            with contextlib.suppress(ProcessLookupError):
                if os.getpgid(process.pid) == self.pid and is_running(process):
                    members.append(process)
        return members

    def workers(self):
        return [p for p in self.group() if "--multiprocessing-fork" in p.cmdline()]

    def until(self, condition, what):
        """Wait for something that must happen while the command runs."""

        def happened():
            assert self._popen.poll() is None, f"ended before {what}:\n{self.stderr}"
            return condition()

        return wait_until(happened, what)

    def until_it_says(self, text):
        self.until(lambda: text in self.stderr, repr(text))

    def wait(self):
        try:
            return self._popen.wait(180)
        except subprocess.TimeoutExpired:
            pytest.fail(f"the command did not end:\n{self.stderr}")

    def result(self):
        """What a command that must succeed printed for `--json`."""
        assert self.wait() == 0, self.stderr
        return json.loads(self.stdout)

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._popen.wait()


@contextlib.contextmanager
def processes():
    """A function that starts commands, all of which are killed at the end."""
    with contextlib.ExitStack() as stack:

        def start(*command, **options):
            logs = [stack.enter_context(tempfile.NamedTemporaryFile()) for _ in range(2)]
            process = Process(command, *logs, **options)
            stack.callback(process.kill)
            return process

        yield start


def run_command(folder, *arguments, spec=LONG):
    """`dospa run` of a spec, which is written to the folder."""
    path = Path(folder) / "spec.toml"
    path.write_text(tomli_w.dumps(spec))
    return [*DOSPA, "run", path, "--json", *arguments]


def start_scheduler(start, folder, *arguments, **options):
    """A `dask scheduler` on loopback. Returns the process, its file and its address."""
    file = Path(folder) / "scheduler.json"
    where = ["--port", 0, "--scheduler-file", file]
    process = start(*DASK, "scheduler", *ON_LOOPBACK, *where, *arguments, **options)
    process.until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler's file")
    return process, file, json.loads(file.read_text())["address"]


def start_worker(start, address, *arguments, threads=1, **options):
    how = ["--no-nanny", "--nthreads", threads, "--memory-limit", 0]
    return start(*DASK, "worker", address, *ON_LOOPBACK, *how, *arguments, **options)
