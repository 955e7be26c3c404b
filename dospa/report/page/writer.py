"""Putting a report on disk without touching anything that dospa did not make."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dospa.errors import DospaError
from dospa.models.select import as_paths
from dospa.progress import Progress, ignore, warn
from dospa.report.figures.canvas import WIDTH, parse_width
from dospa.report.page.notes import notes
from dospa.report.page.rendering import render
from dospa.report.results.loading import select
from dospa.report.results.selection import Selection
from dospa.runs.output.folder import REPORT
from dospa.settings import PathLike
from dospa.storage import formats
from dospa.storage.folder import Folder, folder_and_name

_MARK = b'<meta name="generator" content="dospa">'
_FILE_LIST = ".dospa-report.json"


def write_report(
    runs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    learners: Sequence[str] | None = None,
    pairs: Sequence[str] | None = None,
    models: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    width: float | str | None = None,
    pdf: bool = False,
    latest: bool = False,
    progress: Progress = ignore,
) -> str:
    """Write the report of one run, or a comparison of several.

    The page's notes on unfinished runs and differing data are also issued as warnings.

    Args:
        runs: A run's folder, or a list of them.
        out: The page. By default the run's `report.html`, or `comparison.html` here.
        learners: Only these, in this order. The name of a family chooses all its seeds.
        pairs: Only these, such as `["4-9"]`. Their errors are then pooled.
        models: Only these, such as `["last", "average"]`.
        labels: Text to show for the names of runs, learners and models.
        width: Of the figures, in inches or as text such as `"84mm"`. By default 4.8 inches.
        pdf: Whether to write every figure as PDF too.
        latest: As for `load_results`.
        progress: A function that also receives the warnings.

    Returns:
        Where the page is.
    """
    inches, folders = WIDTH if width is None else parse_width(width), as_paths(runs)
    shown = select(folders, latest, learners=learners, pairs=pairs, models=models, labels=labels)
    default = Folder.at(folders[0]).path(REPORT) if len(folders) == 1 else "comparison.html"
    parent, name = folder_and_name(out or default)
    write_page(shown, parent, name, is_running=False, width=inches, pdf=pdf)
    for note in notes(shown):
        warn(note, progress)
    return parent.path(name)


def write_page(selection: Selection, folder: Folder, name: str, **options: Any) -> None:
    """Write the page `name`, and a folder of its files beside it. `options` go to `render`."""
    if not name.lower().endswith((".html", ".htm")):
        raise DospaError(f"a report's name must end in .html, and {name!r} does not")
    assets_name = f"{name.rpartition('.')[0]}_files"
    write_files(folder, name, assets_name, *render(selection, assets_name, **options))


def write_files(
    folder: Folder, name: str, assets_name: str, page: str, files: dict[str, bytes]
) -> None:
    assets = folder / assets_name
    ours = set((assets.read_json(_FILE_LIST) or {}).get("files", ()))
    present = set(assets.names())
    foreign = [assets.path(file) for file in sorted((present & files.keys()) - ours)]
    if folder.exists(name) and _MARK not in folder.read(name)[:200]:
        foreign.insert(0, folder.path(name))
    if foreign:
        raise DospaError(
            f"{foreign[0]} exists and is not from a dospa report; move it away, or write the report"
            " elsewhere with `dospa report --out`"
        )

    for stale in (present & ours) - files.keys():
        assets.remove(stale)
    assets.write_json(_FILE_LIST, formats.stamp("report") | {"files": sorted(files)})
    for file, content in files.items():
        assets.write(file, content)
    folder.write(name, page.encode())
