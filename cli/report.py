"""`sparsinv report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from sparsinv.errors import InputError

from .console import console, say
from .loading import loading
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
    with loading():
        from sparsinv.report import page, paired, tables
        from sparsinv.runs.folder import REPORT_FILE, SWEEP_FILE
        from sparsinv.runs.read import Run, SweepIndex, results_under, suspecting

        from .show import show_lines, show_run, show_sheets, show_sweep

    found: list[Path] = []
    for folder in folders or [OUTPUTS]:
        if not (inside := list(results_under(folder))):
            raise InputError(f"There is no finished run in {folder}. `sparsinv train SPEC` makes one.")
        found += inside
    found = list({folder.resolve(): folder for folder in found}.values())
    sweeps = [SweepIndex(folder) for folder in found if (folder / SWEEP_FILE).is_file()]
    runs = [Run(folder) for folder in found if not (folder / SWEEP_FILE).is_file()]
    if out is not None and sweeps and (runs or len(sweeps) > 1):
        raise InputError("--out holds one page, and each sweep has its own. Name one sweep, or runs alone.")
    output = console()
    with suspecting(*runs):
        if len(runs) == 1:
            show_run(output, runs[0], with_warnings=True)
            say("\n".join(page.run_page(runs[0], out or runs[0].folder)))
        elif runs:
            pairs = paired.pairs(runs)
            show_sheets(output, [*tables.comparison(runs), *(pair.sheet() for pair in pairs)])
            show_lines(output, paired.why_unpaired(runs, pairs))
            for run in runs[: page.MOST_ANSWERS]:
                if out is None and not (run.folder / REPORT_FILE).exists():
                    with suspecting(run):
                        *moved, _ = page.run_page(run, run.folder)
                    for note in moved:
                        say(note)
            say("\n".join(page.comparison_page(runs, pairs, out or _above([run.folder for run in runs]))))
    for index in sweeps:
        with suspecting(index):
            show_sweep(output, index)
            say("\n".join(page.sweep_page(index, out or index.folder)))


def _above(folders: list[Path]) -> Path:
    """The folder for a comparison: the one above the runs, or the working folder if they lie far apart."""
    from sparsinv.runs.folder import manifest

    parents = [folder.resolve().parent for folder in folders]
    above = Path(os.path.commonpath(parents))
    if (above in parents or above.is_relative_to(Path.cwd())) and not manifest(above):
        return above
    return Path()
