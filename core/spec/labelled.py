"""The keys of `data` that tables and images share."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from .base import OWN, File, Name, Names, Section, Source, complaint


class Cohort(Section):
    """One file of several. A bare path will do where nothing else differs."""

    path: File = Field(description="The table.")
    name: Name | None = Field(
        None, description="The name of its environment or block. The default is the file's."
    )
    target: Name | None = Field(None, description="Its outcome column, if not `data.target`.")
    event: Name | None = Field(None, description="Its status column, if not `data.event`.")
    labels: File | None = Field(None, description="Its table of labels, if not `data.labels`.")


class Labelled(Source):
    """Tables and images take these. For images, the columns are those of the labels or the events."""

    path: Any
    target: Name | None = Field(
        None, validate_default=True, description="The outcome column. Required, except for an npz file's `y`."
    )
    event: Name | None = Field(
        None,
        description="For survival, the column that says whether the event happened. `target` is then "
        "the time.",
    )
    task: Literal["auto", "classification", "regression", "survival"] = Field(
        "auto",
        description="`auto` is `survival` with `event`. Otherwise it takes text, or whole numbers with "
        "at most "
        "10 values, for classes.",
    )
    positive: Name | None = Field(
        None,
        description="The one of two classes, or the value of `event`, that counts as the event. "
        "The usual names are recognised without it.",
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
        """The column that `data.group` names, if any."""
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
    def _has_event(self) -> Self:
        files = self.path if isinstance(self.path, list) else []
        is_survival = self.event is not None or any(each.event for each in files)
        if self.task == "survival" and not is_survival:
            raise complaint({"task": "survival needs data.event, the column of each sample's status."})
        if is_survival and self.task not in ("auto", "survival"):
            raise complaint({"task": f"found {self.task!r}, but data.event makes it survival. Remove one."})
        return self

    @model_validator(mode="after")
    def _has_group(self) -> Self:
        if self.group_before is not None and self.group_column is None:
            raise complaint({"group_before": "it needs data.group, the column whose values it shortens."})
        return self
