"""From the inputs of an import to its blocks, which wait in the scratch folder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import Any

import numpy as np

from dospa.data.ingest.dealing import Deal, Dealer, Hand
from dospa.data.ingest.inputs import Input
from dospa.data.ingest.intake import Intake, take_in
from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.recipe import ImportRecipe
from dospa.data.ingest.split import Split
from dospa.data.ingest.tasks import Tasks
from dospa.data.matrices import Matrix
from dospa.data.schema.columns import ARRAY, Schema
from dospa.data.schema.inference import infer_schema
from dospa.data.schema.labels import Classes
from dospa.data.schema.misfits import misfits
from dospa.data.schema.profile import Profile, merged
from dospa.data.source import GROUPS, MAX_FEATURES, count_blocks
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore, relay, warn
from dospa.storage.folder import Folder

DEFAULT_TEST_SHARE = 0.2
_SMALL_TABLE_VALUES = 2**24


@dataclass(frozen=True)
class Blocks:
    """Numbered through the training set and then the test set. Workers get this."""

    dealer: Dealer
    hands: list[Hand]

    def __len__(self) -> int:
        return count_blocks(self.dealer.split.n_train) + count_blocks(self.dealer.split.n_test)

    def read(self, number: int) -> tuple[Matrix, np.ndarray]:
        return self.dealer.block(self.hands, number)

    def entries(self) -> np.ndarray:
        """For each block, the values that are not zero, if the hands are sparse."""
        totals = np.zeros(len(self), np.int64)
        for hand in self.hands:
            totals[hand.blocks] += hand.entries
        return totals


@dataclass(frozen=True)
class Content:
    blocks: Blocks
    classes: Classes
    image_shape: tuple[int, int] | None
    used_features: np.ndarray  # of a sparse store


def read_inputs(
    inputs: list[Input], request: Request, scratch: Folder, tasks: Tasks
) -> list[Intake]:
    """Parse the inputs, side by side if they are files. The first one names the columns."""
    progress, intakes = request.progress, []
    events: list[Event] = []
    are_tasks = len(inputs) > 2 or tasks.pool is not None
    if are_tasks:
        firsts = takewhile(lambda own: own.is_files and own.group == "train", inputs)
        heard = replace(request, progress=events.append)
        first = next((piece for own in firsts for piece in own.pieces(heard)), None)
        request = replace(request, schema=first.schema if first else None)
    request = replace(request, progress=ignore)
    if are_tasks and all(own.is_files for own in inputs):
        found = tasks.map("Reading", take_in, (request, scratch), inputs, "reading {0.name}".format)
        by_input = {id(own): intake for own, intake in found}
        intakes = [by_input[id(own)] for own in inputs]
    for own in inputs[len(intakes) :]:
        intakes.append(take_in((request, scratch), own, progress))
        if not (schema := request.schema or intakes[-1].schema) and intakes[-1].problems:
            break  # the other files would only repeat it
        request = replace(request, schema=schema)
    for event in dict.fromkeys(events + [event for own in intakes for event in own.events]):
        relay(event, progress)
    problems = [problem for intake in intakes for problem in intake.problems]
    for group in GROUPS:
        some = [intake for intake in intakes if intake.group == group]
        if some and not any(intake.length for intake in some) and not problems:
            problems.append(f"{some[0].name} is empty, or holds no examples")
    intakes = [intake for intake in intakes if intake.length]
    if not intakes or intakes[0].group != "train":
        raise DospaError.of_all(problems)
    intakes[0].problems = problems  # they wait for those of the schema
    return intakes


def _profiles(intakes: list[Intake]) -> dict[str, Profile]:
    return merged((own.profiles for own in intakes), sum(own.length for own in intakes))


def _problems(
    intakes: list[Intake], schema: Schema, recipe: ImportRecipe, progress: Progress
) -> Iterator[str]:
    """All that keeps the inputs from fitting the schema."""
    for intake, column in product(intakes, schema.used):
        if profile := intake.profiles.get(column.name):
            for text, is_fatal in misfits(column, profile, intake.group == "train"):
                if is_fatal:
                    yield text
                else:
                    warn(text, progress)
        elif not intake.is_open_ended:
            yield f"{intake.name} has no column {column.name!r}, unlike the training data"
    widths = {width: place for own in intakes for width, place in own.widths.items()}
    expected = next(iter(widths), 0) if schema.is_table else schema.n_numbers
    for width in widths.keys() - {expected}:
        yield f"{widths[width]} has {width:,} features, but {expected:,} are expected"
    shapes = {shape: place for own in intakes for shape, place in own.shapes.items()}
    for shape in list(shapes)[1:]:
        yield f"{shapes[shape]} has images of {shape}, not {next(iter(shapes))}"
    name, width = intakes[0].name, schema.n_features
    if not schema.used:
        yield f"{name} has no column to learn from; see --ignore-columns"
    elif (stated := recipe.stated_features()) not in (None, schema.n_numbers, width):
        yield f"{name} has {width:,} features, but {stated:,} are expected"
    if recipe.layout == "dense" and width > MAX_FEATURES:
        yield f"--layout dense allows {MAX_FEATURES:,} features, and there are {width:,}"


def _settle(
    intakes: list[Intake], recipe: ImportRecipe, progress: Progress
) -> tuple[Schema, Classes]:
    """The schema and the classes, or one refusal with all that is wrong."""
    first, profiles = intakes[0].schema, _profiles([i for i in intakes if i.group == "train"])
    assert first
    if not first.is_table and profiles[ARRAY].counts["sparse"]:  # LIBSVM text states no width
        widest = max(
            own.profiles[ARRAY].width for own in intakes if own.is_open_ended or own is intakes[0]
        )
        profiles[ARRAY].width = recipe.stated_features() or widest
    schema = infer_schema(first, profiles, recipe)
    classes = Classes([intake.spellings for intake in intakes])
    problems = [*intakes[0].problems, *classes.problems(schema.is_table, bool(recipe.task))]
    if problems := [*problems, *_problems(intakes, schema, recipe, progress)]:
        raise DospaError.of_all(problems)
    for notice in schema.notices():
        progress(Event(notice))
    return schema, classes


def _split(
    intakes: list[Intake], classes: Classes, recipe: ImportRecipe, progress: Progress
) -> Split:
    n_train, n_test = (sum(i.length for i in intakes if i.group == group) for group in GROUPS)
    training = [intake.spellings for intake in intakes if intake.group == "train"]
    shuffle = classes.are_grouped(training) if recipe.shuffle is None else recipe.shuffle
    if shuffle and recipe.shuffle is None:
        progress(Event("Shuffling the examples, as they are sorted or grouped by class"))
    if n_test:
        return Split(n_train, n_test, np.empty(0, np.int64), recipe.seed if shuffle else None)
    return Split.holding_out(n_train, recipe.test_share or DEFAULT_TEST_SHARE, recipe.seed, shuffle)


def _deals(intakes: list[Intake], classes: Classes) -> Iterator[Deal]:
    first_row = 0
    for intake in intakes:
        numbers = classes.numbers_of(intake.spellings)
        for name, length in intake.bundles.items():
            yield Deal(name, first_row, numbers)
            first_row += length


def _storage(intakes: list[Intake], schema: Schema, layout: str | None) -> tuple[Any, bool, bool]:
    """The type of the values, whether most are zeros, and whether the store is sparse."""
    profiles, rows, width = _profiles(intakes), sum(i.length for i in intakes), schema.n_features
    numbers = [profiles[own.name] for own in schema.used if own.role == "number"]
    are_plain = all(own.role in ("number", "category") for own in schema.used)
    dtype = "uint8" if are_plain and all(own.holds_bytes for own in numbers) else "float32"
    share = sum(own.counts["entries"] for own in numbers) / rows + len(schema.used) - len(numbers)
    if any(own.counts["sparse"] for own in numbers):
        is_mostly_zero, pays = True, width >= 2048 and share < 0.02 * width
    else:
        is_mostly_zero = width > 4 * len(schema.used) + schema.n_numbers
        pays = is_mostly_zero and rows * width > _SMALL_TABLE_VALUES
    is_sparse = layout == "sparse" if layout else pays or width > MAX_FEATURES
    return dtype, is_sparse or is_mostly_zero, is_sparse


def arrange(intakes: list[Intake], recipe: ImportRecipe, scratch: Folder, tasks: Tasks) -> Content:
    """Settle the classes, the schema and the layout, and sort the examples into blocks."""
    schema, classes = _settle(intakes, recipe, tasks.progress)
    split = _split(intakes, classes, recipe, tasks.progress)
    dealer = Dealer(scratch, split, schema, *_storage(intakes, schema, recipe.layout))
    hands, is_used, deals = {}, np.zeros(dealer.width, bool), list(_deals(intakes, classes))
    dealt = tasks.map("Sorting", Dealer.deal, dealer, deals, lambda _: "sorting examples")
    for deal, (hand, used) in dealt:
        hands[deal.name], is_used[used] = hand, True
        scratch.remove(deal.name)
    shape = recipe.image_shape or next((shape for own in intakes for shape in own.shapes), None)
    is_image = shape and shape[0] * shape[1] == dealer.width and not dealer.is_sparse_store
    blocks = Blocks(dealer, [hands[deal.name] for deal in deals])
    return Content(blocks, classes, shape if is_image else None, np.flatnonzero(is_used))
