"""report.html: one file that needs no other, and beside it each plot as a file."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Any

import jinja2

from .. import __version__
from ..runs.held_out import HeldOut
from ..runs.read import Run, SweepIndex, suspecting
from . import tables
from .blocks import Block, Plot
from .canvas import HALF, style
from .many_plots import comparison_plots, sweep_plots
from .opening import opening
from .paired import Pair, why_unpaired
from .saving import save
from .sections import MOST_ROWS, run_sections

BRIEF = ("Outcome", "Result", "Sites")  # the paragraphs of a run that a comparison repeats
MOST_ANSWERS = 20  # runs that a comparison describes in words


def run_page(run: Run, folder: Path) -> list[str]:
    """Write a run's page and plots into `folder`, and return the messages for the user."""
    about, held = run.about, HeldOut(run)
    subtitle = f"{about.model} on {about.rows:,} samples × {about.features:,} features"
    if about.validation:
        subtitle = f"A validation of {about.validation.run} on {about.rows:,} samples"
    return _write(
        folder,
        run_sections(held),
        title=about.name,
        subtitle=subtitle,
        answers={"": opening(held)},
        warnings=about.warnings,
        spec=run.file("spec.yaml").read_text(encoding="utf-8", errors="replace"),
    )


def sweep_page(index: SweepIndex, folder: Path) -> list[str]:
    """Write a sweep's page and plots into `folder`, and return the messages for the user."""
    answers, failed = {}, [row for row in index.rows if row["status"] != "done"]
    if (best := index.ranked()[0])["status"] == "done":
        values = ", ".join(f"{key} = {tables.swept_value(key, best[key])}" for key in index.swept)
        with suspecting(run := Run(index.folder / "runs" / Path(best["run"]).name)):
            answers[f"The run with the lowest held-out loss: {best['run']} ({values})"] = opening(
                HeldOut(run)
            )
    warnings = [tables.FLATTERY, *(f"Run {row['run']} failed: {row.get('error')}" for row in failed[:10])]
    subtitle = f"A sweep of {len(index.rows):,} runs"
    if failed:
        subtitle += f", of which {len(failed):,} failed"
    return _write(
        folder,
        {"The runs": chain(sweep_plots(index), [tables.sweep(index, MOST_ROWS)])},
        title=index.folder.resolve().name,
        subtitle=subtitle,
        answers=answers,
        warnings=warnings,
    )


def comparison_page(runs: Sequence[Run], pairs: Sequence[Pair], folder: Path) -> list[str]:
    """Write a page that compares runs into `folder`, and return the messages for the user."""
    named = tables.labelled(runs)[:MOST_ANSWERS]
    warnings = [
        "Scores compare only between runs on the same data and folds, and the best of several flatters "
        "itself.",
        *why_unpaired(runs, pairs),
    ]
    warnings += [f"{label}: {warning}" for label, run in named for warning in run.about.warnings]
    answers = {"Paired differences": {pair.title: pair.finding for pair in pairs}} if pairs else {}
    for label, run in named:
        answers[label] = {start: text for start, text in opening(HeldOut(run)).items() if start in BRIEF}
    return _write(
        folder,
        {
            "Paired differences": [pair.sheet(explained=pair is pairs[-1]) for pair in pairs],
            "Side by side": chain(comparison_plots(runs), tables.comparison(runs)),
        },
        title="Comparison",
        subtitle=f"{len(runs):,} runs",
        answers=answers,
        warnings=warnings,
    )


def _write(folder: Path, drafts: Mapping[str, Iterable[Block]], **content: Any) -> list[str]:
    with style():
        sections = {title: list(blocks) for title, blocks in drafts.items()}
    plots = [block for block in chain(*sections.values()) if isinstance(block, Plot)]
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda png: base64.b64encode(png).decode()
    template = environment.from_string(
        files("sparsinv.report").joinpath("page.html").read_text(encoding="utf-8")
    )
    return save(folder, template.render(sections=sections, half=HALF, version=__version__, **content), plots)
