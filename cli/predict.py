"""`sparsinv predict`."""

from pathlib import Path
from typing import Annotated

import typer

from sparsinv.errors import InputError

from .console import say
from .loading import loading
from .options import OtherScaleOption, ResampleOption, RunArgument, SamplesArgument


def predict(
    folder: RunArgument,
    data: SamplesArgument,
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The CSV file to write.")],
    decimal: Annotated[
        str,
        typer.Option(
            metavar="MARK", help="DATA's decimal mark, . or , where numbers like 1,234 leave it open."
        ),
    ] = "auto",
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of sample columns: kept features, cohorts or runs."),
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet.")] = None,
    layer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An h5ad file's matrix, if not that of the training file."),
    ] = None,
    resample: ResampleOption = False,
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUES", help="Further cell values that mean missing, such as -999,-998."),
    ] = None,
    no_missing_codes: Annotated[
        bool, typer.Option("--no-missing-codes", help="Take numbers such as -999 for true values.")
    ] = False,
    allow_other_scale: OtherScaleOption = False,
    times: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VALUES", help="For survival: times at which to give its probability, such as 1,5."
        ),
    ] = None,
) -> None:
    """Apply a run's final fit to new samples. Features are matched by name."""
    if decimal not in ("auto", ".", ","):
        raise InputError(f'--decimal: found {decimal!r}; expected "." or ",".')

    try:
        numbers = [float(value) for each in times or () for value in each.split(",")]
    except ValueError:
        raise InputError(
            f"--times: found {','.join(times or ())!r}; expected numbers, such as 1,2.5,5."
        ) from None

    with loading():
        from sparsinv.runs.new_samples import NewData
        from sparsinv.runs.predict import predict as apply

    values = [value.strip() for each in missing or () for value in each.split(",")]
    new = NewData(
        data[0],
        labels,
        decimal,
        sheet,
        resample,
        values,
        allow_other_scale,
        tuple(data[1:]),
        layer,
        seek_codes=not no_missing_codes,
    )
    for note in [*apply(folder, new, out, numbers), f"Saved in {out}."]:
        say(note)
