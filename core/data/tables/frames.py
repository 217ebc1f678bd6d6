"""Formats whose columns have types: Parquet and ARFF."""

import io
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Rows
from ...errors import optional
from .reshape import beside, from_matrix
from .table import PART_ADVICE, Stored, Table, cell_text, check_cells, is_too_large
from .text_cells import from_columns
from .text_rows import check_size, lines


def as_text(value: Any) -> str:
    """A value of a data frame as a text file would hold it."""
    return "" if value is pd.NA or value is pd.NaT else cell_text(value)


def from_frame(source: str, frame: pd.DataFrame) -> Table:
    """Categories stay categories, and whole numbers that a float cannot hold keep their digits as text."""
    kinds = np.array([kind.kind for kind in frame.dtypes], dtype=str)
    numeric = np.isin(kinds, list("iuf"))
    whole = np.flatnonzero(np.isin(kinds, list("iu")))
    numeric[whole] = ~(np.abs(frame.iloc[:, whole].to_numpy(np.float64, na_value=0)) >= 2**53).any(0)
    names, columns = [as_text(name) for name in frame.columns], np.flatnonzero(numeric).tolist()
    x = frame.iloc[:, columns].to_numpy(np.float64, na_value=np.nan)
    table = from_matrix(source, [names[at] for at in columns], x)
    if others := np.flatnonzero(~numeric).tolist():
        cells = ((names[at], list(map(as_text, frame.iloc[:, at].astype(object)))) for at in others)
        both = beside(
            source, [(table, range(len(columns))), (from_columns(source, cells), range(len(others)))]
        )
        table = beside(source, [(both, np.argsort([*columns, *others]).tolist())])
    categorical = {at for at, kind in enumerate(frame.dtypes) if isinstance(kind, pd.CategoricalDtype)}
    return replace(table, categorical=categorical, unit="row", origin=None)


def read_parquet(path: Path) -> Table:
    """Its index names the samples. If it is too large to hold, its columns of decimals are read later."""
    from pyarrow import parquet, types

    file = parquet.ParquetFile(path)
    schema, rows, later = file.schema_arrow, file.metadata.num_rows, []
    if is_too_large(rows, len(schema)):
        later = [each.name for each in schema if types.is_floating(each.type)]
    check_cells(path.name, rows, len(schema) - len(later))
    now = sorted(set(schema.names) - set(later), key=schema.get_field_index) if later else None
    frame = file.read(now, use_pandas_metadata=True).to_pandas(integer_object_nulls=True)
    levels, is_unique = frame.index.nlevels, frame.index.is_unique
    if frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame))):
        levels = 0
    else:
        frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)

    def read(some: Rows, columns: Rows) -> Any:
        check_cells(path.name, len(some), len(columns), PART_ADVICE)
        x, start = np.empty((len(some), len(columns))), 0
        for batch in file.iter_batches(
            1 + 2**24 // max(len(columns), 1), columns=[later[at] for at in columns]
        ):
            own = (some >= start) & (some < start + len(batch))
            x[own] = batch.take(some[own] - start).to_pandas()[[later[at] for at in columns]]
            start += len(batch)
        return x

    return replace(
        from_frame(path.name, frame),
        annotations=set(range(levels)),
        row_names=0 if levels == 1 and is_unique else None,
        stored=Stored(path.name, later, read) if later else None,
    )


def read_arff(path: Path) -> Table:
    """Weka's format. Its nominal attributes are categories."""
    from scipy.io.arff import loadarff

    check_size(path)
    text = "".join(lines(path))
    # SciPy reads neither sparse rows nor free text, and liac-arff refuses the unquoted spaces that R writes.
    if not text.isascii() or re.search(r"(?im)^\s*\{|^@attribute.*\sstring\s*$", text):
        content = optional("arff", "formats", "Reading this ARFF file").loads(text)
        frame = pd.DataFrame(content["data"], columns=[name for name, _ in content["attributes"]])
        nominal = [name for name, kind in content["attributes"] if isinstance(kind, list)]
    else:
        rows, about = loadarff(io.StringIO(text))
        frame = pd.DataFrame(rows)
        nominal = [name for name in about if about[name][0] == "nominal"]
    return from_frame(path.name, frame.astype(dict.fromkeys(nominal, "category")))
