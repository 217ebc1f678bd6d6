"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

OUTPUTS = Path("outputs")

SpecArgument = Annotated[
    str, typer.Argument(metavar="SPEC", help="A YAML file, or the name of a shipped spec.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change one key of the spec, such as model.l1=0.01. May be repeated.",
    ),
]
OutOption = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="The folder for the results. Default: outputs/<name>."),
]
RunArgument = Annotated[Path, typer.Argument(metavar="DIR", help="A finished run.")]
SamplesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...", help="New samples: a table, one for each block, an image or a BIDS tree."
    ),
]
ResampleOption = Annotated[bool, typer.Option("--resample", help="Put images onto the training grid.")]
OtherScaleOption = Annotated[
    bool, typer.Option("--allow-other-scale", help="Predict even if DATA is on another scale than the model.")
]
