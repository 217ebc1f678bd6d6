"""The `sparsinv` command."""

from typing import Annotated

import typer

from sparsinv import __version__
from sparsinv.limits import limit_threads

from . import check, init, predict, report, schema, sweep, train, validate
from .console import guarded

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(guarded(init.init))
app.command()(guarded(check.check))
app.command()(guarded(train.train))
app.command()(guarded(sweep.sweep))
app.command()(guarded(report.report))
app.command()(guarded(predict.predict))
app.command()(guarded(validate.validate))
app.command()(guarded(schema.schema))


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
    """Find the few features that predict an outcome, and whether they hold on other folds and sites.

    Try: sparsinv train demo
    """
    limit_threads()
