"""What in a file's cells does not fit their column of the schema."""

from collections.abc import Iterator
from typing import NamedTuple

from dospa.data.schema.columns import ARRAY, Column
from dospa.data.schema.profile import LARGEST_VALUE, Profile
from dospa.display import quoted


class Misfit(NamedTuple):
    text: str
    is_fatal: bool = True


def _first_cell(column: Column, profile: Profile, fault: str) -> str:
    """Where the first cell with a fault stands, and what it holds."""
    place, at, value = profile.first[fault]
    where = f"feature {at + 1:,}" if column.name == ARRAY else f"column {quoted(column.name)}"
    return f"{place}, {where}: {quoted(value)}"


def misfits(column: Column, profile: Profile, is_training: bool) -> Iterator[Misfit]:
    """A few cells that cannot be read become gaps. Many suggest the wrong column, and are fatal."""
    if column.role not in ("number", "time"):
        return
    count, first = profile.counts, profile.first
    if "huge" in first:
        yield Misfit(
            f"{_first_cell(column, profile, 'huge')} is beyond ±{LARGEST_VALUE:g}; correct it"
        )
    if "gap" in first and not column.fill:
        yield Misfit(f"{_first_cell(column, profile, 'gap')} is missing; fill it in")
    fault, read, what = "stray", count["numbers"], "a number"
    if column.role == "time":
        is_day = count["day"] > count["month"] if column.day_first is None else column.day_first
        fault = "day" if is_day else "month"
        read, what = count[fault], f"a date with the {fault} first"
        if column.day_first is None and "order" in first:
            where = _first_cell(column, profile, "order")
            yield Misfit(f"{where} can be read in two ways; pass --day-first or --month-first")
    unread = count["rows"] - count["gaps"] - read
    if count["matrices"] or unread <= 0:
        return
    if fault not in first and "stray" not in first:
        yield Misfit(
            f"the column {quoted(column.name)} holds numbers, and not dates as in training"
        )
        return
    fault = fault if fault in first else "stray"
    text = f"{_first_cell(column, profile, fault)} is not {what}"
    is_known = first[fault].value in column.gaps
    if not (is_training or is_known) and max(unread, count["day"], count["month"]) > read:
        yield Misfit(f"{text}, unlike the training data; write it so, or leave the cell empty")
    elif is_training or not is_known:
        more = f", as are {unread - 1:,} more cells" * (unread > 1)
        yield Misfit(f"{text}, and is taken for a gap{more}", is_fatal=False)
