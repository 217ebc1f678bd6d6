"""The `data` section for tables."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    TypeAdapter,
)

from .base import File, Name, Section
from .labelled import Cohort, Labelled


def _cohort(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | Path) else value


Cohorts = Annotated[
    list[Annotated[Cohort, BeforeValidator(_cohort, json_schema_input_type=str | Cohort)]],
    Field(min_length=1),
]


def _files(value: Any) -> Any:
    return TypeAdapter(Cohorts if isinstance(value, list) else File).validate_python(value)


def _test_files(value: Any) -> Any:
    return None if value is None else _files([value] if isinstance(value, dict | Cohort) else value)


def _as_cohorts(files: Path | list[Cohort]) -> list[Cohort]:
    return files if isinstance(files, list) else [Cohort(path=files)]


class Long(Section):
    """The columns of a table in long format, which has a row for each sample and feature."""

    sample: Name = Field(description="The column of sample names.")
    feature: Name = Field(description="The column of feature names.")
    value: Name = Field(description="The column of values.")


class TableData(Labelled):
    """Delimited text, a workbook, a GEO series matrix, GCT, ARFF, Parquet, h5ad, 10x, npz or MATLAB."""

    kind: Literal["table"] = "table"
    path: Annotated[
        SerializeAsAny[Path | list[Cohort]], PlainValidator(_files, json_schema_input_type=str | Cohorts)
    ] = Field(description="The table, or a list of them, each an environment or a block.")
    combine: Literal["auto", "stack", "blocks"] = Field(
        "auto",
        description="Several files are stacked, or joined side by side as blocks. `auto` joins those that "
        "have mostly the same samples and different features.",
    )
    labels: File | None = Field(
        None, description="A table of the outcome and other sample columns, joined by name."
    )
    names: File | None = Field(
        None, description="A table of each feature and the name to show beside it, such as a probe's gene."
    )
    orientation: Literal["auto", "samples_in_rows", "features_in_rows"] = Field(
        "auto", description="`auto` looks for the outcome, or the labels' sample names, on both edges."
    )
    long: Long | None = Field(
        None, description="The columns of a table in long format, if they are not found."
    )
    test: Annotated[
        SerializeAsAny[Path | list[Cohort] | None],
        PlainValidator(_test_files, json_schema_input_type=str | Cohort | Cohorts | None),
    ] = Field(None, description="Test data: a table or a list of them, each with the keys of one in `path`.")
    layer: Name | None = Field(None, description="The matrix of an h5ad file: a layer's name, or `raw`.")
    sheet: Name | None = Field(
        None, description="A workbook's sheet. The default is the first that is visible and not empty."
    )
    labels_sheet: Name | None = Field(
        None, description="The same for `labels`, which may be the same workbook."
    )
    decimal: Literal["auto", ".", ","] = Field(
        "auto", description="The decimal mark. Needed only where numbers such as `1,234` leave it open."
    )

    blank: Literal["auto", "missing", "zero"] = Field(
        "auto",
        description="What an empty cell among the features means. `auto` is `missing`, and stops where "
        "blanks may be zeros.",
    )

    @property
    def cohorts(self) -> list[Cohort]:
        """The training files."""
        return _as_cohorts(self.path)

    @property
    def tests(self) -> list[Cohort]:
        """The test files."""
        return [] if self.test is None else _as_cohorts(self.test)
