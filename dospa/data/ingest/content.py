"""From the inputs of an import to its blocks, which wait in the scratch folder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from dospa.data.columns import Columns
from dospa.data.ingest.dealing import Deal, Dealer, Hand
from dospa.data.ingest.inputs import Input
from dospa.data.ingest.intake import Form, Intake, take_in
from dospa.data.ingest.labels import Classes
from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.recipe import ImportRecipe
from dospa.data.ingest.split import Split
from dospa.data.ingest.tasks import Tasks
from dospa.data.ingest.words import Indicators, require_few_words
from dospa.data.matrices import Matrix
from dospa.data.source import GROUPS, MAX_FEATURES, count_blocks
from dospa.errors import DospaError
from dospa.progress import Event, ignore, relay
from dospa.storage.folder import Folder

DEFAULT_TEST_SHARE = 0.2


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
    columns: Columns | None
    image_shape: tuple[int, int] | None
    used_features: np.ndarray  # of a sparse store


def read_inputs(
    inputs: list[Input], request: Request, scratch: Folder, tasks: Tasks
) -> list[Intake]:
    """Parse the inputs, side by side if they are files. The first table settles all columns."""
    progress, intakes = request.progress, []
    events: list[Event] = []
    are_tasks = len(inputs) > 2 or tasks.pool is not None
    if are_tasks:
        firsts = takewhile(lambda own: own.is_files and own.group == "train", inputs)
        heard = replace(request, progress=events.append)
        first = next((piece for own in firsts for piece in own.pieces(heard)), None)
        request = replace(request, columns=first.columns if first else None)
    request = replace(request, progress=ignore)
    if are_tasks and all(own.is_files for own in inputs):
        found = tasks.map("Reading", take_in, (request, scratch), inputs, "reading {0.name}".format)
        by_input = {id(own): intake for own, intake in found}
        intakes = [by_input[id(own)] for own in inputs]
    for own in inputs[len(intakes) :]:
        intakes.append(take_in((request, scratch), own, progress))
        request = replace(request, columns=request.columns or intakes[-1].form.columns)
    for event in dict.fromkeys(events + [event for own in intakes for event in own.events]):
        relay(event, progress)
    for group in GROUPS:
        some = [intake for intake in intakes if intake.group == group]
        if some and not any(intake.length for intake in some):
            raise DospaError(f"{some[0].name} is empty, or holds no examples")
    return [intake for intake in intakes if intake.length]


def _split(intakes: list[Intake], recipe: ImportRecipe) -> Split:
    n_train, n_test = (sum(i.length for i in intakes if i.group == group) for group in GROUPS)
    if n_test:
        return Split(
            n_train, n_test, np.empty(0, np.int64), recipe.seed if recipe.shuffle else None
        )
    return Split.holding_out(
        n_train, recipe.test_share or DEFAULT_TEST_SHARE, recipe.seed, recipe.shuffle
    )


def _with_words(columns: Columns, training: list[Intake]) -> Columns:
    words = {}
    for place in columns.words:
        words[place] = tuple(sorted({word for own in training for word in own.words[place]}))
        require_few_words(words[place], columns.title(place), training[0].name)
    return columns.model_copy(update={"words": words})


def _means(training: list[Intake]) -> np.ndarray | None:
    totals: Any = sum(intake.totals for intake in training)
    return (totals[0] / np.maximum(totals[1], 1)).astype(np.float32) if np.ndim(totals) else None


def _deals(intakes: list[Intake], classes: Classes, indicators: Indicators) -> Iterator[Deal]:
    first_row = 0
    for intake in intakes:
        words = indicators.places_of([list(own) for own in intake.words.values()])
        numbers = classes.numbers_of(intake.spellings)
        for name, length in intake.bundles.items():
            yield Deal(name, first_row, numbers, words)
            first_row += length


def arrange(intakes: list[Intake], recipe: ImportRecipe, scratch: Folder, tasks: Tasks) -> Content:
    """Settle the classes, the features and the layout, and sort the examples into blocks."""
    form, training = Form(), [intake for intake in intakes if intake.group == "train"]
    for intake in intakes:
        form.absorb(intake.form, intake.name)
    classes = Classes([intake.spellings for intake in intakes])
    columns = form.columns and _with_words(form.columns, training)
    indicators, stated = Indicators(columns), recipe.stated_features()
    n_numbers = (form.is_open_ended and stated) or form.width
    width = n_numbers + indicators.count
    if stated not in (None, width):
        raise DospaError(f"{intakes[0].name} has {width:,} features, but {stated:,} are expected")
    is_sparse = recipe.layout == "sparse" or (recipe.layout is None and width > MAX_FEATURES)
    if not is_sparse and width > MAX_FEATURES:
        raise DospaError(
            f"--layout dense allows {MAX_FEATURES:,} features, and there are {width:,}"
        )
    if recipe.missing == "mean" and form.is_sparse:
        raise DospaError("--missing mean is for tables and dense arrays; use --missing zero")
    fill = _means(training) if recipe.missing == "mean" else None
    dealer = Dealer(
        scratch,
        _split(intakes, recipe),
        n_numbers,
        indicators.count,
        dtype="float32" if form.holds_floats else "uint8",
        fill=fill,
        has_sparse_hands=is_sparse or form.is_sparse or bool(indicators.count),
        is_sparse_store=is_sparse,
    )
    hands, is_used = {}, np.zeros(width, bool)
    deals = list(_deals(intakes, classes, indicators))
    for deal, (hand, used) in tasks.map(
        "Sorting", Dealer.deal, dealer, deals, lambda _: "sorting examples"
    ):
        hands[deal.name], is_used[used] = hand, True
        scratch.remove(deal.name)
    blocks = Blocks(dealer, [hands[deal.name] for deal in deals])
    image_shape = None if is_sparse else recipe.image_shape or form.image_shape
    return Content(blocks, classes, columns, image_shape, np.flatnonzero(is_used))
