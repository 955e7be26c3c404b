"""The files that users run, copy and edit: `data_prep/`, `pipelines/` and `cluster/`."""

import shutil
from pathlib import Path

from dospa.errors import DospaError
from dospa.settings import PathLike

_FOLDERS = ("data_prep", "pipelines", "cluster")


def init(folder: PathLike) -> list[Path]:
    """Copy the starting files `data_prep/`, `pipelines/` and `cluster/` into a folder.

    Nothing is copied if one of the files is already there with other content.

    Args:
        folder: The local folder to copy them into. It is made if it does not exist.

    Returns:
        The path of each copy.
    """
    package = Path(__file__).parent
    # A wheel carries them inside the package, and a checkout has them beside it.
    home = package / "starter_files" if (package / "starter_files").is_dir() else package.parent
    sources = [
        path for name in _FOLDERS for path in sorted((home / name).iterdir()) if path.is_file()
    ]
    copies = {Path(folder, source.relative_to(home)): source for source in sources}
    try:
        for target, source in copies.items():
            if target.exists() and target.read_bytes() != source.read_bytes():
                raise DospaError(f"{target} already exists with other content; nothing was copied")
        for target, source in copies.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    except OSError as error:
        raise DospaError(f"cannot write {error.filename}: {error.strerror}") from None
    return list(copies)
