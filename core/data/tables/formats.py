"""A file of any format as a Table, each through the format's own library."""

import math
import unicodedata
import warnings
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError, SparsinvError, listing, optional, suggestion
from .geo import is_series_matrix, read_series_matrix
from .numbers import Marks
from .reshape import annotated
from .table import BLANK, Table, spelled
from .text_cells import from_columns, from_rows, read_delimited
from .text_rows import MOST_CHARACTERS, Row, split_header

MOST_CELLS = 2**29
IMAGES = (".nii", ".nii.gz", ".hdr", ".img", ".hdr.gz", ".img.gz")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(IMAGES)


def read_table(
    path: Path, as_text: Collection[str] | None, decimal: str = "auto", sheet: str | None = None
) -> Table:
    """`as_text` names the columns of labels, whose cells are kept as written too; None stands for all."""
    if not path.is_file():
        what = "is a folder, not a table" if path.is_dir() else "does not exist"
        raise InputError(
            f"{path} {what}. Paths in a spec start from its folder; --set data.path=FILE gives another."
        )
    suffix = path.suffix.lower()
    if is_image(path):
        raise InputError(f"{path.name} is an image, not a table. Images need data.kind: nifti.")
    if suffix not in (*WORKBOOKS, *_ARRAYS):
        return read_series_matrix(path) if is_series_matrix(path) else read_delimited(path, as_text, decimal)
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MOST_CHARACTERS:
                    raise InputError(
                        f"{path} unpacks to more than a table may: {MOST_CHARACTERS // 2**30} GiB."
                    )
        with warnings.catch_warnings(action="ignore"):
            return _workbook(path, as_text, decimal, sheet) if suffix in WORKBOOKS else _ARRAYS[suffix](path)
    except (SparsinvError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(
            f"{path} is damaged, or is not a {suffix} file of numbers and text ({str(error)[:200]})."
        ) from None


def _check_shape(path: Path, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or not 0 < math.prod(shape) <= MOST_CELLS:
        found = " × ".join(f"{size:,}" for size in shape)
        raise InputError(
            f"{path} holds {found} values; a table has rows and columns, and up to {MOST_CELLS:,} cells."
        )


def _cell(value: Any) -> str:
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return spelled(float(value))
    return unicodedata.normalize("NFC", value.decode() if isinstance(value, bytes) else str(value)).strip()


def _workbook(path: Path, as_text: Collection[str] | None, decimal: str, name: str | None) -> Table:
    book = optional("python_calamine", "formats", "Reading a workbook").CalamineWorkbook.from_path(path)
    if name is not None and name not in book.sheet_names:
        raise InputError(
            f"data.sheet: {path.name} has no sheet {name!r}. {suggestion(name, book.sheet_names)}"
        )
    sheets = map(book.get_sheet_by_name, book.sheet_names if name is None else [name])
    if (sheet := next((each for each in sheets if each.height), None)) is None:
        raise InputError(f"{path.name} is empty.")
    _check_shape(path, (sheet.height, sheet.width))
    numbered = enumerate(([_cell(value) for value in row] for row in sheet.to_python()), sheet.start[0] + 1)
    names, rows = split_header(
        (Row(number, "", "\t", cells) for number, cells in numbered if any(cells)), path.name
    )
    table = replace(from_rows(path.name, names, rows, as_text, Marks(decimal, False)), unit="row")
    if name is None and len(book.sheet_names) > 1:
        table.notes.append(
            f"Read the sheet {sheet.name!r}, of {listing(book.sheet_names)}. data.sheet picks another."
        )
    return table


def _frame(source: str, frame: pd.DataFrame) -> Table:
    numeric = np.array([kind.kind in "iuf" for kind in frame.dtypes])
    numbers = np.empty(frame.shape)
    numbers[:, numeric] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    numbers[np.isnan(numbers)] = BLANK
    table = Table(
        source,
        [_cell(name) for name in frame.columns],
        list(range(1, len(frame) + 1)),
        numbers,
        {},
        {},
        unit="row",
    )
    if others := np.flatnonzero(~numeric).tolist():
        texts = from_columns(source, (("", [_cell(value) for value in frame.iloc[:, at]]) for at in others))
        for place, column in enumerate(others):
            table.take(column, texts, place, range(len(frame)))
    return table


def _parquet(path: Path) -> Table:
    from pyarrow.parquet import read_metadata

    about = read_metadata(path)
    _check_shape(path, (about.num_rows, about.num_columns))
    frame = pd.read_parquet(path)
    unnamed = frame.index.names == [None]
    return _frame(
        path.name,
        frame.reset_index(names="" if unnamed else None, drop=unnamed and frame.index.dtype.kind == "i"),
    )


def _matrix(source: str, x: Any, features: Any, samples: Any, columns: pd.DataFrame) -> Table:
    table = _frame(source, pd.DataFrame(np.asarray(x, np.float64), columns=features, copy=False))
    columns.insert(0, "", samples, allow_duplicates=True)
    table = annotated(table, _frame(source, columns), list(range(len(x))))
    table.index = x.shape[1]
    return table


def _h5ad(path: Path) -> Table:
    cells = optional("anndata", "formats", "Reading h5ad").read_h5ad(path, backed="r")
    try:
        _check_shape(path, cells.shape)
        x = cells.X[:]
    finally:
        cells.file.close()
    return _matrix(
        path.name, x.toarray() if hasattr(x, "toarray") else x, cells.var_names, cells.obs_names, cells.obs
    )


def _npz(path: Path) -> Table:
    with np.load(path, allow_pickle=False) as file:
        arrays = {name.casefold(): file[name] for name in file}
    if "x" not in arrays:
        raise InputError(f"{path.name} holds {listing(arrays)}, and no array `x` with a row for each sample.")
    x = arrays.pop("x")
    _check_shape(path, x.shape)
    if x.dtype.kind not in "biuf":
        raise InputError(f"{path.name}: `x` holds {x.dtype.name}, not real numbers.")
    features = arrays.pop("features", arrays.pop("feature_names", [f"x{at}" for at in range(x.shape[1])]))
    for name, size, wanted in (
        ("features", len(features), x.shape[1]),
        ("y", np.size(arrays.get("y", x[:, 0])), len(x)),
    ):
        if size != wanted:
            raise InputError(
                f"{path.name}: `x` is {len(x):,} × {x.shape[1]:,}, but `{name}` has {size:,} values."
            )
    columns = {name: values.ravel() for name, values in arrays.items() if values.size == len(x)}
    return _matrix(path.name, x, features, np.arange(len(x)), pd.DataFrame(columns))


_ARRAYS = {".parquet": _parquet, ".pq": _parquet, ".h5ad": _h5ad, ".npz": _npz}
