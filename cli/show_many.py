"""Several runs side by side: a comparison, or a sweep."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from sparsinv.runs.read import CHANCE, Estimate, Run, sweep_index

from .cells import BRIEF, HEADINGS, present, score, table
from .console import printable

MOST_SWEEP_ROWS = 60


def show_comparison(console: Console, runs: Sequence[Run]) -> None:
    names = [run.folder.resolve().name for run in runs]
    labels = names if len(set(names)) == len(names) else [str(run.folder) for run in runs]
    for title, classes in (("Classification", True), ("Regression", False)):
        group = [
            (label, run)
            for label, run in zip(labels, runs, strict=True)
            if bool(run.about.classes) == classes
        ]
        if not group:
            continue
        shown = present(BRIEF[:-1], (run.own_scores for _, run in group))
        rows = []
        for label, run in group:
            for model, found in (run.scores or {run.about.model: {}}).items():
                own = model == run.about.model
                cells = [
                    score(name, found.get(name), error=name == shown[0] and model != CHANCE) for name in shown
                ]
                rows.append([label * own, model.removeprefix("baseline:"), *cells])
        headings = ["run", "model", *(HEADINGS[name] for name in shown)]
        console.print(table(f"{title}: held-out means", headings, rows, text_columns=2))
        console.print()


def show_sweep(console: Console, folder: Path) -> None:
    swept, rows = sweep_index(folder)
    shown = present(BRIEF, rows)
    title = f"{folder}: held-out means of {len(rows):,} runs"
    if len(rows) > MOST_SWEEP_ROWS:
        loss = "log_loss" if "log_loss" in shown else "mse"
        rows = sorted(rows, key=lambda row: float(row.get(loss) or "inf"))[:MOST_SWEEP_ROWS]
        title += f"; the best {MOST_SWEEP_ROWS} (all are in sweep.csv)"
    cells = [
        [
            row["run"][:6] if row["status"] == "done" else row["status"],
            *(Path(row[key]).name if key in ("data.path", "data.test") else row[key] for key in swept),
            *(score(name, Estimate(float(row[name]), None) if row[name] else None) for name in shown),
        ]
        for row in rows
    ]
    headings = ["run", *(key.rsplit(".", 1)[-1] for key in swept), *(HEADINGS[name] for name in shown)]
    console.print(table(title, headings, cells, text_columns=1 + len(swept)))
    console.print(
        printable(
            "The best row is picked on its held-out score, and so flatters itself. For an honest score set "
            "the value to auto, which chooses on training rows alone."
        )
    )
