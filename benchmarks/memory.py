"""Peak resident memory of whole commands, for ten times the examples."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import DOSPA, Line, digits_store, watch


def measure(scratch: Path) -> Iterator[Line]:
    def peaks(examples: str, *flags: str) -> tuple[float, ...]:
        out = scratch / f"memory-{examples}"
        command = [*DOSPA, "run", "--examples", examples, "--workers=2", "--out", out, *flags]
        return watch(command)[1:]

    short, long = (peaks(n, f"--data={digits_store(scratch, 20_000_000)}") for n in ("2M", "20M"))
    yield Line("Worker's peak memory, default learners: 20M against 2M", long[1], short[1], "MB")
    short, long = (peaks(n, "--data=infimnist", "--learners=dos-8") for n in ("5M", "50M"))
    for who, before, after in zip(("Driver", "Worker"), short, long, strict=True):
        yield Line(f"{who}'s peak memory, `dos-8` on the fly: 50M against 5M", after, before, "MB")
