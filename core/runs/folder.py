"""Folders and files that appear whole or not at all, and never take the place of another's results."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ..errors import InputError

RUN_FILE, SWEEP_FILE = "run.json", "sweep.json"
REPORT_FILE, PLOTS = "report.html", "report_plots"


def manifest(folder: Path) -> dict[str, object] | None:
    """The description of the run or sweep in this folder, if sparsinv wrote one there."""
    for name in (RUN_FILE, SWEEP_FILE):
        try:
            content = json.loads((folder / name).read_text(encoding="utf-8"))
        except (OSError, ValueError):
            continue
        if isinstance(content, dict) and content.get("program") == "sparsinv":
            return content
    return None


def check_destination(folder: Path) -> None:
    """Refuse, before any work is done, a place where the results could not go."""
    folder = folder.resolve()
    advice = f"Give --out a new folder, such as {folder / 'run' if folder.is_dir() else 'outputs/run'}."
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. {advice}")
    if Path.cwd().is_relative_to(folder) or folder.is_mount():
        raise InputError(f"{folder} is in use as a working folder or a mount point. {advice}")
    if folder.exists() and any(folder.iterdir()) and manifest(folder) is None:
        raise InputError(
            f"{folder} holds files that are not a sparsinv run, and they are left alone. {advice}"
        )
    with _scratch(folder):
        pass


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """An empty folder beside `folder`.

    The leading dot marks it as unfinished, should the process be killed.
    """
    scratch = folder.with_name(f".{folder.name[:100]}.{uuid.uuid4().hex[:8]}")
    try:
        scratch.mkdir(parents=True)
        yield scratch
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


class Publication:
    """Where to write a folder's files, and afterwards where the folder that it replaced has gone."""

    def __init__(self, draft: Path) -> None:
        self.draft = draft
        self.earlier: Path | None = None


@contextmanager
def publishing(folder: Path) -> Iterator[Publication]:
    """Put what is written to the draft at `folder` in one step.

    An earlier run there moves to `<folder>.N`.
    """
    folder = folder.resolve()
    with _scratch(folder) as draft:
        publication = Publication(draft)
        yield publication
        if (earlier := manifest(folder)) is not None:
            publication.earlier = folder.rename(next_free(folder))
        draft.rename(folder)  # fails rather than replace a folder with anything in it
        own = (earlier or {}).get("files")
        if publication.earlier is not None and isinstance(own, list):
            # What the user keeps beside the results stays at its path.
            for entry in list(publication.earlier.iterdir()):
                if entry.name not in (*own, REPORT_FILE, PLOTS) and not (folder / entry.name).exists():
                    entry.rename(folder / entry.name)


def publish_once(folder: Path, files: dict[str, bytes]) -> None:
    """As `publishing`, but if another process gets there first, its folder stands."""
    folder = folder.resolve()
    with _scratch(folder) as draft:
        for name, content in files.items():
            (draft / Path(name).name).write_bytes(content)
        try:
            draft.rename(folder)
        except OSError:
            if manifest(folder) is None:
                raise


def next_free(path: Path, suffix: str = "") -> Path:
    stem = path.name.removesuffix(suffix)
    return next(
        each for number in count(1) if not (each := path.with_name(f"{stem}.{number}{suffix}")).exists()
    )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Put the file that is written to the given path at `path` in one step."""
    path = path.resolve()
    with _scratch(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)
