"""The `data` section: where the samples come from."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from .base import Count, File, Source, by_tag, tagged
from .generators import GENERATORS, Synthetic
from .images import BidsData, NiftiData
from .tables import TableData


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
