"""Put a page and its plots in a folder, keeping whatever the user changed there."""

from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from ..runs.destinations import Written
from ..runs.folder import PLOTS, REPORT_FILE, REPORT_RECORD, copy_permissions, next_free
from ..spec.load import resolved
from .blocks import Plot
from .canvas import PLOT_FILES

MARK = b'<meta name="generator" content="sparsinv'


def save(folder: Path, html: str, plots: list[Plot]) -> list[str]:
    """Write report.html and report_plots/, and return the messages for the user.

    An edited page or plot is moved aside, and no plot of an earlier page stays among the new ones.
    """
    path = folder / REPORT_FILE
    for place in (folder, folder / PLOTS):
        if resolved(place).exists() and not place.is_dir():
            raise InputError(f"{place} is a file, and is left alone. Give --out another folder.")
    if resolved(path).exists() and not (path.is_file() and MARK in path.read_bytes()):
        raise InputError(f"{path} was not written by sparsinv, and is left alone. Give --out another folder.")
    content, written = html.encode(), Written(folder / REPORT_RECORD)
    resolved(folder).mkdir(parents=True, exist_ok=True)
    files = {f"{plot.name}.png": plot.png for plot in plots} | {
        f"{plot.name}.svg": plot.svg for plot in plots
    }
    notes = list(_save_plots(folder / PLOTS, files, written))
    if moved := written.write(path, content):
        notes.append(f"The earlier {path} may hold edits, and is now {moved}.")
    return [*notes, f"Wrote {path}."]


def _save_plots(folder: Path, plots: dict[str, bytes], written: Written) -> Iterator[str]:
    aside = next_free(folder)
    for path in sorted(folder.glob("*")):
        if not PLOT_FILES.fullmatch(path.name):
            continue
        if path.is_symlink() or not written.untouched(path):
            aside.mkdir(folder.stat().st_mode & 0o777, exist_ok=True)
            moved = path.rename(aside / path.name)
            if path.name in plots and moved.is_file():
                written.write(path, plots[path.name])
                copy_permissions(moved, path)
            yield f"The earlier {path} may hold edits, and is now {moved}."
        elif path.name not in plots:
            path.unlink()
    for name, content in plots.items():
        written.write(folder / name, content)
