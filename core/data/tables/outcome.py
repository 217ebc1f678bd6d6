"""The outcome column, as classes or as numbers."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Rows, Values
from ...errors import InputError, listing
from .numbers import SPREADSHEET_ERROR
from .positive import with_event_last
from .table import Table

MOST_AUTO_CLASSES = 10
MOST_CLASSES = 1000

#: A table, its outcome column and the rows in use.
Part = tuple[Table, int, Rows]


def are_measurements(numbers: Values) -> bool:
    """Whether these numbers are too many, or too fine, to be the codes of classes."""
    return len(np.unique(numbers)) > MOST_AUTO_CLASSES or bool((numbers != np.round(numbers)).any())


def read_outcome(
    parts: Sequence[Part], task: str, positive: str | None
) -> tuple[NDArray[Any], list[str], str]:
    """The outcome of every part, the classes, and a note. Of two classes, the `positive` one comes second.

    The first part, the training rows, settles the task.
    """
    table, column, rows = parts[0]
    name = table.title(column)
    numbers = table.numbers[rows, column]
    known = numbers[~np.isnan(numbers)]
    chosen = task
    if task == "auto" and column in table.categorical:
        chosen = "classification"
    elif task == "auto":
        chosen = "regression" if are_measurements(known) else "classification"
        if chosen == "regression" or len(known) > len(rows) / 2:
            # Words among numbers must not turn them into classes.
            advice = " (or list it in data.missing); if it is a class, set data.task: classification"
            table.values([column], rows, advice)
    how = " (data.task: auto)" if task == "auto" else ""

    if chosen != "classification":
        if positive is not None:
            raise InputError(
                f"data.positive: the outcome {name} is a number, and has no classes. Remove the key or, for "
                "a survival time, name the status column in data.event."
            )
        y = np.concatenate([each.values([at], used, "")[:, 0] for each, at, used in parts])
        if np.ptp(y[: len(rows)]) == 0:
            raise InputError(
                f"{table.source}: the outcome {name} is {y[0]:g} in every row, and cannot be learned."
            )
        return y, [], f"Outcome {name}: {chosen}{how}."

    labels = [label for each, at, used in parts for label in np.array(each.text(at), object)[used]]
    values = np.concatenate([each.numbers[used, at] for each, at, used in parts])
    if np.isnan(values).any():
        refuse_twins(labels, f"{table.source}, column {name}")
        classes, y = np.unique(labels, return_inverse=True)
    else:
        # 1 and 1.0 are one class, called what it was first called.
        _, first, y = np.unique(values, return_index=True, return_inverse=True)
        classes = np.array(labels)[first]
    counts = Counter(classes[y[: len(rows)]].tolist())
    if len(counts) < 2:
        raise InputError(
            f"{table.source}: the outcome {name} has one class, {listing(counts)}. A fit needs two."
        )
    if len(classes) > MOST_CLASSES or len(counts) > max(MOST_AUTO_CLASSES, 0.9 * len(rows)):
        raise InputError(
            f"{table.source}: the outcome {name} has {len(counts):,} classes in {len(rows):,} rows "
            f"({listing(counts, 3)}). Is data.target the right column?"
        )
    ordered, remark = with_event_last(classes.tolist(), positive, name)
    if ordered != classes.tolist():
        y = 1 - y
    sizes = ", ".join(f"{label} ({counts[label]:,})" for label in ordered[:12])
    more = ", …" if len(ordered) > 12 else ""
    return y, ordered, f"Outcome {name}: classification{how} into {sizes}{more}. {remark}".rstrip()


def refuse_twins(labels: Sequence[str], where: str) -> None:
    """Stop at two labels that are nearly the same, and at a spreadsheet's error among them."""
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        if SPREADSHEET_ERROR.fullmatch(label):
            raise InputError(f"{where} holds the error {label}. Correct it, or list it in data.missing.")
        if (
            other := spellings.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        ) != label:
            raise InputError(
                f"{where}: {other!r} and {label!r} differ only in letter case, width or a final dot. "
                "Spell them alike if they are the same, or give them different names."
            )
