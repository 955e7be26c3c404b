"""Labels and weights as numbers: the targets of a regression, and what is wrong with them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dospa.data.schema.cells import NUMBER_GAPS, Cells
from dospa.data.schema.labels import SORTED_RATIO, clean_text
from dospa.data.source import LARGEST_TARGET
from dospa.display import quoted
from dospa.errors import DospaError


def as_numbers(labels: np.ndarray, decimal: str = ".") -> np.ndarray:
    """NaN for a label that is not a finite number."""
    if labels.dtype.kind in "iufb":
        return np.where(np.isfinite(labels), labels.astype(np.float64), np.nan)
    try:
        values = pa.array(labels).cast(pa.string())
    except (pa.ArrowException, OverflowError):  # they are of several types
        values = pa.array(map(clean_text, labels), pa.string())
    return Cells(values, decimal).numbers


def checked_weights(weights: np.ndarray, place: Callable[[int], object]) -> np.ndarray:
    """As float32, in which none may round to 0."""
    fits = (weights == 0) | ((weights >= 1e-30) & (weights <= 1e30))
    if not fits.all():
        raise DospaError(
            f"{place(int(fits.argmin()))}: a weight must be 0, or a number from 1e-30 to 1e30"
        )
    return weights.astype(np.float32)


@dataclass
class Targets:
    """What is known of one input's labels as numbers, in bounded memory."""

    first_place: object = None
    first: float = np.nan
    count: int = 0
    total: float = 0  # of the differences from the first, which keeps large targets exact
    squares: float = 0  # of those differences
    steps: float = 0  # the squared differences between neighbours
    last: float = np.nan
    n_faults: int = 0
    fault: str = ""  # the first

    def add(self, numbers: np.ndarray, labels: np.ndarray, place: Callable[[int], object]) -> None:
        fits = np.abs(numbers) <= LARGEST_TARGET
        self.n_faults += int(np.count_nonzero(~fits))
        if self.n_faults and not self.fault:
            text = clean_text(labels[row := int(fits.argmin())])
            what = (
                "is missing" if text.lower() in NUMBER_GAPS else f"{quoted(text)} is not a number"
            )
            what = what if np.isnan(numbers[row]) else f"is beyond ±{LARGEST_TARGET:.0e}"
            self.fault = f"{place(row)}: the target {what}"
        if len(numbers := numbers[fits]):
            if self.first_place is None:
                self.first_place, self.first, self.last = place(0), numbers[0], numbers[0]
            shifted, steps = numbers - self.first, np.diff(numbers, prepend=self.last)
            self.count, self.total = self.count + len(numbers), self.total + shifted.sum()
            self.squares, self.steps = self.squares + shifted @ shifted, self.steps + steps @ steps
            self.last = numbers[-1]


def target_problems(inputs: Sequence[Targets], training: Sequence[Targets]) -> Iterator[str]:
    if fault := next((targets.fault for targets in inputs if targets.fault), None):
        count = sum(targets.n_faults for targets in inputs)
        more = f", and {count - 1:,} more are not numbers" * (count > 1)
        yield f"{fault}{more}; regression needs a number in every row"
    elif training and not any(t.squares or t.first != training[0].first for t in training):
        where, value = training[0].first_place, training[0].first
        yield f"from {where} on, every target is {value:g}; regression needs targets that vary"


def are_sorted(inputs: Sequence[Targets]) -> bool:
    """Whether neighbours' targets are far closer than in a shuffle: von Neumann's ratio."""
    count, total, squares, steps = np.transpose(
        [(t.count, t.total, t.squares, t.steps) for t in inputs]
    )
    means = np.array([targets.first for targets in inputs]) + total / count
    between = count @ np.square(means - np.average(means, weights=count))
    return bool(steps.sum() < SORTED_RATIO * 2 * (np.sum(squares - total**2 / count) + between))
