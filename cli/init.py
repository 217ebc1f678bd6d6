"""`sparsinv init`."""

from pathlib import Path
from typing import Annotated

import typer

from .console import say
from .loading import loading
from .options import SetOption


def init(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="A table, or one for each environment or block.")
    ],
    target: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="The outcome. Repeat it if each table has its own.")
    ],
    event: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="For survival, the status. The usual names are found without it."
        ),
    ] = None,
    environment: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The site, cohort or batch.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A second table that holds those columns.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The spec to write. Default: DATA's name, with .yaml.")
    ] = None,
    settings: SetOption = None,
) -> None:
    """Write a starter spec for one table or several."""
    with loading():
        from sparsinv.runs.listener import Listener
        from sparsinv.runs.starter import write_starter

    path = write_starter(
        data, target, environment, labels, settings or [], out, Listener(say=say), event or []
    )
    say(f"Wrote {path}. Next: sparsinv check {path}, then sparsinv train {path}")
