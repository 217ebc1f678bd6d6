"""`sparsinv sweep`."""

from typing import Annotated

import typer

from sparsinv.errors import InputError

from .console import FAILED, WRONG_INPUT, console, listening, say
from .loading import loading
from .options import OUTPUTS, OutOption, SetOption, SpecArgument


def sweep(
    spec: SpecArgument,
    settings: SetOption = None,
    out: OutOption = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            min=1, max=1024, metavar="N", help="Processes. Default: one for each GPU, or else each core."
        ),
    ] = None,
    threads: Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="CPU threads for each run.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster whose scheduler is there.")
    ] = None,
) -> None:
    """Train each of the spec's swept settings. Runs that are already in the folder are kept."""
    from sparsinv.spec.load import Draft

    if jobs is not None and scheduler is not None:
        raise InputError("--jobs is for this machine, and --scheduler for a cluster. Give one of them.")
    points = Draft.read(spec, settings or []).points()

    with loading():
        from sparsinv.sweeps.sweep import Sweep, Workers

        from .show import show_sweep

    folder = out or OUTPUTS / points[0].spec.name
    with listening() as listener:
        work = Sweep(points, folder, listener)
        index = work.run(Workers(jobs, threads, scheduler))
    show_sweep(console(), index)
    failed, count = work.failures, len(work.planned)
    if failed:
        say(f"Saved in {folder}. {len(failed)} of {count} runs failed.")
        raise typer.Exit(WRONG_INPUT if sum(each.wrong_input for each in failed) == count else FAILED)
    say(f"Saved in {folder}.")
