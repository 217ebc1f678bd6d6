"""The outcomes of new samples, in the terms of a model that is already trained."""

from collections.abc import Mapping

import numpy as np

from ...arrays import Rows
from ...errors import InputError, listing
from ...spec.labelled import Labelled
from .positive import plain
from .samples import Part, Samples, roles
from .survival import read_survival
from .table import Table


class NewSamples(Samples):
    """The usable rows of a table, with their outcomes. Unlike training samples, they may all be of one
    class."""

    def __init__(
        self, table: Table, spec: Labelled, classes: list[str], statuses: Mapping[str, bool], strict: bool
    ) -> None:
        """`classes` and `statuses` are those of the training samples. If `strict`, each column and value of
        `data.where` must occur."""
        self.spec, self.fold_column, self.notes = spec, None, list(table.notes)
        self.task, self.classes, self.statuses = spec.task, classes, dict(statuses)
        self.taken = {table.column(name, key) for key, name in roles(spec, None).items()}
        part = self._used_rows(table, training=strict)
        self.parts = [part]
        if spec.event:
            parts = [(table, part.target, part.rows)]
            self.y, _, note = read_survival(parts, spec.event, spec.positive, statuses)
            self.notes.append(note)
        elif classes:
            self.y = self._classes(part)
        else:
            self.y = table.values([part.target], part.rows, " (or list it in data.missing)")[:, 0]

    def _classes(self, part: Part) -> Rows:
        table, texts = part.table, part.table.text(part.target)
        places = {plain(label): place for place, label in enumerate(self.classes)}
        y = np.array([places.get(plain(texts[row]), -1) for row in part.rows])
        absent = [label for place, label in enumerate(self.classes) if place not in y]
        # A class that seems absent may be among the rows that data.where left out, under another spelling.
        suspects = part.rows[y < 0] if (y < 0).any() or not absent else self._left_out_for_their_class(part)
        if unknown := dict.fromkeys(texts[row] for row in suspects if plain(texts[row]) not in places):
            example = f"{{{(absent or self.classes)[0]}: [{next(iter(unknown))}]}}"
            raise InputError(
                f"{table.source}, column {table.title(part.target)}: the model knows the classes "
                f"{listing(self.classes)}, and not {listing(unknown)}. Say which class each is, as in "
                f'--set "data.classes={example}", or leave such rows out with --set data.missing=[VALUE].'
            )
        sizes = ", ".join(
            f"{label} ({(y == place).sum():,})" for place, label in enumerate(self.classes[:12])
        )
        self.notes.append(f"Outcome {table.title(part.target)}: {sizes}.")
        return y

    def _left_out_for_their_class(self, part: Part) -> Rows:
        if part.target not in map(part.table.find, self.spec.where):
            return part.rows[:0]
        return np.setdiff1d(np.flatnonzero(part.table.text(part.target)), part.rows)
