"""The `data` section for images."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from .base import Auto, File, Name, Names, complaint, expecting
from .labelled import Labelled

Switch = Annotated[bool | Auto, expecting("true, false or auto")]

Smoothing = Annotated[
    Annotated[float, Field(ge=0, le=100)] | Auto,
    BeforeValidator(lambda value: 0 if value == "none" else value),
    expecting("a width from 0 to 100 mm, none, or auto"),
    Field(
        description="The FWHM in mm by which each volume is smoothed, or 0 or `none` to take each voxel by "
        "itself. `auto` tries a few widths for finding regions, and none, on inner folds."
    ),
]

NEEDS_CLEANING = "it is applied as a run is cleaned, so it needs data.clean: true."


class Images(Labelled):
    """Both kinds of images take these."""

    mask: File | None = Field(
        None, description="An image whose nonzero voxels are used. Without it, one is computed."
    )
    resample: bool = Field(
        False, description="Put other grids onto the first image's, instead of refusing them."
    )
    smoothing: Smoothing = "auto"
    high_pass: float | None = Field(
        None, gt=0, description="A cut-off in Hz. Slower drifts are removed from each run as it is cleaned."
    )
    tr: float | None = Field(
        None, gt=0, description="Seconds between volumes, whatever sidecars and headers say."
    )
    atlas: File | None = Field(
        None,
        description="An image of numbered regions, whose means are the features unless `regions` is set.",
    )
    region_names: File | None = Field(
        None,
        description="A table with the `index` and `name` of each region. The default is the `.tsv` that is "
        "named like the atlas.",
    )
    regions: Names = Field([], description="The regions whose voxels are used, by name or number.")
    region_means: Switch = Field(
        "auto",
        description="Whether the features are the regions' means, or voxels. `auto` follows `regions`.",
    )

    @model_validator(mode="after")
    def _has_atlas(self) -> Self:
        given = {
            "region_names": self.region_names is not None,
            "regions": bool(self.regions),
            "region_means": self.region_means is True,
        }
        if self.atlas is None and any(given.values()):
            message = "it needs data.atlas, the image of the regions."
            raise complaint({key: message for key, is_given in given.items() if is_given})
        return self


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

    @model_validator(mode="after")
    def _cleans(self) -> Self:
        if self.high_pass is not None and not self.clean:
            raise complaint({"high_pass": NEEDS_CLEANING})
        return self


class BidsData(Images):
    """A raw BIDS or an fMRIPrep tree. Events get the columns `subject`, `session`, `task` and `run`."""

    kind: Literal["bids"] = "bids"
    path: File = Field(description="The tree's root.")
    entities: dict[Name, Names | None] = Field(
        {},
        description="The images to use, such as `{task: faces, space: T1w}`. "
        "`none` picks those without an entity.",
    )
    events: File | None = Field(
        None, description="The raw tree, for derivatives that lie outside it and hold no events."
    )
    lag: float | None = Field(
        None,
        ge=-60,
        le=60,
        description="Take as samples the volumes this many seconds after each event. Without it, "
        "each event is one sample, estimated by a GLM.",
    )
    condition: Names = Field(
        [], description="Columns of the events. Each of their values gets one GLM estimate in each run."
    )
    confounds: Names = Field(
        [],
        description="What to regress out: columns of the confounds files, patterns like `rot_*`, "
        "or nilearn's `simple`, `scrubbing`, `compcor` or `ica_aroma`.",
    )
    dummy_volumes: Annotated[Annotated[int, Field(ge=0)] | Auto, expecting("a whole number ≥ 0, or auto")] = (
        Field(
            "auto",
            description="Volumes to censor at each run's start. `auto` takes those that fMRIPrep marked.",
        )
    )
    fd_threshold: float | None = Field(
        None, gt=0, description="Censor volumes whose framewise displacement is above this many mm."
    )
    clean: bool = Field(True, description="Detrend and scale within each run.")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for key in ("confounds", "high_pass"):
            if getattr(self, key) and not self.clean:
                raise complaint({key: NEEDS_CLEANING})
        if self.condition and self.lag is not None:
            raise complaint({"condition": "it asks for GLM estimates, and data.lag for volumes. Remove one."})
        return self
