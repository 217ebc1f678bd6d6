"""Single files that are written again and again, and that the user may have edited in between."""

import csv
import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..errors import InputError
from ..spec.load import resolved
from .csv_files import Record, csv_bytes, read_rows
from .folder import copy_aside, own_names, replacing

OWN_NOTES = ("Not scored:", "Wild value:")
REMEMBERED = 1000  # checksums in a record


def checksum(content: bytes) -> str:
    """A short hash by which an edit is noticed. Line endings, which git may change, do not count."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


class Written:
    """The checksums of the files that sparsinv wrote, which tell an untouched file from an edited one."""

    def __init__(self, record: Path) -> None:
        self.record = record

    def untouched(self, path: Path) -> bool:
        """Whether sparsinv wrote this file, as it now is."""
        return path.is_file() and checksum(path.read_bytes()) in self._listed()

    def _listed(self) -> list[str]:
        return self.record.read_text("utf-8", "replace").split() if self.record.is_file() else []

    def write(self, path: Path, content: bytes, keep: bool = False) -> Path | None:
        """Write a file. An old one is moved aside if it was edited or `keep` is set: return where to."""
        # The checksum comes before the file, so that a kill in between does not look like an edit.
        if checksum(content) not in self._listed():
            with replacing(self.record) as draft:
                draft.write_text("\n".join([*self._listed()[-REMEMBERED:], checksum(content), ""]), "utf-8")
        return _write(path, content, keep or not self.untouched(path))


def _write(path: Path, content: bytes, keep: bool) -> Path | None:
    old, moved = path.read_bytes() if path.exists() else b"", None
    with replacing(path) as draft:
        draft.write_bytes(content)
        if keep and old not in (b"", content):
            moved = copy_aside(resolved(path) if path.is_symlink() else path)
    return moved


def check_predictions_destination(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse an `out` that is an input, a file of a run, or any file but predictions with nothing added."""
    advice, path = "Give a new file name.", resolved(out)
    for source in inputs:
        if resolved(source).exists() and path.exists() and path.samefile(source):
            raise InputError(f"--out: {out} is the input {source}, and is left alone. {advice}")
    if path.name in own_names(path.parent):
        raise InputError(f"--out: {out} belongs to the results in its folder, and is left alone. {advice}")
    if path.exists() and not (path.is_file() and _only_predictions(path)):
        raise InputError(
            f"--out: {out} exists and holds something other than predictions, so it is left alone. {advice}"
        )


def _only_predictions(path: Path) -> bool:
    try:
        rows = read_rows(path)
        if (header := next(rows, None)) is None:
            return True
        shares = [name for name in header if name.startswith("p:")]
        times = [name for name in header if name.startswith("survival:")]
        own = ["risk", *times] if "risk" in header else ["prediction", *shares]
        if header not in (["sample", *own], ["sample", *own, "note"]):
            return False
        return all(_is_prediction(dict(zip(header, row, strict=True)), own, shares) for row in rows)
    except (ValueError, csv.Error):
        return False


def _is_prediction(row: dict[str, str], own: list[str], shares: list[str]) -> bool:
    """Whether sparsinv could have written this row. Text in a number's place is a ValueError."""
    if row.get("note") and not row["note"].startswith(OWN_NOTES):
        return False
    if not any(row[name] for name in own):
        return bool(row.get("note"))
    for name in shares or own:
        if row[name] or not name.startswith("survival:"):  # which is empty beyond the follow-up
            float(row[name])
    return not shares or f"p:{row['prediction']}" in shares


def write_predictions(out: Path, columns: Sequence[str], records: Iterable[Record]) -> list[str]:
    """Write predictions as `write_csv` would, and return the messages for the user.

    Nothing tells whether a value in an earlier file was edited, so one that differs is moved aside.
    """
    if moved := _write(out, csv_bytes(columns, records), keep=True):
        return [f"The earlier {out} differs, and is now {moved}."]
    return []
