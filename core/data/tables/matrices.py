"""Formats that hold one matrix of features and, apart from it, what is known of the samples."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import io, sparse

from ...arrays import Rows
from ...errors import InputError, listing, optional, suggestion
from ..precision import is_small
from .frames import as_text, from_frame
from .reshape import in_memory
from .table import MOST_CELLS, PART_ADVICE, Stored, Table, check_cells
from .text_rows import lines, text_blocks

#: The names under which npz and MATLAB files hold their matrix, and the names of its columns.
MATRIX_NAMES = ("x", "data", "fea")
FEATURE_NAMES = ("features", "feature_names", "featurenames", "genes", "gene_names", "genenames", "varnames")


def _table(
    source: str,
    read: Callable[[Rows, Rows], Any],
    features: Iterable[Any],
    about: pd.DataFrame,
    labels: Collection[str],
) -> Table:
    """`about` has the sample names as its index. A large matrix stays unread, but for any `labels` in it."""
    stored = Stored(source, list(map(as_text, features)), read)
    if not len(about) or not stored.names:
        raise InputError(f"{source} holds {len(about):,} samples and {len(stored.names):,} features.")
    about = about.copy()
    small = is_small(len(about) * len(stored.names))
    for name in labels:
        if not small and name not in about and name in stored.names:
            values = read(np.arange(len(about)), np.array(stored.find_all(name)[:1]))
            about[name] = (values.toarray() if sparse.issparse(values) else values)[:, 0]
    about.insert(0, "", about.index.astype(str), allow_duplicates=True)
    table = from_frame(source, about)
    table = replace(table, index=0, annotations=set(range(len(table.names))), stored=stored)
    return in_memory(table) if small else table


def _checked(x: Any) -> Any:
    """An array as it is, and a sparse matrix by rows. SciPy would crash on one whose indices are damaged."""
    if not sparse.issparse(x):
        return x
    if x.format in ("csr", "csc"):
        x.check_format(full_check=True)
    return sparse.csr_array(x)


def _part(x: Any, rows: Rows, columns: Rows) -> Any:
    """Some rows and columns of an array or a sparse matrix, without a copy if they are all."""
    x = x if np.array_equal(rows, np.arange(x.shape[0])) else x[rows]
    return x if np.array_equal(columns, np.arange(x.shape[1])) else x[:, columns]


def read_h5ad(path: Path, layer: str | None, labels: Collection[str]) -> Table:
    """The matrix `X`, a layer or `raw`, with `obs` as sample columns."""
    anndata, h5py = (optional(name, "formats", "Reading h5ad") for name in ("anndata", "h5py"))
    with h5py.File(path) as file:
        keys = {name: f"layers/{name}" for name in file.get("layers", ())}
        for key in filter(file.__contains__, ("raw/X", "raw.X")):
            keys["raw"] = key
        if layer not in (None, "X", *keys):
            choice = suggestion(layer or "", keys) if keys else "It has none."
            raise InputError(f"data.layer: {path.name} has no layer {layer!r}. {choice}")
        key = keys.get(layer or "", "X")
        if key not in file or file[key].attrs.get("encoding-type") == "null":
            raise InputError(
                f"{path.name} has no matrix X. Set data.layer to one of its layers: {listing(keys)}."
            )
        names_key = key.removesuffix("X") + "var" if layer == "raw" else "var"
        about, genes = (_h5_frame(anndata, file[name]) for name in ("obs", names_key))

    def read(rows: Rows, columns: Rows) -> Any:
        with h5py.File(path) as file:
            if isinstance(x := file[key], h5py.Group):
                x = anndata.io.sparse_dataset(x)
                if x.format == "csc" or len(rows) * len(columns) == len(about) * len(genes):
                    return _part(_checked(x.to_memory()), rows, columns)
            else:
                check_cells(path.name, len(rows), len(columns), PART_ADVICE)
            # In pieces, so that the rows and columns that are not needed are never all in memory.
            step, order = 1 + 2**24 // len(genes), np.argsort(rows, kind="stable")
            pieces = [
                _part(
                    _checked(x[start : start + step]),
                    rows[order][rows[order] // step == start // step] - start,
                    columns,
                )
                for start in np.unique(rows // step * step).tolist() or [0]
            ]
        whole = (
            sparse.csr_array(sparse.vstack(pieces)) if sparse.issparse(pieces[0]) else np.concatenate(pieces)
        )
        return _part(whole, np.argsort(order), np.arange(len(columns)))

    table = _table(path.name, read, genes.index, about, labels)
    if layer is None and keys:
        table.notes.append(f"Read the matrix X of {path.name}. data.layer picks one of {listing(keys)}.")
    return replace(table, layout={"layer": layer} if layer else {})


def _h5_frame(anndata: Any, element: Any) -> pd.DataFrame:
    """Before version 0.7, anndata wrote a table as an array of records, with its categories under `uns`."""
    if isinstance(frame := anndata.io.read_elem(element), pd.DataFrame):
        return frame
    old = anndata.read_h5ad(element.file.filename, backed="r")
    old.file.close()
    return pd.DataFrame(
        {"/obs": old.obs, "/var": old.var}[element.name] if "raw" not in element.name else old.raw.var
    )


def read_npz(path: Path, labels: Collection[str]) -> Table:
    """NumPy's arrays. Pickles are refused."""
    with np.load(path, allow_pickle=False) as file:
        return _from_arrays(path, {name: file[name] for name in file}, labels)


def read_matlab(path: Path, labels: Collection[str]) -> Table:
    """MATLAB's variables, and the fields of its structures."""
    if io.matlab.matfile_version(path)[0] == 2:
        raise InputError(f"{path.name} has MATLAB's format 7.3. Save it with: save(file, '-v7')")
    arrays: dict[str, Any] = {}
    for name, value in io.loadmat(path, simplify_cells=True).items():
        if not name.startswith("__"):
            arrays |= value if isinstance(value, dict) else {name: value}
    return _from_arrays(path, arrays, labels)


def _from_arrays(path: Path, arrays: dict[str, Any], labels: Collection[str]) -> Table:
    """One array is the matrix. Those with a value for each sample are sample columns."""
    arrays = {name: each if sparse.issparse(each) else np.asarray(each) for name, each in arrays.items()}
    by_folded = {name.casefold(): name for name in arrays}
    matrices = [by_folded[name] for name in MATRIX_NAMES if name in by_folded][:1]
    matrices = matrices or [name for name, each in arrays.items() if each.ndim == 2 and min(each.shape) > 1]
    if len(matrices) != 1:
        raise InputError(f"{path.name} holds {listing(arrays)}, and no array `x` with a row for each sample.")
    x = arrays.pop(name := matrices[0])
    if x.ndim != 2 or x.dtype.kind not in "biuf":
        raise InputError(
            f"{path.name}: `{name}` is not a matrix of real numbers, but {x.dtype.name} {x.shape}."
        )
    features = next(
        (arrays.pop(by_folded[each]).ravel() for each in FEATURE_NAMES if each in by_folded), None
    )
    vectors = {name: each.ravel() for name, each in arrays.items() if not sparse.issparse(each)}
    wanted = {"y", *map(str.casefold, labels)}
    outcomes = {name: len(each) for name, each in vectors.items() if name.casefold() in wanted}
    if set(outcomes.values()) == {x.shape[1]} != {x.shape[0]}:
        x = x.T
    sizes = [(each, size, x.shape[0]) for each, size in outcomes.items()]
    for each, size, expected in sizes + (
        [] if features is None else [("features", len(features), x.shape[1])]
    ):
        if size != expected:
            raise InputError(
                f"{path.name}: `{name}` is {x.shape[0]:,} × {x.shape[1]:,}, but `{each}` has {size:,} values."
            )
    check_cells(path.name, 64, max(x.shape))
    x = _checked(x)
    about = pd.DataFrame(
        {name: each for name, each in vectors.items() if len(each) == x.shape[0]}, range(x.shape[0])
    )
    names = (f"x{at}" for at in range(x.shape[1])) if features is None else features
    return _table(path.name, lambda rows, columns: _part(x, rows, columns), names, about, labels)


def market_files(path: Path) -> list[Path]:
    """The matrix, features and barcodes of Cell Ranger's output, given its folder or its matrix."""
    matrices = sorted([*path.glob("*.mtx"), *path.glob("*.mtx.gz")]) if path.is_dir() else [path]
    if len(matrices) != 1:
        raise InputError(
            f"{path} is a folder, not a table, and holds {len(matrices)} .mtx files. Name one file."
        )
    files, prefix = matrices, re.sub(r"(matrix|counts)?\.mtx(\.gz)?$", "", matrices[0].name)
    for kinds in (("features", "genes"), ("barcodes",)):
        names = [f"{start}{kind}.tsv{end}" for start in (prefix, "") for kind in kinds for end in ("", ".gz")]
        if (
            found := next((each for name in names if (each := files[0].with_name(name)).is_file()), None)
        ) is None:
            raise InputError(f"{files[0].name} needs {names[0]} beside it, with a name on each line.")
        files.append(found)
    return files


class _WholeLines:
    """A file for SciPy's reader, which crashes on a damaged last line unless a line break follows it."""

    def __init__(self, path: Path) -> None:
        self.blocks, self.block = chain(text_blocks(path), "\n"), BytesIO()

    def read(self, size: int) -> bytes:
        """Up to this many bytes, and none only at the end."""
        if not (piece := self.block.read(size)):
            self.block = BytesIO(next(self.blocks, "").encode())
        return piece or self.block.read(size)


def read_market(path: Path, labels: Collection[str]) -> Table:
    """Matrix Market, as 10x writes it: features in rows, named by their symbols where they have any."""
    matrix, *lists = market_files(path)
    features, barcodes = (
        [line.rstrip("\n").split("\t") for line in lines(each) if line.strip()] for each in lists
    )
    height, width, entries = io.mminfo(_WholeLines(matrix))[:3]
    if sorted([len(features) - 1, len(barcodes) - 1]) == sorted([height, width]):
        features, barcodes = features[1:], barcodes[1:]  # R gives each list a header
    if (len(features), len(barcodes)) not in ((height, width), (width, height)):
        raise InputError(
            f"{matrix.name} is {height:,} × {width:,}, but there are {len(features):,} names in "
            f"{lists[0].name} and {len(barcodes):,} in {lists[1].name}. Use the files of one run."
        )
    if entries > min(height * width, MOST_CELLS):
        raise InputError(f"{matrix.name} announces {entries:,} values, which is more than it can hold.")
    x = io.mmread(_WholeLines(matrix))
    if x.dtype.kind not in "biuf":
        raise InputError(f"{matrix.name} holds {x.dtype.name}, not real numbers.")
    x = sparse.csr_array(x.T if len(features) == height else x)
    names = [cells[1] if cells[1:] and cells[1] else cells[0] for cells in features]
    about = pd.DataFrame(index=[cells[0] for cells in barcodes])
    return _table(matrix.name, lambda rows, columns: _part(x, rows, columns), names, about, labels)
