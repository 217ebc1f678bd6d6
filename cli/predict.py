"""`sparsinv predict`."""

from pathlib import Path
from typing import Annotated

import typer

from sparsinv.errors import InputError

from .console import say


def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A finished run.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of new samples.")],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The CSV file to write.")],
    decimal: Annotated[
        str,
        typer.Option(
            metavar="MARK", help="DATA's decimal mark, . or , where numbers like 1,234 leave it open."
        ),
    ] = "auto",
) -> None:
    """Apply a run's final fit to new samples. Features are matched by name."""
    if decimal not in ("auto", ".", ","):
        raise InputError(f'--decimal: found {decimal!r}; expected "." or ",".')

    from sparsinv.runs.predict import predict as apply

    for note in [*apply(folder, data, out, decimal), f"Saved in {out}."]:
        say(note)
