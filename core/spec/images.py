"""The `data` section for images."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .base import Auto, File, Name, Names, complaint, expecting
from .labelled import Labelled

Switch = Annotated[bool | Auto, expecting("true, false or auto")]


class Images(Labelled):
    """Both kinds of images take these."""

    mask: File | None = Field(
        None, description="An image whose nonzero voxels are used. Without it, one is computed."
    )
    resample: bool = Field(
        False, description="Put other grids onto the first image's, instead of refusing them."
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
