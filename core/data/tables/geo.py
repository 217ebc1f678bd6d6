"""A series matrix of the Gene Expression Omnibus, with its samples' characteristics as columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import tee
from pathlib import Path

from ...errors import InputError
from .reshape import annotated
from .table import Table
from .text_cells import from_columns, from_text
from .text_rows import lines_of, split_rows
from .turning import transposed

FIELDS = re.compile(r"title|geo_accession|source_name_ch\d|description|platform_id")
BEGIN, END = "!series_matrix_table_begin", "!series_matrix_table_end"


def is_series_matrix(opening: str) -> bool:
    """Whether a file that starts with this text is one."""
    return re.search(r'^"?!(Series|Sample)_', opening[:1000], re.MULTILINE) is not None


def read_series_matrix(path: Path, blocks: Iterator[str]) -> Table:
    """The table in these blocks of a series matrix's text."""
    blocks, ahead = tee(blocks)
    # A series' own description is free text, which may leave a quotation mark open.
    text = (line if line.lstrip('"').startswith(("!Sample_", BEGIN)) else "\n" for line in lines_of(ahead))
    by_sample: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for row in split_rows(text, "\t", path):
        key, *cells = row.cells()
        if key == BEGIN:
            break
        for sample, cell in enumerate(cells):
            by_sample[sample] += _fields(key.removeprefix("!Sample_"), cell.strip())
    del ahead, text
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for sample, fields in by_sample.items():
        seen = Counter[str]()
        for name, value in fields:
            seen[name] += 1
            columns[name if seen[name] == 1 else f"{name}_{seen[name]}"][sample] = value
    values = from_text(path, _values(blocks, path), [], ".", "\t")
    table = transposed(values, [at for at, name in enumerate(values.names) if at and name])
    order = {name: place for place, name in columns["geo_accession"].items()}
    places = [order.get(name, place) for place, name in enumerate(table.text(0))]
    about = ((name, [own.get(place, "") for place in places]) for name, own in columns.items())
    return annotated(table, from_columns(path.name, about))


def _fields(line: str, cell: str) -> list[tuple[str, str]]:
    """The names and values in one sample's cell. Samples need not list their characteristics in one order."""
    if not line.startswith("characteristics"):
        return [(line, cell)] if FIELDS.fullmatch(line) else []
    if ":" not in cell:
        return [(line, cell)] if cell else []
    channel = "" if line.endswith("_ch1") else line.removeprefix("characteristics")
    pairs = (part.split(":", 1) for part in re.split(r"[;,]\s*(?=[^\W\d][^;,:]*:\s)|;(?=\w+:)", cell))
    return [
        (pair[0].strip() + channel, pair[1].strip(" ;")) if pair[1:] else (line, pair[0]) for pair in pairs
    ]


def _values(blocks: Iterator[str], path: Path) -> Iterator[str]:
    """The text between the two markers, with empty lines above it so that lines keep their numbers."""
    begun, count = False, 0
    for block in blocks:
        if not begun:
            above, marker, below = block.partition(BEGIN)
            block, begun = "\n" * above.count("\n") + below[max(below.find("\n"), 0) :], bool(marker)
            count -= above.count("\n")
        block, ended, _ = block.partition(END)
        if (count := count + block.count("\n")) <= 2 and ended:
            raise InputError(
                f"{path.name} holds no values. For sequencing studies, GEO keeps them in another file."
            )
        yield block.removesuffix('"')
        if ended:
            return
    raise InputError(f"{path.name} is cut off: it has no {END} line. Fetch it again.")
