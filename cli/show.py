"""Runs, sweeps and comparisons in the terminal."""

from collections.abc import Iterable
from dataclasses import replace

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from sparsinv.report import answer, tables
from sparsinv.report.blocks import Sheet
from sparsinv.runs.held_out import HeldOut
from sparsinv.runs.read import Run, SweepIndex

from .console import printable

TOP_FEATURES, MOST_SWEEP_ROWS = 15, 60
NARROW = 20  # characters to which a column of text may be folded


def show_run(console: Console, run: Run, with_warnings: bool = False) -> None:
    """Print a run's scores, verdicts and selected features."""
    about = run.about
    features = about.n_selected if about.validation else about.features
    title = f"{about.name}: {about.model} on {about.rows:,} rows × {features:,} features"
    console.print(printable(title), style="bold")
    chosen = [f"{name} {value:.3g}" for name, value in about.penalties.items()]
    chosen += [
        f"{name} {value}" for name, value in about.preprocess.items() if value not in ("none", "standard")
    ]
    if chosen:
        show_lines(console, [f"Final fit: {', '.join(chosen)}"])
    show_sheets(console, tables.summary(HeldOut(run)))
    if not about.validation:
        show_sheets(console, tables.held_out(run))
    show_lines(console, [*answer.verdicts(run), *answer.worst(run), *answer.scope(run)])
    if about.validation:
        show_sheets(console, tables.sites(HeldOut(run), TOP_FEATURES))
    else:
        show_sheets(console, [*tables.supports(run), *tables.details(run, TOP_FEATURES)])
    closing = list(answer.tests(run))
    if not about.n_selected:
        closing.append("The final fit selected no feature.")
    if with_warnings:
        closing += [f"Warning: {warning}" for warning in about.warnings]
    if closing:
        show_lines(console, ["", *closing])


def show_sweep(console: Console, index: SweepIndex) -> None:
    """Print the table of a sweep's runs."""
    console.print(printable(str(index.folder)), style="bold")
    show_sheets(console, [tables.sweep(index, MOST_SWEEP_ROWS)])
    show_lines(console, [tables.FLATTERY])


def show_lines(console: Console, lines: Iterable[str]) -> None:
    """Print each line, without control characters."""
    for line in lines:
        console.print(printable(line))


def show_sheets(console: Console, sheets: Iterable[Sheet]) -> None:
    """Print each table under its title."""
    for sheet in sheets:
        console.print()
        console.print(printable(sheet.title), style="bold")
        for part in _fitted(sheet, console.width):
            table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
            for place, heading in enumerate(part.headings):
                text = place < part.text_columns
                table.add_column(
                    printable(heading), justify="left" if text else "right", overflow="fold", no_wrap=not text
                )
            for row in part.rows:
                table.add_row(*map(printable, row))
            console.print(table)


def _fitted(sheet: Sheet, width: int) -> list[Sheet]:
    """Split a table by columns into tables that fit the width, so that no number is folded."""
    sizes = [2 + max(map(cell_len, column)) for column in zip(sheet.headings, *sheet.rows, strict=True)]
    room = width + 2 - sum(min(size, NARROW) for size in sizes[: sheet.text_columns])
    groups: list[list[int]] = [[]]
    for place in range(sheet.text_columns, len(sizes)):
        if groups[-1] and sum(sizes[at] for at in (*groups[-1], place)) > room:
            groups.append([])
        groups[-1].append(place)
    lines = [
        [[row[at] for at in (*range(sheet.text_columns), *group)] for row in (sheet.headings, *sheet.rows)]
        for group in groups
    ]
    return [replace(sheet, headings=each[0], rows=each[1:]) for each in lines]
