"""`sparsinv schema`."""

import json

import typer


def schema() -> None:
    """Print the spec's JSON Schema, for editors."""
    from sparsinv.spec import schema as source

    typer.echo(json.dumps(source.schema(), indent=2))
