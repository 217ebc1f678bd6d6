"""One run as tables: how well it predicts, how stable it is, and what it selected."""

from collections import defaultdict
from statistics import fmean

from rich.console import Console

from sparsinv.runs.read import CHANCE, Run

from .cells import HEADINGS, number, present, score, table
from .console import printable

PREDICTION = ("accuracy", "balanced_accuracy", "log_loss", "auc", "mse", "r2", "signal_mse")
SELECTION = ("n_selected", "overlap", "jaccard", "nogueira", "support_precision", "support_recall")
TOP_FEATURES = 15


def show_run(console: Console, run: Run, with_warnings: bool = False) -> None:
    about = run.about
    console.print(
        printable(f"{about.name}: {about.model} on {about.rows:,} rows × {about.features:,} features"),
        style="bold",
    )
    console.print("Final fit: " + ", ".join(f"{name} {value:.3g}" for name, value in about.penalties.items()))
    if about.folds:
        count = len(about.folds)
        spread = f"{count} folds, mean ± standard error" if count > 1 else "1 fold"
        _scores(console, run, f"Held out ({about.evaluation}: {spread})", PREDICTION)
        for line in verdicts(run):
            console.print(line)
        _scores(console, run, "Supports of the folds' fits", SELECTION)
    _features(console, run)
    if (run.folder / "layers.csv").is_file():
        _layers(console, run)
    for warning in about.warnings if with_warnings else []:
        console.print(printable(f"Warning: {warning}"))


def _scores(console: Console, run: Run, title: str, metrics: tuple[str, ...]) -> None:
    shown = present(metrics, run.scores.values())
    rows = [
        [model.removeprefix("baseline:"), *(score(name, found.get(name)) for name in shown)]
        for model, found in run.scores.items()
        if found.keys() & set(shown)
    ]
    console.print()
    console.print(table(title, ["model", *(HEADINGS[name] for name in shown)], rows))


def verdicts(run: Run) -> list[str]:
    """Whether the model's loss differs from chance's and each baseline's by more than the noise."""
    loss, lines = "Brier score" if run.about.classes else "MSE", []
    for rival, gap in run.about.differences.items():
        if gap.mean is None:
            continue
        other = rival if rival == CHANCE else f"the {rival}" if rival in ("lasso", "forest") else rival
        margin = "" if gap.margin is None else f" ± {number(gap.margin)}"
        if gap.margin is None or abs(gap.mean) <= gap.margin:
            finding = f"No clear difference from {other}"
        else:
            finding = f"{'Better' if gap.mean < 0 else 'Worse'} than {other}"
        lines.append(f"{finding}: {loss} {'+' * (gap.mean > 0)}{number(gap.mean)}{margin} (95% interval).")
    return lines


def _features(console: Console, run: Run) -> None:
    selected = [row for row in run.table("support.csv", ["feature"], ["selected"]) if row["selected"]]
    console.print()
    if not selected:
        console.print("The final fit selected no feature.")
        return
    shown = present(("importance", "coefficient", "fold_rate", "member_rate"), selected)
    rows = run.table("support.csv", [], shown)[: min(len(selected), TOP_FEATURES)]
    part = f"; the first {TOP_FEATURES} (all are in support.csv)" if len(selected) > TOP_FEATURES else ""
    cells = [[row["feature"], *(number(row[name]) for name in shown)] for row in rows]
    headings = ["feature", *(name.replace("_", " ") for name in shown)]
    console.print(table(f"The final fit needs {len(selected):,} feature(s){part}", headings, cells))


def _layers(console: Console, run: Run) -> None:
    rows = run.table("layers.csv", ["layer"], ["share", "live_units", "depth"])
    by_layer = defaultdict(list)
    for row in rows:
        by_layer[row["layer"]].append(row)
    cells = [
        [label, *(form.format(fmean(row[name] for row in group)) for group in by_layer.values())]
        for label, name, form in (
            ("share of variance", "share", "{:.2f}"),
            ("live units", "live_units", "{:.0f}"),
        )
    ]
    title = f"Layers, averaged over members: depth {fmean(row['depth'] for row in rows):.1f}"
    console.print()
    console.print(table(title, ["layer", *by_layer], cells))
