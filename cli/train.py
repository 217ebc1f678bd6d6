"""`sparsinv train`."""

from .console import announcing_compilation, console, listening, say
from .loading import loading
from .options import OUTPUTS, OutOption, SetOption, SpecArgument


def train(spec: SpecArgument, settings: SetOption = None, out: OutOption = None) -> None:
    """Fit a spec's model, score it on held-out rows beside its baselines, and save the run."""
    from sparsinv.spec.load import Draft

    checked = Draft.read(spec, settings or []).spec()
    if checked.sweep:
        say("This spec has a sweep, which `sparsinv sweep` runs. Training once, without it.")

    with loading():
        import sparsinv.compiling  # noqa: F401  (the first fit would load it)
        from sparsinv.runs import execute

        from .show import show_run

    with listening() as listener, announcing_compilation(listener.say):
        run = execute.train(checked, out or OUTPUTS / checked.name, listener)
    show_run(console(), run)
    say(f"Saved in {run.folder} after {run.about.seconds['total']:.1f} s.")
