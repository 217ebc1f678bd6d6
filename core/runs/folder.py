"""Folders and files that appear whole or not at all, and never take the place of another's results."""

import json
import os
import re
import shutil
import signal
import stat
import sys
import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from ..errors import InputError
from ..spec.load import resolved

RUN_FILE, SWEEP_FILE, INDEX_FILE = "run.json", "sweep.json", "sweep.csv"
REPORT_FILE, PLOTS = "report.html", "report_plots"
REPORT_RECORD, INDEX_RECORD = ".report.checksums", ".sweep.checksums"
_OF_REPORT = re.compile(r"report(\.\d+)?\.html|report_plots(\.\d+)?|\.report\.checksums")
_OF_SWEEP = re.compile(r"runs|sweep\.json|sweep(\.\d+)?\.csv|\.sweep\.checksums|\.lock")


def manifest(folder: Path) -> dict[str, object] | None:
    """The description of the run or sweep in this folder, if sparsinv wrote one there."""
    for name in (RUN_FILE, SWEEP_FILE):
        try:
            content = json.loads((folder / name).read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, RecursionError):
            continue
        if isinstance(content, dict) and content.get("program") == "sparsinv":
            return content
    return None


def own_names(folder: Path) -> set[str]:
    """The entries of a folder that belong to the run or sweep in it. The others are the user's."""
    if (about := manifest(folder)) is None:
        return set()
    names = {entry.name for entry in folder.iterdir()}
    own = set(filter(_OF_REPORT.fullmatch, names))
    if SWEEP_FILE in names:
        return own | set(filter(_OF_SWEEP.fullmatch, names))
    listed = about.get("files")
    if not isinstance(listed, list) or RUN_FILE not in listed:
        return names  # the description was edited, so nothing tells them apart
    return own | set(map(str, listed))


def check_destination(folder: Path, inputs: Collection[Path] = ()) -> None:
    """Refuse, before any work is done, a folder where results could not go or would displace an input."""
    folder = resolved(folder)
    advice = f"Give --out a new folder, such as {folder / 'run' if folder.is_dir() else 'outputs/run'}."
    if Path.cwd().is_relative_to(folder) or os.path.ismount(folder):
        raise InputError(f"{folder} is in use as a working folder or a mount point. {advice}")
    with _scratch(folder), _locked(folder.parent):
        if not folder.exists():
            return
        if not folder.is_dir():
            raise InputError(f"{folder} is a file. {advice}")
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder} is read-only. {advice}")
        if any(folder.iterdir()) and manifest(folder) is None:
            raise InputError(
                f"{folder} holds files that are not a sparsinv run, or a run or sweep whose description "
                f"is damaged. They are left alone. {advice}"
            )
        _check_inputs(folder, own_names(folder), inputs)


def _check_inputs(folder: Path, names: set[str], inputs: Collection[Path]) -> None:
    for path in map(resolved, inputs):
        if any(path.is_relative_to(folder / name) for name in names):
            raise InputError(
                f"{path} is an input, and the new results in {folder} would take its place. "
                "Give --out another folder, or copy the file out of this one."
            )


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends, for short steps that must not be left half done."""
    if threading.current_thread() is not threading.main_thread():
        yield  # no signal is handled here
        return
    caught: list[int] = []
    before = signal.signal(signal.SIGINT, lambda number, frame: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
        if caught:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _locked(parent: Path) -> Iterator[None]:
    """One process at a time looks at or swaps the folders in `parent`, where the system can lock it."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(parent, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """An empty folder beside `path`, which only its owner can enter.

    The leading dot marks it as unfinished, should the process be killed.
    """
    try:
        with ExitStack() as stack:
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.mkdtemp(prefix=f".{path.name[:50]}.", dir=path.parent)
            stack.callback(shutil.rmtree, scratch, ignore_errors=True)
            yield Path(scratch)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def copy_permissions(old: Path, new: Path) -> None:
    """Give `new` the mode and access lists of `old`, if there is one, and its owner and group if allowed."""
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    status = old.stat()
    if sys.platform != "win32":
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, *owner)
    with suppress(PermissionError):  # some file systems have no modes
        shutil.copystat(old, new)
        os.utime(new)
        if new.stat().st_gid != status.st_gid:  # this other group gets no more than everyone had
            new.chmod(stat.S_IMODE(status.st_mode) & (~stat.S_IRWXG | (status.st_mode & stat.S_IRWXO) << 3))


class Publication:
    """Where to write a folder's files, and afterwards where the folder that it replaced has gone."""

    def __init__(self, draft: Path) -> None:
        self.draft = draft
        self.earlier: Path | None = None


@contextmanager
def publishing(folder: Path, inputs: Collection[Path] = (), unless: str = "") -> Iterator[Publication]:
    """Put what is written to the draft at `folder` in one step, with the permissions that `folder` had.

    Earlier results there move to `<folder>.N`, and the user's files and `inputs` keep their paths. If by
    then the folder holds a file named `unless`, another process got there first, and its folder stands.
    """
    folder = resolved(folder)
    with _scratch(folder) as scratch:
        publication = Publication(scratch / "draft")
        publication.draft.mkdir()
        copy_permissions(folder, publication.draft)  # now, so that the files inherit its group
        yield publication
        with _locked(folder.parent), uninterrupted():
            if unless and (folder / unless).is_file():
                return
            try:
                publication.earlier = _swap(publication.draft, folder, inputs)
            except OSError:  # the lock may not reach another machine
                if not (unless and (folder / unless).is_file()):
                    raise


def _swap(draft: Path, folder: Path, inputs: Collection[Path]) -> Path | None:
    if manifest(folder) is None:
        # Windows renames onto nothing that exists. A folder with anything in it is not removed, and raises.
        with suppress(FileNotFoundError):
            folder.rmdir()
        draft.rename(folder)
        return None
    displaced = own_names(folder) | {entry.name for entry in draft.iterdir()}
    _check_inputs(folder, displaced, inputs)
    for entry in draft.iterdir():
        copy_permissions(folder / entry.name, entry)
    earlier = folder.rename(next_free(folder))
    try:
        draft.rename(folder)
    except OSError:
        earlier.rename(folder)
        raise
    for entry in list(earlier.iterdir()):
        if entry.name not in displaced:
            entry.rename(folder / entry.name)
    return earlier


def next_free(path: Path, suffix: str = "") -> Path:
    """The first of `<path>.1`, `<path>.2` and so on that is not taken. The number goes before `suffix`."""
    stem = path.name.removesuffix(suffix)
    names = (path.with_name(f"{stem}.{number}{suffix}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path, and then put the file written there at `path` in one step, with its permissions."""
    path = resolved(path)
    with _scratch(path) as scratch:
        yield (draft := scratch / path.name)
        copy_permissions(path, draft)
        draft.replace(path)


def copy_aside(path: Path) -> Path:
    """Keep a file that is about to be replaced as `<stem>.N<suffix>`, and return that path."""
    with replacing(aside := next_free(path, path.suffix)) as draft:
        shutil.copyfile(path, draft)
        copy_permissions(path, draft)
    return aside
