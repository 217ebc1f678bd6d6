"""The `data` section: where the samples come from."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from .base import OWN, Auto, Count, File, Name, Names, Section, Source, by_tag, complaint, expecting, tagged
from .generators import GENERATORS, Synthetic

Switch = Annotated[bool | Auto, expecting("true, false or auto")]


class Labelled(Source):
    """Tables and images take these. For images, the columns are those of the labels or the events."""

    path: Any
    target: Name | None = Field(
        None, validate_default=True, description="The outcome column. Required, except for an npz file's `y`."
    )
    task: Literal["auto", "classification", "regression"] = Field(
        "auto", description="`auto` takes text, or whole numbers with at most 10 values, for classes."
    )
    classes: dict[Name, Names] = Field(
        {}, description="Spellings to merge, as `{class: [spellings]}`. Other values stay as they are."
    )
    id: Name | None = Field(None, description="The column of sample names.")
    environment: Name | None = Field(None, description="The column of sites, cohorts, batches or sessions.")
    group: Name | None = Field(
        None,
        description="Rows with the same value here stay in one fold. Without it, subjects are looked for. "
        "`none` says that the rows are independent.",
    )
    group_before: Name | None = Field(
        None,
        description="The group is what stands before the last of these, as `_` makes `309_1` mouse `309`.",
    )
    drop: Names = Field([], description="Features to leave out.")
    features: Names | None = Field(None, description="The only features to use.")
    where: dict[Name, Names] = Field({}, description="Rows to use, as `{column: [values]}`.")
    missing: Names | None = Field(
        None,
        description="Further cell values that mean missing, such as `-999`. `[]` says that there are none, "
        "even where a number looks like such a code.",
    )

    @property
    def independent_rows(self) -> bool:
        """Whether the spec says `group: none`."""
        return (self.group or "").casefold() == "none"

    @property
    def group_column(self) -> str | None:
        return None if self.independent_rows else self.group

    @field_validator("target")
    @classmethod
    def _is_given(cls, target: str | None, info: ValidationInfo) -> str | None:
        files = info.data.get("path")
        files = files if isinstance(files, list) else [Cohort(path=files or Path())]
        if target is None and any(
            each.target is None and each.path.suffix.lower() != ".npz" for each in files
        ):
            raise PydanticCustomError(OWN, "this key is required. Add target: <the outcome's column>.")
        return target

    @model_validator(mode="after")
    def _has_group(self) -> Self:
        if self.group_before is not None and self.group_column is None:
            raise complaint({"group_before": "it needs data.group, the column whose values it shortens."})
        return self


class Cohort(Section):
    """One file of several. A bare path will do where nothing else differs."""

    path: File = Field(description="The table.")
    name: Name | None = Field(None, description="Its environment's name. The default is the file's.")
    target: Name | None = Field(None, description="Its outcome column, if not `data.target`.")
    labels: File | None = Field(None, description="Its table of labels, if not `data.labels`.")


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


class Images(Labelled):
    """Both kinds of images take these."""

    mask: File | None = Field(
        None, description="An image whose nonzero voxels are used. Without it, one is computed."
    )
    resample: bool = Field(
        False, description="Put other grids onto the first image's, instead of refusing them."
    )


class NiftiData(Images):
    """A 4D image with a row of `labels` for each volume, or a table whose `image` column names 3D images."""

    kind: Literal["nifti"] = "nifti"
    path: File = Field(description="The 4D image, or the table.")
    labels: File | None = Field(
        None, description="For a 4D image: a table with a row for each volume, in order."
    )
    test: File | None = Field(None, description="A second table of images, held out.")
    columns: Names = Field([], description="Names for the columns of `labels` without a header; else 1, 2, …")
    run: Name | None = Field(
        None, description="The column of runs. The default is one called `run` or `chunks`, or else `group`."
    )
    clean: Switch = Field(
        "auto",
        description="Detrend and scale within each run. `auto` does if the header says it is a time series.",
    )


class BidsData(Images):
    """A raw BIDS or an fMRIPrep tree. Events get the columns `subject`, `session`, `task` and `run`."""

    kind: Literal["bids"] = "bids"
    path: File = Field(description="The tree's root.")
    entities: dict[Name, Names] = Field(
        {}, description="The images to use, such as `{task: faces, space: T1w}`."
    )
    events: File | None = Field(
        None, description="The raw tree, for derivatives that lie outside it and hold no events."
    )
    lag: float | None = Field(
        None,
        ge=-60,
        le=60,
        description="Take as samples the volumes this many seconds after each event. Without it, "
        "each event is one "
        "sample, estimated by a GLM.",
    )
    confounds: Names = Field(
        [], description="Columns of the confounds files to regress out: names, or patterns like `rot_*`."
    )
    tr: float | None = Field(
        None, gt=0, description="Seconds between volumes, whatever sidecars and headers say."
    )
    clean: bool = Field(True, description="Detrend and scale within each run.")


class MnistData(Source):
    """The MNIST digits, with pixels divided by 255. Their test set is held out."""

    kind: Literal["mnist"] = "mnist"
    path: File | None = Field(
        None, description="A folder of the four IDX files. Without it they are downloaded."
    )
    environments: Count | None = Field(None, description="Split the training set at random into this many.")


_SOURCES = by_tag("kind", TableData, NiftiData, BidsData, MnistData) | {
    "synthetic": tagged("generator", by_tag("generator", *GENERATORS))
}
Data = Annotated[
    TableData | NiftiData | BidsData | MnistData | Synthetic,
    BeforeValidator(tagged("kind", _SOURCES, "table")),
]
