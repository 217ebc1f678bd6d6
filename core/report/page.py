"""report.html: one file that needs no other, and beside it each plot as a file."""

import base64
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__
from ..runs.read import Run, SweepIndex, suspecting
from . import tables
from .answer import answer
from .canvas import Plot, style
from .many_plots import comparison_plots, sweep_plots
from .run_plots import run_plots
from .saving import save

MOST_ROWS = 200  # of a table
MOST_ANSWERS = 20  # runs that a comparison describes in words


def run_page(run: Run, folder: Path) -> list[str]:
    """Write a run's page and plots into `folder`, and return the messages for the user."""
    about = run.about
    sheets = [*tables.held_out(run), *tables.supports(run), *tables.details(run, MOST_ROWS)]
    subtitle = f"{about.model} on {about.rows:,} rows × {about.features:,} features"
    spec = run.file("spec.yaml").read_text(encoding="utf-8", errors="replace")
    return _write(
        folder,
        run_plots(run),
        title=about.name,
        subtitle=subtitle,
        answers={"": answer(run)},
        warnings=about.warnings,
        sheets=sheets,
        notes=about.notes,
        spec=spec,
    )


def sweep_page(index: SweepIndex, folder: Path) -> list[str]:
    """Write a sweep's page and plots into `folder`, and return the messages for the user."""
    answers, failed = {}, [row for row in index.rows if row["status"] != "done"]
    if (best := index.ranked()[0])["status"] == "done":
        values = ", ".join(f"{key} = {tables.swept_value(key, best[key])}" for key in index.swept)
        with suspecting(run := Run(index.folder / "runs" / Path(best["run"]).name)):
            answers[f"The run with the lowest held-out loss: {best['run']} ({values})"] = answer(run)
    warnings = [tables.FLATTERY, *(f"Run {row['run']} failed: {row.get('error')}" for row in failed[:10])]
    subtitle = f"A sweep of {len(index.rows):,} runs"
    if failed:
        subtitle += f", of which {len(failed):,} failed"
    return _write(
        folder,
        sweep_plots(index),
        title=index.folder.resolve().name,
        subtitle=subtitle,
        answers=answers,
        warnings=warnings,
        sheets=[tables.sweep(index, MOST_ROWS)],
    )


def comparison_page(runs: Sequence[Run], folder: Path) -> list[str]:
    """Write a page that compares runs into `folder`, and return the messages for the user."""
    named = tables.labelled(runs)[:MOST_ANSWERS]
    warnings = [
        "Scores compare only between runs on the same data and folds, "
        "and the best of several flatters itself."
    ]
    warnings += [f"{label}: {warning}" for label, run in named for warning in run.about.warnings]
    answers = {label: [" ".join(answer(run))] for label, run in named}
    return _write(
        folder,
        comparison_plots(runs),
        title="Comparison",
        subtitle=f"{len(runs):,} runs",
        answers=answers,
        warnings=warnings,
        sheets=list(tables.comparison(runs)),
    )


def _write(folder: Path, drawing: Iterator[Plot], **content: Any) -> list[str]:
    with style():
        plots = list(drawing)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda png: base64.b64encode(png).decode()
    template = environment.from_string(
        files("sparsinv.report").joinpath("page.html").read_text(encoding="utf-8")
    )
    return save(folder, template.render(plots=plots, version=__version__, **content), plots)
