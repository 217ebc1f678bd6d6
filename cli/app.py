"""The `sparsinv` command."""

from typing import Annotated

import typer

from sparsinv import __version__

from . import predict, report, sweep, train
from .console import guarded

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (train.train, sweep.sweep, report.report, predict.predict):
    app.command()(guarded(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"sparsinv {__version__}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Which few features predict the outcome, would they be picked again, and will they hold at the next site?

    Try: sparsinv train demo
    """
