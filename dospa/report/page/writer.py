"""Putting a report on disk without touching anything that dospa did not make."""

from typing import Any

from dospa.errors import DospaError
from dospa.report.page.rendering import render
from dospa.report.results.selection import Selection
from dospa.storage import formats
from dospa.storage.folder import Folder

_MARK = b'<meta name="generator" content="dospa">'
_FILE_LIST = ".dospa-report.json"


def write_report(selection: Selection, folder: Folder, name: str, **options: Any) -> None:
    """Write the page `name`, and a folder of its files beside it. `options` go to `render`."""
    if not name.lower().endswith((".html", ".htm")):
        raise DospaError(f"a report's name must end in .html, and {name!r} does not")
    assets_name = f"{name.rpartition('.')[0]}_files"
    assets = folder / assets_name
    page, files = render(selection, assets_name, **options)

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
