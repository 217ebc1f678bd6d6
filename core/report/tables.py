"""The tables of the terminal and of the page, as text."""

from collections.abc import Iterator, Sequence
from math import exp
from pathlib import Path
from statistics import fmean
from typing import Any

from ..families.family import headlines
from ..grouping import grouped
from ..runs.held_out import HeldOut
from ..runs.read import CHANCE, Estimate, Run, SweepIndex
from .blocks import Sheet
from .cells import BRIEF, heading, number, present, ranged, reported, score
from .terms import terms
from .wording import Survival, TwoClasses, Wording, wording

#: The columns of the held-out table, between the headline score and that of the worst environment.
PREDICTION = (
    "balanced_accuracy",
    "log_loss",
    "auc",
    "mse",
    "r2",
    "signal_mse",
    "uno_c",
    "partial_likelihood",
)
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
    "The best row is picked on its held-out score, and so flatters itself. For an honest score set the "
    "value to auto, which chooses on training rows alone."
)


def _part(count: int, most: int, file: str) -> str:
    return f"; the first {most:,} (all are in {file})" if count > most else ""


def summary(held: HeldOut) -> Iterator[Sheet]:
    """The table of each held-out score with its interval, for the model and its baselines."""
    if not (metrics := reported(held.scores)):
        return
    rows = [
        [heading(name), *(ranged(own[name]) if name in own else "–" for own in held.summary.values())]
        for name in metrics
    ]
    title, words = "Held-out scores with their 95% intervals", wording(held.run)
    if isinstance(words, TwoClasses):
        title += f"; positive is {words.named(1)}"
    models = [name.removeprefix("baseline:") for name in held.summary]
    yield Sheet(title, ["score", *models], rows, terms=terms(metrics))


def gains(held: HeldOut) -> Iterator[Sheet]:
    """The table of the model's scores less each baseline's."""
    if metrics := reported(present(held.scores, held.gains.values())):
        rows = [
            [heading(name), *(ranged(own[name], True) if name in own else "–" for own in held.gains.values())]
            for name in metrics
        ]
        rivals = [f"less {name.removeprefix('baseline:')}" for name in held.gains]
        yield Sheet(
            "Paired differences of the model's scores, with their 95% intervals", ["score", *rivals], rows
        )


def sites(held: HeldOut, most: int) -> Iterator[Sheet]:
    """The table of the model's main scores in each environment."""
    family = held.run.about.family
    wanted = (family.ordering[0], "sensitivity", "specificity", "r2", family.headline[0])
    if metrics := present(wanted, held.by_environment.values())[:3]:
        rows = [
            [site, *(ranged(own[name]) if name in own else "–" for name in metrics)]
            for site, own in list(held.by_environment.items())[:most]
        ]
        title = f"The scores at each site{_part(len(held.by_environment), most, 'environment_summary.csv')}"
        yield Sheet(title, ["site", *map(heading, metrics)], rows)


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
        yield Sheet(title, ["model", *(heading(name) for name in shown)], rows, terms=terms(shown))


def details(run: Run, most: int) -> Iterator[Sheet]:
    """The tables of the final fit: at most `most` of its groups and features, their effects, clusters and
    layers."""
    yield from groups(run, most)
    yield from features(run, most)
    yield from effects(run, min(most, 100))
    yield from clusters(run, min(most, 30))
    yield from layers(run)


def features(run: Run, most: int) -> Iterator[Sheet]:
    """The table of the final fit's features, the most important first."""
    if not (rows := [row for row in run.support if row["selected"] or row.get("stable")]):
        return
    words, title = wording(run), f"The final fit needs {run.about.n_selected:,} feature(s)"
    title += _part(len(rows), most, "support.csv")
    rows = [row | _direction(row, words) for row in rows[:most]]
    rows = [row | {"name": run.name(row["feature"])} if row.get("name") else row for row in rows]
    texts = present(("feature", "name", "group", "by itself"), rows)
    numbers = (
        "importance",
        "coefficient",
        "hazard_ratio",
        "fold_rate",
        "member_rate",
        "stability_rate",
        "cluster_rate",
        "stable",
    )
    shown = present(numbers, rows)
    cells = [
        [*(row.get(name) or "" for name in texts), *(number(row.get(name)) for name in shown)] for row in rows
    ]
    meanings = terms([*texts, *shown])
    if "coefficient" in shown:
        meanings["coefficient"] = (
            f"The change in {words.quantity} for one unit of the feature's input to the rule."
        )
        title += f"; coefficients are for {words.quantity}"
    yield Sheet(title, [*texts, *map(heading, shown)], cells, len(texts), meanings)


def _direction(row: dict[str, Any], words: Wording) -> dict[str, Any]:
    """The cells that say which way a feature's effect goes."""
    if not (effect := row.get("effect")):
        return {}
    cells: dict[str, Any] = {"by itself": words.pattern(row)}
    if isinstance(words, Survival):
        cells["hazard_ratio"] = exp(effect)
    return cells


def layers(run: Run) -> Iterator[Sheet]:
    """The table of a SIER-net's layers."""
    if rows := run.optional("layers.csv", ["layer"], ["share", "live_units", "depth"]):
        by_layer = grouped(rows, lambda row: row["layer"])
        shares = [f"{fmean(row['share'] for row in group):.2f}" for group in by_layer.values()]
        units = [f"{fmean(row['live_units'] for row in group):.0f}" for group in by_layer.values()]
        title = f"Layers, averaged over members: depth {fmean(row['depth'] for row in rows):.1f}"
        yield Sheet(title, ["layer", *by_layer], [["share of variance", *shares], ["live units", *units]])


def groups(run: Run, most: int) -> Iterator[Sheet]:
    """The table of the groups of features that the final fit selected."""
    listed = run.optional(
        "groups.csv", ["group"], ["selected", "features", "features_selected", "importance", "fold_rate"]
    )
    if not (rows := [row for row in listed if row["selected"]]):
        return
    shown = present(("importance", "fold_rate"), rows)
    cells = [
        [
            row["group"],
            f"{row['features_selected']:,.0f} of {row['features']:,.0f}",
            *(number(row[name]) for name in shown),
        ]
        for row in rows[:most]
    ]
    title = f"The final fit selected {len(rows):,} group(s) of features{_part(len(rows), most, 'groups.csv')}"
    yield Sheet(title, ["group", "features", *map(heading, shown)], cells)


def clusters(run: Run, most: int) -> Iterator[Sheet]:
    """The table of an image's clusters of selected voxels."""
    if not (rows := run.optional("clusters.csv", ["cluster"], [])):
        return
    words = ["cluster", "region"] if "region" in rows[0] else ["cluster"]
    numbers = ["voxels", "volume_mm3", "importance", *(["weight"] if "weight" in rows[0] else [])]
    cells = [
        [
            *(row[name] or "–" for name in words),
            *(number(row[name]) for name in numbers),
            *(f"{row[axis]:z.1f}".removesuffix(".0") for axis in "xyz"),
        ]
        for row in run.table("clusters.csv", words, [*numbers, *"xyz"])[:most]
    ]
    title = f"{len(rows):,} cluster(s), with their peaks in mm{_part(len(rows), most, 'clusters.csv')}"
    yield Sheet(title, [*words, "voxels", "mm³", *numbers[2:], *"xyz"], cells, len(words))


def effects(run: Run, most: int) -> Iterator[Sheet]:
    """The table of the features' effects in each environment."""
    if not (found := list(run.effects.items())[:most]):
        return
    names = [row["environment"] for row in found[0][1]][: SIDE_BY_SIDE + 1]
    few, cells = len(names) <= SIDE_BY_SIDE, []
    for label, rows in found:
        known = [row["effect"] for row in rows if row["effect"] is not None]
        values = (
            [row["effect"] for row in rows] if few else [min(known, default=None), max(known, default=None)]
        )
        signs = f"{sum(each > 0 for each in known)}+ {sum(each < 0 for each in known)}−"
        form = "{:+.3f}" if 0.01 < max(map(abs, known), default=1) < 100 else "{:+.1e}"
        cells.append([label, *("–" if each is None else form.format(each) for each in values), signs])
    how = "given the others" if found[0][1][0]["adjusted"] else "each alone"
    title = f"Effect of one sd on {wording(run).response} in each environment, {how}"
    title += _part(len(run.effects), most, "environments.csv")
    yield Sheet(title, ["feature", *(names if few else ["lowest", "highest"]), "signs"], cells)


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
