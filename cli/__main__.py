"""`python -m sparsinv.cli`."""

from .app import app

app(prog_name="sparsinv")
