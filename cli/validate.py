"""`sparsinv validate`."""

from pathlib import Path
from typing import Annotated

import typer

from .console import console, say
from .loading import loading
from .options import OtherScaleOption, ResampleOption, RunArgument, SamplesArgument


def validate(
    folder: RunArgument,
    data: SamplesArgument,
    out: Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder for the results.")],
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of outcomes and other sample columns.")
    ] = None,
    target: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The outcome, if not called as in training.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="How to read DATA, such as data.group=patient. May be repeated.",
        ),
    ] = None,
    resample: ResampleOption = False,
    allow_other_scale: OtherScaleOption = False,
) -> None:
    """Score a run's final fit, unchanged, on new samples whose outcomes are known."""
    with loading():
        from sparsinv.runs.listener import Listener
        from sparsinv.runs.new_samples import NewData
        from sparsinv.runs.validate import validate as score

        from .show import show_run

    new = NewData(data[0], labels, resample=resample, other_scale=allow_other_scale, blocks=tuple(data[1:]))
    run = score(folder, new, target, settings or [], out, Listener(say=say))
    show_run(console(), run)
    say(f"Saved in {out}. Next: sparsinv report {out}")
