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
