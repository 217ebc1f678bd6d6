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

from .base import File, Name
from .labelled import Cohort, Labelled


def _cohort(value: Any) -> Any:
    return {"path": value} if isinstance(value, str | Path) else value


Cohorts = Annotated[
    list[Annotated[Cohort, BeforeValidator(_cohort, json_schema_input_type=str | Cohort)]],
    Field(min_length=1),
]


def _files(value: Any) -> Any:
    return TypeAdapter(Cohorts if isinstance(value, list) else File).validate_python(value)


class TableData(Labelled):
    """Delimited text, a GEO series matrix, xlsx, xls, Parquet, h5ad or npz."""

    kind: Literal["table"] = "table"
    path: Annotated[
        SerializeAsAny[Path | list[Cohort]], PlainValidator(_files, json_schema_input_type=str | Cohorts)
    ] = Field(description="The table, or a list of them, each an environment.")
    labels: File | None = Field(
        None, description="A table of the outcome and other sample columns, joined by name."
    )
    orientation: Literal["auto", "samples_in_rows", "features_in_rows"] = Field(
        "auto", description="`auto` looks for the outcome, or the labels' sample names, on both edges."
    )
    test: File | None = Field(None, description="A second table, held out.")
    sheet: Name | None = Field(
        None, description="A workbook's sheet. The default is the first that is not empty."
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
        return self.path if isinstance(self.path, list) else [Cohort(path=self.path)]
