"""Read only the part of a huge text table that `data.where` and `data.features` choose.

The part may hold more than that. Those keys are applied in full afterwards, as they are to any table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ...arrays import Flags
from ...spec.tables import TableData
from .delimited import Delimited
from .labels import rows_by_name
from .table import Table, is_too_large
from .turning import key_of

#: So many rows and columns at the start are always read, since names and descriptions stand there.
MARGIN = 20


@dataclass(frozen=True)
class Choice:
    """What a spec needs of a table."""

    spec: TableData
    labels: Table | None

    def part_of(self, text: Delimited, margin: int = 0) -> Table | None:
        """The chosen part, or None if the whole table is to be read."""
        spec = self.spec
        if spec.features is None and not spec.where:
            return None
        if not is_too_large(height := sum(block.count("\n") for block in text.blocks()), len(text.names)):
            return None
        named = text.as_text or ()

        def always(edge: Sequence[str]) -> Flags:
            return (np.arange(len(edge)) < MARGIN + margin) | _among(edge, [*named, *spec.keep])

        start = text.table(columns=np.flatnonzero(always(text.names)))
        edges, lines = (start.text(key_of(start)), text.names), np.array(start.lines)
        chosen = [np.ones(len(edge), dtype=bool) for edge in edges]
        listed = [_among(edge, spec.features or ()) for edge in edges]
        if any(map(np.any, listed)):
            side = int(listed[1].sum() >= listed[0].sum())
            chosen[side] = listed[side]
        for name, values in spec.where.items():
            merged = [own for label, own in spec.classes.items() if _among([label], values)[0]]
            wanted = [*values, *chain(*merged)]
            if self.labels is not None and (column := self.labels.find(name)) is not None:
                unwanted = ~_among(self.labels.text(column), wanted)
                for own, edge in zip(chosen, edges, strict=True):
                    own[[at for at, row in rows_by_name(edge, self.labels).items() if unwanted[row]]] = False
            elif (column := start.find(name)) is not None:
                chosen[0] &= _among(start.text(column), wanted)
            elif (found := _among(edges[0], [name])).any():
                row = text.table(lines[found][:1]).written_rows.get(0, [])
                chosen[1][: len(row)] &= _among(row, wanted)
        rows, columns = (np.flatnonzero(own | always(edge)) for own, edge in zip(chosen, edges, strict=True))
        table = text.table(lines[rows], columns)
        table.notes.append(
            f"{text.source} has about {height:,} × {len(text.names):,} cells. Only {len(rows):,} × "
            f"{len(columns):,} were read, as data.where and data.features need no more."
        )
        return table


def _among(texts: Sequence[str], wanted: Sequence[str]) -> Flags:
    folded = set(map(str.casefold, wanted))
    return np.array([text.casefold() in folded for text in texts], dtype=bool)
