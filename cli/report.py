"""`sparsinv report`."""

from pathlib import Path
from typing import Annotated

import typer

from sparsinv.errors import InputError

from .console import console
from .options import OUTPUTS


def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Runs or sweeps. Default: all under outputs/."),
    ] = None,
) -> None:
    """Show a saved run or sweep, or compare several runs."""
    from sparsinv.runs.folder import SWEEP_FILE
    from sparsinv.runs.read import Run, results_under

    from .show_many import show_comparison, show_sweep
    from .show_run import show_run

    found: list[Path] = []
    for folder in folders or [OUTPUTS]:
        if not (inside := list(results_under(folder))):
            raise InputError(f"There is no finished run in {folder}. `sparsinv train SPEC` makes one.")
        found += inside
    sweeps = [folder for folder in dict.fromkeys(found) if (folder / SWEEP_FILE).is_file()]
    runs = [Run(folder) for folder in dict.fromkeys(found) if folder not in sweeps]
    output = console()
    if len(runs) == 1:
        show_run(output, runs[0], with_warnings=True)
    elif runs:
        show_comparison(output, runs)
    for folder in sweeps:
        show_sweep(output, folder)
