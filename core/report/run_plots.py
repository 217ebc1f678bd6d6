"""The plots of one run. Each function yields its plot, or nothing if it does not apply."""

from collections.abc import Iterator

import numpy as np

from ..grouping import grouped
from ..runs.read import CHANCE, Run
from .canvas import COLOURS, Plot, canvas, finished, legend, log_x, look, name_rows, name_ticks, short
from .cells import heading
from .image_plots import brain_maps, weight_images

FEATURES = 25
PENALTIES = ("group", "input_penalty", "l1", "l2")
MOST_POINTS = 5000


def run_plots(run: Run) -> Iterator[Plot]:
    """Every plot that applies to this run, in the order of the page."""
    held_out = _confusion if run.about.classes else _predictions
    for kind in (_scores, held_out, _rates, _effects, brain_maps, weight_images, _path, _training, _layers):
        yield from kind(run)


def _scores(run: Run) -> Iterator[Plot]:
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
        figure, "scores", "Held-out scores", f"{'Higher' if higher_is_better else 'Lower'} is better."
    )


def _predictions(run: Run) -> Iterator[Plot]:
    if not (rows := run.table("predictions.csv", [], ["truth", "prediction"])):
        return
    figure, (axes,) = canvas(3.2)
    axes.set(xlabel="true", ylabel="predicted", box_aspect=1)
    points = np.array([(row["truth"], row["prediction"]) for row in rows[:: -(-len(rows) // MOST_POINTS)]])
    axes.scatter(*points.T, s=9, alpha=0.5, color=COLOURS[0], linewidths=0)
    ends = [points.min(), points.max()]
    axes.plot(ends, ends, color="grey", linewidth=1)
    caption = "Held-out rows. A perfect fit would lie on the line."
    yield finished(figure, "predictions", "Predicted against true", caption)


def _confusion(run: Run) -> Iterator[Plot]:
    classes, rows = run.about.classes, run.table("predictions.csv", ["truth", "prediction"], [])
    if not rows or len(classes) > 60:
        return
    figure, (axes,) = canvas(max(3.2, min(1.8 + 0.3 * len(classes), 8)))
    axes.set(xlabel="predicted", ylabel="true", box_aspect=1)
    counts = np.zeros((len(classes), len(classes)), int)
    places = {name: place for place, name in enumerate(classes)}
    for row in rows:
        counts[places[row["truth"]], places[row["prediction"]]] += 1
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= 15:
        for (true, predicted), count in np.ndenumerate(counts):
            colour = "white" if shares[true, predicted] > 0.6 else "black"
            axes.text(predicted, true, count, ha="center", va="center", fontsize=8, color=colour)
    name_rows(axes, classes)
    name_ticks(axes, classes, 30)
    yield finished(
        figure, "confusion", "Confusion matrix", "Held-out rows, shaded by their share of the true class."
    )


def _rates(run: Run) -> Iterator[Plot]:
    names = {"fold_rate": "of folds", "member_rate": "of members", "stability_rate": "of half-samples"}
    rows = run.support[:FEATURES]
    if not rows:
        return
    if len(run.about.folds) < 2:
        del names["fold_rate"]
    rates = [name for name in names if rows[0].get(name) is not None]
    figure, axes = canvas(0.9 + 0.2 * max(len(rows), 3), 2 if rates else 1, sharey=True)
    axes[0].barh(range(len(rows)), [row["importance"] for row in rows], color=COLOURS[0], height=0.7)
    axes[0].set_xlabel("importance in the final fit")
    axes[0].locator_params("x", nbins=4)
    name_rows(axes[0], [row["feature"] for row in rows])
    for place, name in enumerate(rates):
        y = np.arange(len(rows)) + 0.2 * place - 0.1 * (len(rates) - 1)
        axes[1].plot([row[name] for row in rows], y, linestyle="", label=names[name], **look(place))
    if rates:
        if run.about.stability:
            axes[1].axvline(run.about.stability.threshold, color="grey", linestyle=":", label="stable")
        axes[1].set(xlim=(-0.04, 1.04), xlabel="selected by this share")
        axes[1].grid(axis="y", alpha=0.3)
        legend(figure, axes[1])
    caption = f"The first {len(rows)} of the {len(run.support):,} features that any fit selected."
    yield finished(figure, "selection", "Importance and selection rates", caption)


def _effects(run: Run) -> Iterator[Plot]:
    if not (effects := list(run.effects.items())[:12]):
        return
    count = len(effects[0][1])
    few = count <= len(COLOURS)  # each environment then has its own colour and error bars
    figure, (axes,) = canvas(max(1 + len(effects) * (0.15 + 0.06 * min(count, 5)), 0.5 + 0.2 * min(count, 7)))
    for place, site in enumerate(row["environment"] for row in effects[0][1]):
        values, errors = (
            np.array([rows[place][name] for _, rows in effects], float) for name in ("effect", "error")
        )
        style = look(place) if few else look(0) | {"alpha": 0.4}
        y = np.arange(len(effects)) + 0.7 * (place + 0.5) / count - 0.35
        bars = 2 * errors if few else None
        axes.errorbar(values, y, xerr=bars, linestyle="", elinewidth=1, label=short(site, 20), **style)
    axes.axvline(0, color="grey", linewidth=1)
    for place in range(0, len(effects), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.set_xlabel(f"change in the {'probability' if run.about.classes else 'outcome'} for one sd")
    name_rows(axes, [label for label, _ in effects])
    caption = "Each point comes from one environment's rows alone"
    if few:
        legend(figure, axes)
        caption += ", with ±2 standard errors"
    caption += ". The features were selected on the same rows."
    yield finished(figure, "effects", "Effects by environment", caption)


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
