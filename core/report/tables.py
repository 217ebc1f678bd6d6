"""The tables of the terminal and of the page, as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from ..families.family import headlines
from ..grouping import grouped
from ..runs.read import CHANCE, Estimate, Run, SweepIndex
from .cells import BRIEF, heading, number, present, score

#: The columns of the held-out table, between the headline score and that of the worst environment.
PREDICTION = ("balanced_accuracy", "log_loss", "auc", "mse", "r2", "signal_mse")
SELECTION = (
    "n_selected",
    "overlap",
    "jaccard",
    "nogueira",
    "support_precision",
    "support_recall",
    "support_dice",
)
SIDE_BY_SIDE = 6  # the most environments with a column each; for more, only the range is shown
FLATTERY = (
    "The best row is picked on its held-out score, and so flatters itself. "
    "For an honest score set the value to auto, which chooses on training rows alone."
)


@dataclass(frozen=True)
class Sheet:
    """A table of text. The first `text_columns` columns are words, and the others are numbers."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def _part(count: int, most: int, file: str) -> str:
    return f"; the first {most:,} (all are in {file})" if count > most else ""


def held_out(run: Run) -> Iterator[Sheet]:
    """The table of held-out scores of the model, its baselines and chance, if rows were held out."""
    count = len(run.about.folds)
    spread = f"{count} folds, mean ± standard error" if count > 1 else "1 fold"
    headline, _ = run.about.family.headline
    metrics = (headline, *PREDICTION, f"worst_{headline}")
    yield from _scores(run, f"Held out ({run.about.evaluation}: {spread})", metrics)


def supports(run: Run) -> Iterator[Sheet]:
    """The table of how large the folds' supports are, and how far they agree."""
    yield from _scores(run, "Supports of the folds' fits", SELECTION)


def _scores(run: Run, title: str, metrics: tuple[str, ...]) -> Iterator[Sheet]:
    if shown := present(metrics, run.scores.values()):
        rows = [
            [model.removeprefix("baseline:"), *(score(name, found.get(name)) for name in shown)]
            for model, found in run.scores.items()
            if found.keys() & set(shown)
        ]
        yield Sheet(title, ["model", *(heading(name) for name in shown)], rows)


def details(run: Run, most: int) -> Iterator[Sheet]:
    """The tables of the final fit: at most `most` of its features, their effects, clusters and layers."""
    if rows := [row for row in run.support if row["selected"] or row.get("stable")]:
        shown = present(
            ("importance", "coefficient", "fold_rate", "member_rate", "stability_rate", "stable"), rows
        )
        cells = [[row["feature"], *(number(row[name]) for name in shown)] for row in rows[:most]]
        title = (
            f"The final fit needs {run.about.n_selected:,} feature(s){_part(len(rows), most, 'support.csv')}"
        )
        headings = [name.replace("stability", "half").replace("_", " ") for name in shown]
        yield Sheet(title, ["feature", *headings], cells)
    yield from _effects(run, min(most, 100))
    yield from _clusters(run, min(most, 30))
    if layers := run.optional("layers.csv", ["layer"], ["share", "live_units", "depth"]):
        by_layer = grouped(layers, lambda row: row["layer"])
        shares = [f"{fmean(row['share'] for row in group):.2f}" for group in by_layer.values()]
        units = [f"{fmean(row['live_units'] for row in group):.0f}" for group in by_layer.values()]
        title = f"Layers, averaged over members: depth {fmean(row['depth'] for row in layers):.1f}"
        yield Sheet(title, ["layer", *by_layer], [["share of variance", *shares], ["live units", *units]])


def _clusters(run: Run, most: int) -> Iterator[Sheet]:
    numbers = ["voxels", "volume_mm3", "importance", "x", "y", "z"]
    if not (clusters := run.optional("clusters.csv", ["cluster"], numbers)):
        return
    words = ["cluster", "region"] if "region" in clusters[0] else ["cluster"]
    cells = [
        [*(row[name] or "–" for name in words), *(number(row[name]) for name in numbers)]
        for row in clusters[:most]
    ]
    title = (
        f"{len(clusters):,} cluster(s), with their peaks in mm{_part(len(clusters), most, 'clusters.csv')}"
    )
    yield Sheet(title, [*words, "voxels", "mm³", *numbers[2:]], cells, len(words))


def _effects(run: Run, most: int) -> Iterator[Sheet]:
    if not (effects := list(run.effects.items())[:most]):
        return
    sites = [row["environment"] for row in effects[0][1]][: SIDE_BY_SIDE + 1]
    few, cells = len(sites) <= SIDE_BY_SIDE, []
    for label, rows in effects:
        known = [row["effect"] for row in rows if row["effect"] is not None]
        values = (
            [row["effect"] for row in rows] if few else [min(known, default=None), max(known, default=None)]
        )
        signs = f"{sum(each > 0 for each in known)}+ {sum(each < 0 for each in known)}−"
        form = "{:+.3f}" if 0.01 < max(map(abs, known), default=1) < 100 else "{:+.1e}"
        cells.append([label, *("–" if each is None else form.format(each) for each in values), signs])
    how = "given the others" if effects[0][1][0]["adjusted"] else "each alone"
    title = f"Effect of one sd in each environment, {how}{_part(len(run.effects), most, 'environments.csv')}"
    yield Sheet(title, ["feature", *(sites if few else ["lowest", "highest"]), "signs"], cells)


def labelled(runs: Sequence[Run]) -> list[tuple[str, Run]]:
    """Each run with a name: its folder's name, or every run's whole path if two names are the same."""
    names = [run.folder.resolve().name for run in runs]
    if len(set(names)) < len(names):
        names = [str(run.folder) for run in runs]
    return list(zip(names, runs, strict=True))


def comparison(runs: Sequence[Run]) -> Iterator[Sheet]:
    """The held-out means of several runs, with one table for each type of outcome."""
    for task, group in grouped(labelled(runs), lambda each: each[1].about.task).items():
        headline, _ = group[0][1].about.family.headline
        shown = present((headline, *BRIEF[:-1]), (run.own_scores for _, run in group))
        rows = []
        for label, run in group:
            scores = run.scores or {run.about.model: {}}  # a run without held-out rows still gets a row
            for model, found in scores.items():
                cells = [
                    score(name, found.get(name), error=name == shown[0] and model != CHANCE) for name in shown
                ]
                rows.append(
                    [label if model == run.about.model else "", model.removeprefix("baseline:"), *cells]
                )
        title = f"{task.capitalize()}: held-out means"
        yield Sheet(title, ["run", "model", *(heading(name) for name in shown)], rows, 2)


def swept_value(key: str, text: str) -> str:
    """A swept key's value as a table shows it. A path is cut to its last part."""
    return Path(text).name if key in ("data.path", "data.test", "data.mask") else text


def sweep(index: SweepIndex, most: int) -> Sheet:
    """The table of a sweep's runs. If there are more than `most`, it holds the best."""
    rows, shown = index.rows, present((*headlines(), *BRIEF), index.rows)
    title = f"Held-out means of {len(rows):,} runs"
    if len(rows) > most:
        rows, title = index.ranked()[:most], f"{title}; the best {most:,} (all are in sweep.csv)"
    cells = [
        [
            row["run"][:6] if row["status"] == "done" else row["status"],
            *(swept_value(key, row[key]) for key in index.swept),
            *(score(name, Estimate(float(row[name]), None) if row[name] else None) for name in shown),
        ]
        for row in rows
    ]
    headings = ["run", *(key.rsplit(".", 1)[-1] for key in index.swept), *(heading(name) for name in shown)]
    return Sheet(title, headings, cells, 1 + len(index.swept))
