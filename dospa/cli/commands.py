"""The commands. Each is a few lines around one call of the library, which loads on first use."""

import functools
import sys
import tomllib
from collections.abc import Callable
from typing import Any

import click

import dospa as library
from dospa.cli import output
from dospa.cli.messages import showing_messages
from dospa.cli.progress import showing_progress


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, as they stand below

    def invoke(self, ctx: click.Context) -> Any:
        with showing_messages(ctx.params["debug"]):
            return super().invoke(ctx)


def _with_settings(flags: dict[str, Any], settings: tuple[str, ...]) -> dict[str, Any]:
    """A value is TOML if it starts as a list, a table or a quoted text does, and otherwise text."""
    keys = {}
    for setting in settings:
        key, _, value = map(str.strip, setting.partition("="))
        try:
            keys[key] = tomllib.loads(f"v = {value}")["v"] if value[0] in "[{\"'" else value
        except (tomllib.TOMLDecodeError, IndexError):
            raise click.UsageError(f"--set {setting}: write KEY=VALUE, as in passes=3") from None
        if flags.get(key) is not None:
            raise click.UsageError(f"{key} is given both by its flag and by --set")
    library.Spec.require_keys(key.partition(".")[0] for key in keys)
    return flags | keys


def _with_report(job: Callable[[], Any], show: Callable[[Any], None], as_json: bool) -> None:
    """Show the results, also if some learners failed."""
    results = None
    try:
        results = job()
    except library.LearnerError as error:
        results = error.results
        raise
    finally:
        if results is not None:
            show(results)
            click.echo(f"Report: {results.attrs['folder']}/report.html", err=as_json)


def _with_progress(function: Callable[..., Any], *args: Any, **keys: Any) -> Any:
    with showing_progress() as progress:
        return function(*args, progress=progress, **keys)


def _split(_context: click.Context, _parameter: click.Parameter, value: str | None) -> Any:
    from dospa.naming import split_names  # too slow to import for --help

    return value and [item.strip() for item in split_names(value)]


def _on_cluster(command: Callable[..., Any]) -> Callable[..., Any]:
    where = "A scheduler's address or file, or a PROFILE.toml."
    count = "Local worker processes.  [default: up to one for each core]"
    with_cluster = click.option("--cluster", metavar="WHERE", help=where)(command)
    return click.option("--workers", type=int, help=count)(with_cluster)


def _options(*options: Callable[..., Any]) -> Callable[..., Any]:
    return lambda command: functools.reduce(lambda f, option: option(f), reversed(options), command)


def _paths(flag: str, help: str) -> Any:
    def one_or_all(_context: click.Context, _parameter: click.Parameter, paths: Any) -> Any:
        return paths[0] if len(paths) == 1 else paths or None

    return click.option(flag, metavar="PATH", multiple=True, callback=one_or_all, help=help)


# How to read a file, where that cannot be inferred.
_with_layout = _options(
    click.option("--label", metavar="COLUMN", help="A name, a number from 1, first or last."),
    click.option("--ignore-columns", metavar="COLUMNS", help="Such as id,date or 1."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--skip-rows", type=int, help="Lines to skip at the top, such as a title."),
    click.option("--delimiter", metavar="MARK", help="One character, tab or space."),
    click.option("--decimal", metavar="MARK", help="The decimal mark."),
    click.option("--day-first/--month-first", default=None, help="How to read 01/02/2024."),
    click.option("--encoding", metavar="NAME", help="Of text files.  [default: utf-8]"),
    click.option("--sheet", metavar="NAME", help="Of a workbook.  [default: the longest]"),
    click.option("--zero-based/--one-based", default=None, help="Where LIBSVM indices start."),
    click.option("--arrays", metavar="FEATURES,LABELS", help="Their names in an .npz file."),
)
_importing = _options(
    _paths("--train-labels", "The training labels, if they are kept apart."),
    _paths("--test", "The test examples.  [default: a held-out share]"),
    _paths("--test-labels", "Their labels, if they are kept apart."),
    _paths("--train-weights", "The examples' weights, if they are kept apart."),
    click.option("--weight", metavar="COLUMN", help="The column with the examples' weights."),
    click.option("--task", metavar="classification|regression", help="[default: by the labels]"),
    click.option(
        "--protocol",
        metavar="holdout|prequential",
        help="The second keeps the order, and tests on each example before training on it.",
    ),
    click.option("--words", metavar="COLUMNS", help="Columns to take for categories."),
    click.option("--numbers", metavar="COLUMNS", help="Columns to take for numbers."),
    click.option("--text", metavar="COLUMNS", help="Columns to take for free text."),
    click.option("--missing", metavar="mean|zero", help="Fill gaps, with no indicator."),
    click.option("--layout", metavar="dense|sparse", help="[default: sparse if mostly zeros]"),
    click.option("--n-features", type=int, help="The width, which LIBSVM files do not state."),
    click.option("--image-shape", metavar="28x28", help="Height and width of images."),
    click.option("--test-share", type=float, help="Held out without --test.  [default: 0.2]"),
    click.option("--shuffle/--no-shuffle", default=None, help="[default: if sorted by class]"),
    click.option("--scratch", metavar="DIR", help="For a temporary copy.  [default: in the store]"),
    _with_layout,
)
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_settings = click.option(
    "--set",
    "settings",
    metavar="KEY=VALUE",
    multiple=True,
    help="Any spec key, such as passes=3 or features.components=31. Repeatable.",
)
_latest = click.option(
    "--latest", is_flag=True, help="Show an unfinished extension, not the result before it."
)
_runs = click.argument("runs", nargs=-1, required=True, metavar="RUN...")
_some_learners = click.option(
    "--learners", metavar="NAMES", callback=_split, help="Only these learners."
)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(library.__version__, message="dospa %(version)s")
@click.option("--debug", is_flag=True, help="Show tracebacks, from workers too, and Dask's logs.")
def dospa(debug: bool) -> None:
    """Online learning experiments on data larger than memory. Start with `dospa run`."""


@dospa.command()
@click.argument("spec", required=False, metavar="[SPEC.toml]")
@_paths("--data", "Files, a store, infimnist or module:Class.  [default: digits, stored in RUN]")
@click.option(
    "--examples",
    metavar="N",
    help="Such as 1800000, 1.8M or 1e8.  [default: 2M, or the whole store]",
)
@click.option(
    "--learners",
    metavar="NAMES",
    help="Such as linear,dos-8,svm.  [default: by the data]",
)
@click.option(
    "--features",
    metavar="pixels|hats|standard|pca|gradient",
    help="What learners see.  [default: by the data]",
)
@click.option("--seed", type=int, help="For the learners' random starts.  [default: 0]")
@click.option(
    "--multiclass",
    type=click.Choice(["ovo", "ovr", "joint"]),
    help="One-vs-one, one-vs-rest or one model.  [default: by the data]",
)
@click.option("--class-weight", metavar="balanced", help="Or --set class_weight.NAME=WEIGHT.")
@click.option("--delay", metavar="N", help="For prequential, the examples before a label arrives.")
@click.option("--window", metavar="N", help="For prequential, the sliding window's length.")
@click.option("--pairs", metavar="PAIRS", help="For ovo, such as 4-9,3-5.  [default: all]")
@click.option(
    "--certificates",
    is_flag=True,
    default=None,
    help="For ovo, look for proof that pairs are not linearly separable.",
)
@click.option(
    "--out", metavar="RUN", help="The run folder.  [default: in runs/, named from the spec]"
)
@click.option(
    "--pairs-per-task", type=int, help="The most pairs (ovr: classes) in one task.  [default: all]"
)
@_settings
@_importing
@_on_cluster
@click.option(
    "--dry-run", is_flag=True, help="Show the plan with its disk and memory needs, and stop."
)
@_json
def run(
    spec: str | None, settings: tuple[str, ...], dry_run: bool, as_json: bool, **keys: Any
) -> None:
    """Train learners on a stream of examples, and write a report.

    Flags override the spec. The same command again resumes.
    """
    keys = _with_settings(keys, settings)
    if dry_run:
        return output.print_facts(library.dry_run(spec, **keys), as_json)
    _with_report(
        lambda: _with_progress(library.run, spec, **keys),
        lambda results: output.print_summary(library.summarize(results), as_json),
        as_json,
    )


@dospa.command()
@click.argument("spec", required=False, metavar="[SPEC.toml]")
@_paths("--data", "A data set: files, a store or a source. Repeat it for each.")
@click.option("--learners", metavar="NAMES", help="Such as linear,dos-8,module:Class.")
@click.option("--repeats", type=int, help="The seeds of each learner.  [default: 1]")
@click.option("--out", metavar="DIR", help="The study's folder.  [default: runs/study]")
@_settings
@_importing
@_on_cluster
@_json
def study(spec: str | None, settings: tuple[str, ...], as_json: bool, **keys: Any) -> None:
    """Run learners on several data sets, and rank them.

    A list in --set multiplies the learners. The same command again resumes.
    """
    _with_report(
        lambda: _with_progress(library.study, spec, **_with_settings(keys, settings)),
        lambda results: output.print_study(results, as_json),
        as_json,
    )


@dospa.command()
@click.argument("recipe", required=False, metavar="[RECIPE.toml]")
@click.option("--out", metavar="STORE", help="A folder or a URL.")
@click.option("--examples", metavar="N", help="Such as 1800000, 1.8M or 1e8.")
@click.option("--official", metavar="DIR", help="The folder of the authors' two deformation files.")
@_on_cluster
@_json
def generate(as_json: bool, **arguments: Any) -> None:
    """Write INFIMNIST digits to a store, or extend or repair one."""
    output.print_facts(library.inspect(_with_progress(library.generate, **arguments)), as_json)


@dospa.command("import")
@click.argument("recipe", required=False, metavar="[RECIPE.toml]")
@click.option("--out", metavar="STORE", help="A folder or a URL.")
@_paths("--train", "The training examples: a file, a folder or a glob. Repeatable.")
@click.option("--append", is_flag=True, default=None, help="Add them to the store at --out.")
@click.option("--seed", type=int, help="For the held-out share and the shuffle.  [default: 0]")
@_importing
@_on_cluster
@_json
def import_data(as_json: bool, **arguments: Any) -> None:
    """Write tables, texts or arrays from files to a store, or add them to one."""
    output.print_facts(library.inspect(_with_progress(library.import_data, **arguments)), as_json)


@dospa.command()
@click.argument("data", metavar="STORE|infimnist")
@click.option(
    "--format",
    required=True,
    metavar="pat|lab|svm",
    help="IDX features, IDX labels, or LIBSVM text with both.",
)
@click.option("--out", required=True, metavar="FILE", help="A new file, or - for standard output.")
@click.option("--group", type=click.Choice(["train", "test"]), default="train", show_default=True)
@click.option("--start", metavar="N", default="0", help="The first position.  [default: 0]")
@click.option("--examples", metavar="N", help="Such as 60000 or 8.1M.  [default: all the rest]")
@click.option("--class-numbers", is_flag=True, help="Write 0, 1, 2... for the names of classes.")
@click.option("--official", metavar="DIR", help="The folder of the authors' two deformation files.")
@_json
def export(out: str, as_json: bool, **arguments: Any) -> None:
    """Write a range of a store, or of INFIMNIST, as IDX or LIBSVM."""
    if out == "-" and as_json:
        raise click.UsageError("--json and --out - cannot share standard output")
    target = sys.stdout.buffer if out == "-" else out
    count = _with_progress(library.export, out=target, **arguments)
    if out != "-":
        output.print_facts({"file": out, "examples": count}, as_json)


@dospa.command()
@click.argument("location", metavar="STORE|RUN")
@_latest
@_json
def inspect(location: str, latest: bool, as_json: bool) -> None:
    """Show what a store or a run holds."""
    facts = library.inspect(location, latest=latest)
    (output.print_summary if facts["kind"] == "run" else output.print_facts)(facts, as_json)


@dospa.command("list")
@click.argument("folders", nargs=-1, metavar="[FOLDER]...")
@click.option("--csv", "as_csv", is_flag=True, help="Print every column, as CSV.")
@_json
def list_runs(folders: tuple[str, ...], as_csv: bool, as_json: bool) -> None:
    """Show the settings and errors of the runs in a folder, by default runs/."""
    if as_csv and as_json:
        raise click.UsageError("choose one of --csv and --json")
    output.print_runs(library.list_runs(folders or "runs"), as_csv, as_json)


@dospa.command()
@click.argument("location", metavar="STORE|RUN")
@_on_cluster
@_json
def verify(location: str, as_json: bool, **where: Any) -> None:
    """Check every file of a store, or the certificates of a run."""
    if library.inspect(location, latest=True)["kind"] == "run":
        verdicts = library.check_certificates(location)
        faults = [
            f"the certificate of {pair} does not hold" for pair, ok in verdicts.items() if not ok
        ]
        success = f"Certificates checked against the data: {len(verdicts)}. None failed."
    else:
        faults = _with_progress(library.verify, location, **where)
        success = "The store is sound."
    if as_json:
        output.print_json({"sound": not faults, "faults": faults})
    else:
        click.echo("\n".join(faults) or success)
    if faults:
        raise library.DospaError(f"{location} has {len(faults)} fault{'s' * (len(faults) > 1)}")


@dospa.command()
@_runs
@click.option("--out", metavar="FILE.html", help="[default: RUN/report.html, or comparison.html]")
@_some_learners
@click.option("--pairs", metavar="PAIRS", callback=_split, help="For ovo, only these: 4-9,3-5.")
@click.option("--models", metavar="NAMES", callback=_split, help="Only these, such as last,tail.")
@click.option(
    "--label",
    "labels",
    metavar="NAME TEXT",
    nargs=2,
    multiple=True,
    help="Show TEXT for a run, a learner or a model. Repeatable.",
)
@click.option("--width", metavar="LENGTH", help="Of figures: 3.25in, 84mm.  [default: 4.8in]")
@click.option("--pdf", is_flag=True, help="Write every figure as PDF too.")
@_latest
@_json
def report(labels: tuple[tuple[str, str], ...], as_json: bool, **arguments: Any) -> None:
    """Write the report of a run, finished or not, or compare several."""
    page = _with_progress(library.write_report, labels=dict(labels), **arguments)
    output.print_facts({"report": page}, as_json)


@dospa.command()
@_runs
@click.option("--data", required=True, metavar="STORE", help="The store to score on.")
@click.option("--group", type=click.Choice(["test", "train"]), default="test", show_default=True)
@_some_learners
@_on_cluster
@_json
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Score saved models on a store of any size."""
    output.print_scores(_with_progress(library.evaluate, **arguments), as_json)


@dospa.command()
@_runs
@_some_learners
@click.option("--model", metavar="NAME", help="Such as last or tail.  [default: the learner's]")
@click.option("--out", metavar="FILE.safetensors", help="Save the merged models.")
@_on_cluster
@_json
def merge(as_json: bool, **arguments: Any) -> None:
    """Merge the models of several seeds or runs, and score them."""
    output.print_scores(_with_progress(library.merge, **arguments), as_json)


@dospa.command()
@click.argument("run", metavar="RUN")
@_some_learners
@click.option("--model", metavar="NAME", help="The comparator.  [default: the learner's average]")
@click.option("--against", metavar="RUN|FILE", help="Take the comparators from here instead.")
@click.option("--save/--no-save", default=True, help="Add the result to the run and its report.")
@_on_cluster
@_json
def regret(as_json: bool, **arguments: Any) -> None:
    """Compare each learner's loss with that of a fixed model on the same stream."""
    output.print_regret(_with_progress(library.regret, **arguments), as_json)


@dospa.command()
@click.argument("run", metavar="RUN")
@click.argument("data", metavar="FILE")
@click.option("--learner", metavar="NAME", help="[default: the run's best]")
@click.option("--model", metavar="NAME", help="Such as last or tail.  [default: the best]")
@click.option("--probabilities", is_flag=True, help="Print CSV, with a column for each class.")
@_with_layout
@_json
def predict(as_json: bool, **arguments: Any) -> None:
    """Print the class or the number of each example in a file, one a line."""

    def notify(event: Any) -> None:  # a live display would take over standard output
        if event.is_notice:
            click.echo(event.text, err=True)

    show = output.print_probabilities if arguments["probabilities"] else output.print_predictions
    show(library.iter_predictions(progress=notify, **arguments), as_json)


@dospa.command()
@click.argument("folder", metavar="DIR")
@_json
def init(folder: str, as_json: bool) -> None:
    """Copy the starting recipes, specs, profiles and scripts to DIR."""
    output.print_facts({"folder": folder, "files": len(library.init(folder))}, as_json)
