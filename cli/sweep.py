"""`sparsinv sweep`."""

import typer

from sparsinv.errors import InputError

from .console import FAILED, WRONG_INPUT, console, listening, say
from .options import OUTPUTS, OutOption, SetOption, SpecArgument


def sweep(spec: SpecArgument, settings: SetOption = None, out: OutOption = None) -> None:
    """Train every combination of the spec's swept values. Runs that are already in the folder are kept."""
    from sparsinv.spec.load import Draft

    points = Draft.read(spec, settings or []).points()

    from sparsinv.runs.sweep import sweep as run_all

    from .show_many import show_sweep

    folder = out or OUTPUTS / points[0].spec.name
    with listening() as listener:
        errors = run_all(points, folder, listener)
    show_sweep(console(), folder)
    say(f"Saved in {folder}." + f" {len(errors)} of {len(points)} runs failed." * bool(errors))
    if errors:
        wrong = len(errors) == len(points) and all(isinstance(error, InputError) for error in errors)
        raise typer.Exit(WRONG_INPUT if wrong else FAILED)
