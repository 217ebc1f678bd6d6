"""A file of any format as a Table, each through the format's own library."""

import warnings
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError, SparsinvError
from .conventions import mark_plink_columns
from .delimited import Delimited
from .gct import is_gct, read_cls, read_gct
from .geo import is_series_matrix, read_samples, read_series_matrix
from .huge_text import Choice
from .table import Table
from .text_rows import MOST_CHARACTERS, check_size, text_blocks
from .workbooks import is_workbook, read_workbook

IMAGES = (".nii", ".nii.gz", ".hdr", ".img", ".hdr.gz", ".img.gz")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TYPED = (".parquet", ".pq", ".arff", ".cls", ".h5ad", ".npz", ".mat", ".mtx")
#: Formats that are not read, and what to do instead.
UNREAD = {
    **dict.fromkeys(
        (".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"), "an archive. Unpack it; only .gz is read."
    ),
    **dict.fromkeys((".rds", ".rdata", ".rda"), "in R's own format. Save the table there with write.csv()."),
    **dict.fromkeys(
        (".h5", ".hdf5", ".loom", ".biom"), "in a format that is not read. Save it as h5ad or text."
    ),
}


def is_image(path: Path) -> bool:
    """Whether the name is that of a brain image."""
    return path.name.lower().endswith(IMAGES)


def format_of(path: Path) -> str:
    """The ending of a file's name, before any `.gz`. A folder can only be Cell Ranger's output."""
    return ".mtx" if path.is_dir() else Path(path.name.lower().removesuffix(".gz")).suffix


def files_of(path: Path) -> list[Path]:
    """The files that are read for this path."""
    if format_of(path) != ".mtx":
        return [path]
    from .matrices import market_files

    return market_files(path)


def read_table(
    path: Path,
    as_text: Collection[str] | None,
    decimal: str = "auto",
    sheet: str | None = None,
    layer: str | None = None,
    choice: Choice | None = None,
) -> Table:
    """`as_text` names the columns of labels, whose cells are kept as written too; None stands for all.

    Of a text table that is too large to hold, only the `choice` is read.
    """
    if not path.exists():
        raise InputError(
            f"{path} does not exist. Paths in a spec start from its folder; --set data.path=FILE gives "
            "another."
        )
    if is_image(path):
        raise InputError(f"{path.name} is an image, not a table. Images need data.kind: nifti.")
    suffix = format_of(path)
    if suffix in UNREAD:
        raise InputError(f"{path.name} is {UNREAD[suffix]}")
    if suffix not in (*WORKBOOKS, *TYPED) or (suffix == ".xls" and not is_workbook(path)):
        return _read_text(path, as_text, decimal, choice)
    with _reporting_damage(path):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MOST_CHARACTERS:
                    raise InputError(
                        f"{path} unpacks to more than a table may: {MOST_CHARACTERS // 2**30} GiB."
                    )
        if suffix in WORKBOOKS:
            table = read_workbook(path, as_text, decimal, sheet)
        else:
            table = _read_typed(path, as_text or (), layer)
    if not len(table) or not table.names:
        raise InputError(f"{path.name} is empty.")
    if table.stored:
        table.stored.read = _reporting_damage(path)(table.stored.read)
    return table


def _read_typed(path: Path, labels: Collection[str], layer: str | None) -> Table:
    from . import frames, matrices  # they load pandas and SciPy, which text does not need

    readers = {
        **dict.fromkeys((".parquet", ".pq"), lambda: frames.read_parquet(path)),
        ".arff": lambda: frames.read_arff(path),
        ".cls": lambda: read_cls(path),
        ".h5ad": lambda: matrices.read_h5ad(path, layer, labels),
        ".npz": lambda: matrices.read_npz(path, labels),
        ".mat": lambda: matrices.read_matlab(path, labels),
        ".mtx": lambda: matrices.read_market(path, labels),
    }
    return readers[format_of(path)]()


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Each library has errors and warnings of its own for a damaged file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except SparsinvError:
        raise
    except Exception as error:
        raise InputError(
            f"{path} is damaged, or is not a {format_of(path)} file of numbers and text ({str(error)[:200]})."
        ) from None


def _read_text(path: Path, as_text: Collection[str] | None, decimal: str, choice: Choice | None) -> Table:
    check_size(path)
    opening = next(text_blocks(path), "")
    if is_series_matrix(opening):
        return read_samples(path) if as_text is None else read_series_matrix(path)
    if is_gct(opening):
        return read_gct(path, as_text, decimal, choice)
    text = Delimited(path, lambda: text_blocks(path), as_text, decimal)
    table = (choice.part_of(text) if choice else None) or text.table()
    mark_plink_columns(table)
    return table
