"""The plots of a run's folds, tuning and training. Each function yields its plot, or nothing if it does not
apply."""

from collections.abc import Iterator

import numpy as np

from ..grouping import grouped
from ..runs.read import CHANCE, Run
from .blocks import Plot
from .canvas import COLOURS, canvas, finished, legend, log_x, look, name_ticks
from .cells import heading

PENALTIES = ("group", "input_penalty", "l1", "l2")


def training_plots(run: Run) -> Iterator[Plot]:
    """The plots of how the final fit was tuned and trained."""
    for kind in (_path, _training, _layers):
        yield from kind(run)


def fold_scores(run: Run) -> Iterator[Plot]:
    """The headline score of the model, its baselines and chance, in each fold and environment."""
    metric, higher_is_better = run.about.family.headline
    if not run.fold_scores:
        return
    panels = {"fold": run.fold_scores}
    by_site = run.about.evaluation == "leave_one_environment_out"  # the folds are then the environments
    if run.environment_scores and not by_site:
        panels["environment"] = run.environment_scores
    figure, axes = canvas(3.2, len(panels), sharey=True)
    for own, (key, rows) in zip(axes, panels.items(), strict=True):
        places = {name: place for place, name in enumerate(dict.fromkeys(row[key] for row in rows))}
        models = grouped((row for row in rows if row["metric"] == metric), lambda row: row["model"])
        for place, (model, group) in enumerate(models.items()):
            style = look(place) | {"markersize": 6, "linestyle": ""}
            if model == CHANCE:
                style |= {"color": "grey", "marker": "_", "markersize": 12}
            x = [places[row[key]] + 0.4 * (place + 0.5) / len(models) - 0.2 for row in group]
            own.plot(x, [row["value"] for row in group], label=model.removeprefix("baseline:"), **style)
        name_ticks(own, list(places), 90 // len(panels))
        own.set(xlabel=f"held-out {'environment' if by_site else key}", xlim=(-0.6, len(places) - 0.4))
        own.grid(axis="y", alpha=0.3)
    axes[0].set_ylabel(heading(metric))
    legend(figure, axes[0])
    yield finished(
        figure,
        "scores",
        "Held-out scores in each fold",
        f"{'Higher' if higher_is_better else 'Lower'} is better.",
    )


def _path(run: Run) -> Iterator[Plot]:
    rows = run.optional("tuning.csv", ["fold", "path"], ["chosen", "inner_loss", "n_selected"])
    rows = [row for row in rows if row["fold"] == "final" and row["inner_loss"] is not None]
    varying = (name for name in PENALTIES if len({row.get(name) for row in rows} - {None, ""}) > 2)
    if (penalty := next(varying, None)) is None:
        return
    figure, axes = canvas(2.9, 2, sharex=True)
    paths = grouped((row for row in rows if row[penalty]), lambda row: row["path"])
    chosen = [row for row in rows if row["chosen"]]
    labels = {"inner_loss": "loss on the inner folds", "n_selected": "features"}
    star = {"color": "gold", "markeredgecolor": "black", "markersize": 13}
    for own, (name, label) in zip(axes, labels.items(), strict=True):
        for place, (path, group) in enumerate(paths.items()):
            x, y = [float(row[penalty]) for row in group], [row[name] for row in group]
            own.plot(x, y, label=path, linewidth=1, **look(place) | {"markersize": 2})
        for row in chosen:
            if row[penalty]:
                own.plot(float(row[penalty]), row[name], "*", label="chosen", **star)
            else:
                own.axhline(row[name], color="black", linestyle=":", label="the search (chosen)")
        own.set(xlabel=penalty, ylabel=label)
        log_x(own)
    legend(figure, axes[0])
    yield finished(
        figure, "path", "The penalty path", "For the final fit. The choice used its training rows alone."
    )


def _training(run: Run) -> Iterator[Plot]:
    rows = run.optional("history.csv", ["fold", "member"], ["step", "objective", "n_selected"])
    rows = [row for row in rows if row["fold"] == "final"]
    members = list(grouped(rows, lambda row: row["member"]).values())[:20]
    if not members or len({row["step"] for row in members[0]}) < 4:
        return
    labels = {"objective": "objective", "n_selected": "features"}
    if "kept" in rows[0]:  # the name of this column of history.csv is fixed
        labels["kept"] = "share of gradients passed"
    figure, axes = canvas(2.6, len(labels))
    steps = [0, *(row["step"] for row in members[0])]
    start = next(
        (step for step, row in zip(steps, members[0], strict=False) if row.get("masked") == "1"), None
    )
    for own, (name, label) in zip(axes, labels.items(), strict=True):
        for member in members:
            x, y = [row["step"] for row in member], [float(row[name]) for row in member]
            own.plot(x, y, color=COLOURS[0], alpha=0.9 / len(members) ** 0.4)
        if start is not None:
            own.axvline(start, color=COLOURS[1], linestyle="--", linewidth=1)
        own.set(xlabel="step", ylabel=label, ylim=(0, None))
    caption = "The final fit, a line for each member." if len(members) > 1 else "The final fit."
    caption += " The objective is under each step's own penalties."
    if start is not None:
        caption += " The dashed line is where the mask comes on."
    yield finished(figure, "training", "Training", caption)


def _layers(run: Run) -> Iterator[Plot]:
    if not (layers := grouped(run.optional("layers.csv", ["layer"], ["share"]), lambda row: row["layer"])):
        return
    figure, (axes,) = canvas(2.3)
    shares = np.array([[row["share"] for row in rows] for rows in layers.values()])
    axes.bar(range(len(layers)), shares.mean(1), color=COLOURS[5], width=0.6)
    axes.plot(range(len(layers)), shares[:, :50], ".", color=COLOURS[0])
    name_ticks(axes, ["linear", *list(layers)[1:]], 90)
    axes.set(xlabel="layer", ylabel="share of the variance")
    caption = "What each layer's skip connection adds to the output. A point is one member."
    yield finished(figure, "layers", "Layer shares", caption)
