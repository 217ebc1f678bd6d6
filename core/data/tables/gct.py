"""The files of GenePattern and GSEA: GCT for the values, and CLS for the outcome."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ...errors import InputError, listing
from .delimited import Delimited
from .huge_text import Choice
from .table import Table
from .text_cells import from_columns
from .text_rows import lines, text_blocks
from .turning import transposed

_OPENING = re.compile(r'"?#1\.[23]"?\s+(\d{1,12})[\t ]+(\d{1,12})(?:\t(\d{1,6})\t(\d{1,6}))?[\t ]*\n')


def is_gct(opening: str) -> bool:
    """Whether a file that starts with this text is one."""
    return _OPENING.match(opening) is not None


def read_gct(path: Path, as_text: Collection[str] | None, decimal: str, choice: Choice | None) -> Table:
    """Version 1.2 has one column of descriptions. Version 1.3 has any number, and rows about the samples."""
    sizes = _OPENING.match(next(text_blocks(path)))
    assert sizes is not None
    features, samples, _, facts = (int(size or 0) for size in sizes.groups())
    about_features = 1 if sizes[3] is None else int(sizes[3])

    def body() -> Iterator[str]:
        blocks = text_blocks(path)
        return chain(["\n" * sizes[0].count("\n") + next(blocks)[sizes.end() :]], blocks)

    text = Delimited(path, body, as_text or (), decimal, "\t")
    part = choice.part_of(text, max(facts, about_features)) if choice else None
    table = part or text.table()
    columns = [at for at, name in enumerate(table.names) if at > about_features and name]
    if part is None and (len(table) - facts, len(columns)) != (features, samples):
        raise InputError(
            f"{path.name} announces {features:,} features and {samples:,} samples, but holds "
            f"{len(table) - facts:,} and {len(columns):,}. If it is not cut off, correct its second line."
        )
    turned = transposed(replace(table, annotations=set(range(1, about_features + 1))), columns)
    return replace(turned, annotations=set(range(1, facts + 1)))


def read_cls(path: Path) -> Table:
    """A row for each sample, in order and without names. Classes are in the column `class`."""
    rows = [line.split() for line in lines(path) if line.strip()]
    if rows[:1] == [["#numeric"]] and len(rows) % 2 and len({len(row) for row in rows[2::2]}) == 1:
        return from_columns(
            path.name, zip((" ".join(row).lstrip("# ") for row in rows[1::2]), rows[2::2], strict=True)
        )
    if len(rows) < 3 or not rows[1][0].startswith("#"):
        raise InputError(
            f"{path.name} is no CLS file. One has three lines: the numbers of samples and classes, a # with "
            "the classes' names, and a label for each sample."
        )
    names, labels = " ".join(rows[1]).removeprefix("#").split(), list(chain(*rows[2:]))
    seen = list(dict.fromkeys(labels))
    if rows[0][:2] != [str(len(labels)), str(len(seen))] or len(names) != len(seen):
        raise InputError(
            f"{path.name} announces {' '.join(rows[0][:2])} as its numbers of samples and classes, but has "
            f"{len(labels):,} labels of {len(seen):,} kinds and the names {listing(names)}. Correct it."
        )
    meanings = dict(zip(seen, seen if set(seen) == set(names) else names, strict=True))
    table = from_columns(path.name, [("class", [meanings[label] for label in labels])])
    if set(seen) != set(names):
        pairs = ", ".join(f"{label} is {name}" for label, name in meanings.items())
        table.notes.append(f"In {path.name}, the first label seen takes the first name: {pairs}.")
    return table
