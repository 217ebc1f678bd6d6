"""A series matrix of the Gene Expression Omnibus, with its samples' characteristics as columns."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from ...errors import InputError
from .numbers import Marks
from .reshape import annotated, transposed
from .table import Table
from .text_cells import from_columns, from_rows
from .text_rows import Row, check_size, lines, split_rows

FIELDS = ("title", "geo_accession", "source_name_ch1", "platform_id")


def is_series_matrix(path: Path) -> bool:
    return any(line.lstrip('"').startswith(("!Series_", "!Sample_")) for line in islice(lines(path), 5))


def read_series_matrix(path: Path) -> Table:
    check_size(path)
    # A series' own description is free text, which may leave a quotation mark open.
    rows = split_rows(("\n" if line.startswith("!Series_") else line for line in lines(path)), "\t", path)
    fields: dict[str, dict[int, str]] = defaultdict(dict)
    for row in rows:
        key, *cells = row.cells()
        if key == "!series_matrix_table_begin":
            break
        for sample, cell in enumerate(cells):
            name, value = key.removeprefix("!Sample_"), cell
            if name.startswith("characteristics") and cell.strip():
                # Samples need not list their characteristics in the same order.
                name, value = cell.split(":", 1) if ":" in cell else (name, cell)
            elif name not in FIELDS:
                continue
            fields[name.strip()].setdefault(sample, value.strip())
    body = _until_end(rows, path)
    header, first = next(body, None), next(body, None)
    if header is None or first is None:
        raise InputError(
            f"{path.name} holds no values. For sequencing studies, GEO keeps them in another file."
        )
    table = transposed(from_rows(path.name, header.cells(), chain([first], body), [], Marks(".", False)))
    order = {name: place for place, name in fields["geo_accession"].items()}
    places = [order.get(name, place) for place, name in enumerate(table.text(0))]
    columns = ((name, [values.get(place, "") for place in places]) for name, values in fields.items())
    return annotated(table, from_columns(path.name, columns), list(range(len(table))))


def _until_end(rows: Iterator[Row], path: Path) -> Iterator[Row]:
    for row in rows:
        if "!series_matrix_table_end" in row.text[:30]:
            return
        yield row
    raise InputError(f"{path.name} is cut off: it has no !series_matrix_table_end line. Fetch it again.")
