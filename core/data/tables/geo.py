"""A series matrix of the Gene Expression Omnibus, with its samples' characteristics as columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError
from .delimited import Delimited
from .reshape import annotated, rows_of
from .table import Table
from .text_cells import from_columns
from .text_rows import lines, split_rows, text_blocks
from .turning import transposed

FIELDS = re.compile(r"title|geo_accession|source_name_ch\d|description|platform_id")
BEGIN, END = "!series_matrix_table_begin", "!series_matrix_table_end"


def is_series_matrix(opening: str) -> bool:
    """Whether a file that starts with this text is one."""
    return re.search(r'^"?!(Series|Sample)_', opening[:1000], re.MULTILINE) is not None


def read_series_matrix(path: Path) -> Table:
    """Its values, with what it says of the samples as sample columns."""
    values = Delimited(path, lambda: _values(path), [], ".", "\t").table()
    table = transposed(values, [at for at, name in enumerate(values.names) if at and name])
    about = read_samples(path)
    names = about.find("geo_accession")
    order = {} if names is None else {name: row for row, name in enumerate(about.text(names))}
    rows = [order.get(name, row) for row, name in enumerate(table.text(0))]
    if max(rows) >= len(about):
        raise InputError(f"{path.name} has values of {len(rows):,} samples, but describes {len(about):,}.")
    return annotated(table, rows_of(about, rows))


def read_samples(path: Path) -> Table:
    """What a series matrix says of its samples. That of a sequencing study holds nothing else."""
    # A series' own description is free text, which may leave a quotation mark open.
    text = (line if line.lstrip('"').startswith(("!Sample_", BEGIN)) else "\n" for line in lines(path))
    by_sample: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for row in split_rows(text, "\t", path):
        key, *cells = row.cells()
        if key == BEGIN:
            break
        for sample, cell in enumerate(cells):
            by_sample[sample] += _fields(key.removeprefix("!Sample_"), cell.strip())
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for sample, fields in by_sample.items():
        seen = Counter[str]()
        for name, value in fields:
            seen[name] += 1
            columns[name if seen[name] == 1 else f"{name}_{seen[name]}"][sample] = value
    if not columns:
        raise InputError(f"{path.name} has no !Sample_ lines that describe its samples. Fetch it again.")
    samples = range(len(by_sample))
    return from_columns(
        path.name, ((name, [own.get(at, "") for at in samples]) for name, own in columns.items())
    )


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


def _values(path: Path) -> Iterator[str]:
    """The text between the two markers, with empty lines above it so that lines keep their numbers."""
    begun, count = False, 0
    for block in text_blocks(path):
        if not begun:
            above, marker, below = block.partition(BEGIN)
            block, begun = "\n" * above.count("\n") + below[max(below.find("\n"), 0) :], bool(marker)
            count -= above.count("\n")
        block, ended, _ = block.partition(END)
        if (count := count + block.count("\n")) <= 2 and ended:
            raise InputError(
                f"{path.name} holds no values. For sequencing studies, GEO keeps them in another file. "
                "Make that data.path, and this one data.labels."
            )
        yield block.removesuffix('"')
        if ended:
            return
    raise InputError(f"{path.name} is cut off: it has no {END} line. Fetch it again.")
