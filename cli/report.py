"""`sparsinv report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from sparsinv.errors import InputError

from .console import console, say
from .options import OUTPUTS


def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Runs or sweeps. Default: all under outputs/."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where report.html goes. Default: the run's folder, or the one above several."
        ),
    ] = None,
) -> None:
    """Show a saved run or sweep, or compare several runs, and write it as report.html."""
    from sparsinv.report import page, tables
    from sparsinv.runs.folder import REPORT_FILE, SWEEP_FILE, manifest
    from sparsinv.runs.read import Run, SweepIndex, results_under

    from .show import show_run, show_sheets, show_sweep

    found: list[Path] = []
    for folder in folders or [OUTPUTS]:
        if not (inside := list(results_under(folder))):
            raise InputError(f"There is no finished run in {folder}. `sparsinv train SPEC` makes one.")
        found += inside
    found = list({folder.resolve(): folder for folder in found}.values())
    sweeps = [SweepIndex(folder) for folder in found if (folder / SWEEP_FILE).is_file()]
    runs = [Run(folder) for folder in found if not (folder / SWEEP_FILE).is_file()]
    if out is not None and len(sweeps) + bool(runs) > 1:
        raise InputError("--out holds one page, and each sweep has its own. Name one sweep, or runs alone.")
    output = console()
    if len(runs) == 1:
        show_run(output, runs[0], with_warnings=True)
        say(f"Wrote {page.run_page(runs[0], out or runs[0].folder)}.")
    elif runs:
        show_sheets(output, tables.comparison(runs))
        for run in runs[: page.MOST_ANSWERS] if out is None else ():
            if not (run.folder / REPORT_FILE).exists():
                page.run_page(run, run.folder)
        above = Path(os.path.commonpath([run.folder.resolve().parent for run in runs]))
        # Runs from far apart have no folder of their own in common.
        near = any(run.folder.resolve().parent == above for run in runs) or above.is_relative_to(Path.cwd())
        say(
            f"Wrote {page.comparison_page(runs, out or (above if near and not manifest(above) else Path()))}."
        )
    for index in sweeps:
        show_sweep(output, index)
        say(f"Wrote {page.sweep_page(index, out or index.folder)}.")
