"""From the inputs of an import to its blocks, which wait in the scratch folder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product, takewhile
from typing import Any

import numpy as np

from dospa.cluster.pool import Pool
from dospa.data.ingest.inputs import Input
from dospa.data.ingest.parsing import ParsedInput, parse_input
from dospa.data.ingest.readers.base import Request
from dospa.data.ingest.recipe import ImportRecipe
from dospa.data.ingest.sorting import ParsedFile, ScratchBlocks
from dospa.data.ingest.split import Split
from dospa.data.schema.columns import ARRAY, MOST_TABLE_NUMBERS, Schema
from dospa.data.schema.inference import Options, infer_schema
from dospa.data.schema.labels import Classes
from dospa.data.schema.misfits import misfits
from dospa.data.schema.profile import Profile, merged
from dospa.data.schema.targets import are_sorted, target_problems
from dospa.data.source import GROUPS, MAX_FEATURES
from dospa.errors import DospaError
from dospa.progress import Event, Progress, ignore, relay, warn
from dospa.storage.folder import Folder

DEFAULT_TEST_SHARE = 0.2
_SMALL_TABLE_VALUES = 2**24


@dataclass(frozen=True)
class Content:
    blocks: ScratchBlocks
    classes: Classes | None  # None in regression
    image_shape: tuple[int, int] | None
    used_features: np.ndarray  # of a sparse store
    digests: list[str]  # of each input's rows

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names if self.classes else ()


def parse_inputs(
    inputs: list[Input], request: Request, scratch: Folder, pool: Pool
) -> list[ParsedInput]:
    """Parse the inputs, in parallel if they are files. The first one names the columns."""
    progress, parsed = request.progress, []
    events: list[Event] = []
    are_tasks = len(inputs) > 2 or pool.is_cluster
    if are_tasks and not request.schema:
        files = takewhile(lambda source: source.is_files and source.group == "train", inputs)
        recording = replace(request, progress=events.append)
        first = next((piece for file in files for piece in file.pieces(recording)), None)
        request = replace(request, schema=first.schema if first else None)
    request = replace(request, progress=ignore)
    if are_tasks and all(source.is_files for source in inputs):
        what = "reading {0.name}".format
        found = pool.map(parse_input, (request, scratch), inputs, what, "Reading")
        by_input = {id(source): result for source, result in found}
        parsed = [by_input[id(source)] for source in inputs]
    for source in inputs[len(parsed) :]:
        parsed.append(parse_input((request, scratch), source, progress))
        if not (schema := request.schema or parsed[-1].schema) and parsed[-1].problems:
            break  # the columns are unknown, so the other files would fail in the same way
        request = replace(request, schema=schema)
    for event in dict.fromkeys(events + [event for result in parsed for event in result.events]):
        relay(event, progress)
    problems = [problem for result in parsed for problem in result.problems]
    for group in GROUPS:
        in_group = [result for result in parsed if result.group == group]
        if in_group and not any(result.length for result in in_group) and not problems:
            problems.append(f"{in_group[0].name} is empty, or holds no examples")
    parsed = [result for result in parsed if result.length]
    if not parsed or parsed[0].group != "train":
        raise DospaError.of_all(problems)
    parsed[0].problems = problems  # to be reported together with those of the schema
    return parsed


def profiles_of(inputs: list[ParsedInput]) -> dict[str, Profile]:
    return merged((source.profiles for source in inputs), sum(source.length for source in inputs))


def schema_problems(
    inputs: list[ParsedInput], schema: Schema, recipe: ImportRecipe, progress: Progress
) -> Iterator[str]:
    """Every way in which the inputs do not fit the schema."""
    for source, column in product(inputs, schema.used):
        if profile := source.profiles.get(column.name):
            for text, is_fatal in misfits(
                column, profile, source.group == "train" and not recipe.append
            ):
                if is_fatal:
                    yield text
                else:
                    warn(text, progress)
        elif not source.is_open_ended:
            yield f"{source.name} has no column {column.name!r}, unlike the training data"
    widths = {width: place for source in inputs for width, place in source.widths.items()}
    expected = next(iter(widths), 0) if schema.is_table else schema.n_numbers
    for width in widths.keys() - {expected}:
        yield f"{widths[width]} has {width:,} features, but {expected:,} are expected"
    shapes = {shape: place for source in inputs for shape, place in source.shapes.items()}
    for shape in list(shapes)[1:]:
        yield f"{shapes[shape]} has images of {shape}, not {next(iter(shapes))}"
    name, width = inputs[0].name, schema.n_features
    if not schema.used:
        yield f"{name} has no column to learn from; see --ignore-columns"
    elif (stated := recipe.stated_features()) not in (None, schema.n_numbers, width):
        yield f"{name} has {width:,} features, but {stated:,} are expected"
    if recipe.layout == "dense" and width > MAX_FEATURES:
        yield f"--layout dense allows {MAX_FEATURES:,} features, and there are {width:,}"


def _infer(
    inputs: list[ParsedInput], recipe: ImportRecipe, progress: Progress
) -> tuple[Schema, Classes | None]:
    """The schema and the classes, or one error that lists every problem."""
    first, profiles = inputs[0].schema, profiles_of([i for i in inputs if i.group == "train"])
    assert first
    if not first.is_table and profiles[ARRAY].counts["sparse"]:  # LIBSVM text states no width
        widest = max(i.profiles[ARRAY].width for i in inputs if i.is_open_ended or i is inputs[0])
        profiles[ARRAY].width = recipe.stated_features() or widest
    missing = "zero" if recipe.protocol == "prequential" else recipe.missing
    options = Options(recipe.ignore_columns == (), recipe.day_first, missing)
    schema = infer_schema(first, profiles, options)
    training, problems = [i for i in inputs if i.group == "train"], list(inputs[0].problems)
    spellings, decimal = [i.spellings for i in inputs], schema.decimal or "."
    classes = None if recipe.task == "regression" else Classes(spellings, decimal)
    if classes and not recipe.task and classes.are_plainly_a_quantity(schema.is_table):
        progress(Event("Taking the label for a quantity to regress on; see --task"))
        classes = None
    if classes:
        problems += classes.problems(schema.is_table, bool(recipe.task))
    else:
        problems += target_problems([i.targets for i in inputs], [i.targets for i in training])
    if recipe.weight and not schema.weight:
        problems.append("--weight names a column of a table; otherwise see --train-weights")
    if not any(source.total_weight for source in training):
        problems.append("every weight is 0")
    if problems := [*problems, *schema_problems(inputs, schema, recipe, progress)]:
        raise DospaError.of_all(problems)
    for notice in schema.notices():
        progress(Event(notice))
    return schema, classes


def shuffle_seed(
    training: list[ParsedInput], classes: Classes | None, recipe: ImportRecipe, progress: Progress
) -> int | None:
    shuffle = bool(recipe.shuffle)
    if recipe.shuffle is None and recipe.protocol != "prequential":
        spellings, targets = [i.spellings for i in training], [i.targets for i in training]
        if shuffle := classes.are_grouped(spellings) if classes else are_sorted(targets):
            by = "class" if classes else "target"
            progress(Event(f"Shuffling the examples, as they are sorted or grouped by {by}"))
    return recipe.seed if shuffle else None


def _split(
    inputs: list[ParsedInput], classes: Classes | None, recipe: ImportRecipe, progress: Progress
) -> Split:
    n_train, n_test = (sum(i.length for i in inputs if i.group == group) for group in GROUPS)
    seed = shuffle_seed([i for i in inputs if i.group == "train"], classes, recipe, progress)
    if n_test:
        return Split(n_train, n_test, np.empty(0, np.int64), seed)
    usual = DEFAULT_TEST_SHARE * (recipe.protocol != "prequential")
    share = usual if recipe.test_share is None else recipe.test_share
    return Split.holding_out(n_train, share, recipe.seed, seed is not None)


def _parsed_files(inputs: list[ParsedInput], classes: Classes | None) -> Iterator[ParsedFile]:
    first_row = 0
    for source in inputs:
        numbers = classes.numbers_of(source.spellings) if classes else None
        for name, length in source.files.items():
            yield ParsedFile(name, first_row, numbers)
            first_row += length


def _storage(
    inputs: list[ParsedInput], schema: Schema, recipe: ImportRecipe
) -> tuple[Any, bool, bool]:
    """The type of the values, whether the sorted files are sparse, and whether the store is."""
    profiles, rows, width = profiles_of(inputs), sum(i.length for i in inputs), schema.n_features
    numbers = [profiles[column.name] for column in schema.used if column.role == "number"]
    are_plain = all(column.role in ("number", "category") for column in schema.used)
    # A stream's table may go on, with larger numbers than it has had so far.
    are_plain &= not (
        recipe.protocol == "prequential" and schema.is_table and len(numbers) <= MOST_TABLE_NUMBERS
    )
    dtype = "uint8" if are_plain and all(column.holds_bytes for column in numbers) else "float32"
    if any(column.counts["sparse"] for column in numbers):
        entries = sum(column.counts["entries"] for column in numbers) / rows  # of a mean row
        entries = entries + len(schema.used) - len(numbers)
        is_mostly_zero, pays = True, width >= 2048 and entries < 0.02 * width
    else:
        is_mostly_zero = width > 4 * len(schema.used) + schema.n_numbers
        pays = is_mostly_zero and rows * width > _SMALL_TABLE_VALUES
    is_sparse = recipe.layout == "sparse" if recipe.layout else pays or width > MAX_FEATURES
    return dtype, is_sparse or is_mostly_zero, is_sparse


def sort_inputs(
    inputs: list[ParsedInput],
    classes: Classes | None,
    blocks: ScratchBlocks,
    pool: Pool,
    keep: bool,
) -> Content:
    """Fill the blocks. The parsed files are removed, unless they are to `keep`."""
    files, is_used, by_name = list(_parsed_files(inputs, classes)), np.zeros(blocks.width, bool), {}
    results = pool.map(ScratchBlocks.sort, blocks, files, lambda _: "sorting examples", "Sorting")
    for file, (sorted_file, used) in results:
        by_name[file.name], is_used[used] = sorted_file, True
        if not keep:
            blocks.scratch.remove(file.name)
    totals = (i.digest + sum(by_name[name].digest for name in i.files) for i in inputs)
    digests = [f"{total % 2**64:016x}" for total in totals]
    blocks = replace(blocks, files=tuple(by_name[file.name] for file in files))
    return Content(blocks, classes, None, np.flatnonzero(is_used), digests)


def arrange(
    inputs: list[ParsedInput], recipe: ImportRecipe, scratch: Folder, pool: Pool
) -> Content:
    """Infer the classes and the schema, choose the layout, and sort the examples into blocks."""
    schema, classes = _infer(inputs, recipe, pool.progress)
    split = _split(inputs, classes, recipe, pool.progress)
    columns = {"label": "<i2" if classes else "<f8"}
    columns |= {"weight": "<f4"} if any(source.is_weighted for source in inputs) else {}
    blocks = ScratchBlocks(scratch, split, schema, *_storage(inputs, schema, recipe), columns)
    shape = recipe.image_shape or next((shape for i in inputs for shape in i.shapes), None)
    is_image = shape and shape[0] * shape[1] == blocks.width and not blocks.is_sparse_store
    content = sort_inputs(inputs, classes, blocks, pool, keep=False)
    return replace(content, image_shape=shape if is_image else None)
