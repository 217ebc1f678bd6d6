"""The plots of one run. Each function yields its plot, or nothing if it does not apply."""

from collections.abc import Iterator

import numpy as np

from ..grouping import grouped
from ..runs.read import CHANCE, Run
from .canvas import COLOURS, Plot, canvas, finished, legend, log_x, look, name_rows, name_ticks, short
from .cells import HEADINGS
from .image_plots import brain_maps, weight_images

FEATURES = 25
PENALTIES = ("group", "input_penalty", "l1", "l2")
MOST_POINTS = 5000


def run_plots(run: Run) -> list[Plot]:
    kinds = (_scores, _predictions, _rates, _effects, brain_maps, weight_images, _path, _training, _layers)
    return [plot for kind in kinds for plot in kind(run)]


def _scores(run: Run) -> Iterator[Plot]:
    metric, higher_is_better = run.about.family.headline
    by_fold = run.table("metrics.csv", ["model", "fold", "metric"], ["value"])
    by_fold += [row | {"model": CHANCE} for row in run.table("chance.csv", ["fold", "metric"], ["value"])]
    panels = {
        "fold": by_fold,
        "environment": run.optional("environment_scores.csv", ["model", "environment", "metric"], ["value"]),
    }
    if not by_fold:
        return
    by_site = run.about.evaluation == "leave_one_environment_out"
    if by_site or not panels["environment"]:
        del panels["environment"]  # the folds are the environments
    figure, axes = canvas(3.2, len(panels), sharey=True)
    for own, (key, rows) in zip(axes, panels.items(), strict=True):
        places = {name: place for place, name in enumerate(dict.fromkeys(row[key] for row in rows))}
        models = grouped((row for row in rows if row["metric"] == metric), lambda row: row["model"])
        for place, (model, group) in enumerate(models.items()):
            style = look(place) | (
                {"color": "grey", "marker": "_", "markersize": 12} if model == CHANCE else {"markersize": 6}
            )
            x = [places[row[key]] + 0.4 * (place + 0.5) / len(models) - 0.2 for row in group]
            own.plot(
                x,
                [row["value"] for row in group],
                linestyle="",
                label=model.removeprefix("baseline:"),
                **style,
            )
        name_ticks(own, list(places), 90 // len(panels))
        own.set(
            xlabel=f"held-out {'environment' if by_site else key}",
            xlim=(-0.6, len(places) - 0.4),
        )
        own.grid(axis="y", alpha=0.3)
    axes[0].set_ylabel(HEADINGS[metric])
    legend(figure, axes[0])
    yield finished(
        figure, "scores", "Held-out scores", f"{'Higher' if higher_is_better else 'Lower'} is better."
    )


def _predictions(run: Run) -> Iterator[Plot]:
    classes, columns = run.about.classes, ["truth", "prediction"]
    if (
        not (rows := run.table("predictions.csv", *((columns, []) if classes else ([], columns))))
        or len(classes) > 60
    ):
        return
    figure, (axes,) = canvas(max(3.2, min(1.8 + 0.3 * len(classes), 8)))
    axes.set(
        xlabel="predicted" if classes else "true", ylabel="true" if classes else "predicted", box_aspect=1
    )
    if not classes:
        points = np.array([[row[name] for name in columns] for row in rows[:: -(-len(rows) // MOST_POINTS)]])
        axes.scatter(*points.T, s=9, alpha=0.5, color=COLOURS[0], linewidths=0)
        axes.plot(*[[points.min(), points.max()]] * 2, color="grey", linewidth=1)
        yield finished(
            figure,
            "predictions",
            "Predicted against true",
            "Held-out rows. A perfect fit would lie on the line.",
        )
        return
    counts, places = (
        np.zeros((len(classes), len(classes)), int),
        {name: place for place, name in enumerate(classes)},
    )
    for row in rows:
        counts[places[row["truth"]], places[row["prediction"]]] += 1
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (true, predicted), count in np.ndenumerate(counts) if len(classes) <= 15 else ():
        axes.text(
            predicted,
            true,
            count,
            ha="center",
            va="center",
            fontsize=8,
            color="white" if shares[true, predicted] > 0.6 else "black",
        )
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
    rates = [
        name
        for name in names
        if rows[0].get(name) is not None and (name != "fold_rate" or len(run.about.folds) > 1)
    ]
    figure, axes = canvas(0.9 + 0.2 * max(len(rows), 3), 1 + bool(rates), sharey=True)
    axes[0].barh(range(len(rows)), [row["importance"] for row in rows], color=COLOURS[0], height=0.7)
    axes[0].set_xlabel("importance in the final fit")
    axes[0].locator_params("x", nbins=4)
    name_rows(axes[0], [row["feature"] for row in rows])
    for place, name in enumerate(rates):
        axes[1].plot(
            [row[name] for row in rows],
            np.arange(len(rows)) + 0.2 * place - 0.1 * (len(rates) - 1),
            linestyle="",
            label=names[name],
            **look(place),
        )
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
    figure, (axes,) = canvas(max(1 + len(effects) * (0.15 + 0.06 * min(count, 5)), 0.5 + 0.2 * min(count, 7)))
    for place, site in enumerate(row["environment"] for row in effects[0][1]):
        values, errors = (
            np.array([rows[place][name] for _, rows in effects], float) for name in ("effect", "error")
        )
        style = look(place) if count <= len(COLOURS) else look(0) | {"alpha": 0.4}
        y = np.arange(len(effects)) + 0.7 * (place + 0.5) / count - 0.35
        axes.errorbar(
            values,
            y,
            xerr=2 * errors if count <= len(COLOURS) else None,
            linestyle="",
            elinewidth=1,
            label=short(site, 20),
            **style,
        )
    axes.axvline(0, color="grey", linewidth=1)
    for place in range(0, len(effects), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.set_xlabel(f"change in the {'probability' if run.about.classes else 'outcome'} for one sd")
    name_rows(axes, [label for label, _ in effects])
    if count <= len(COLOURS):
        legend(figure, axes)
    caption = "Each point comes from one environment's rows alone" + (
        ", with ±2 standard errors." if count <= len(COLOURS) else "."
    )
    yield finished(
        figure, "effects", "Effects by environment", caption + " The features were selected on the same rows."
    )


def _path(run: Run) -> Iterator[Plot]:
    rows = [
        row
        for row in run.optional("tuning.csv", ["fold", "path"], ["chosen", "inner_loss", "n_selected"])
        if row["fold"] == "final"
    ]
    rows = [row for row in rows if row["inner_loss"] is not None]
    varying = (name for name in PENALTIES if len({row.get(name) for row in rows} - {None, ""}) > 2)
    if (penalty := next(varying, None)) is None:
        return
    figure, axes = canvas(2.9, 2, sharex=True)
    paths = grouped((row for row in rows if row[penalty]), lambda row: row["path"])
    for own, name, label in zip(
        axes, ("inner_loss", "n_selected"), ("loss on the inner folds", "features"), strict=True
    ):
        for place, (path, group) in enumerate(paths.items()):
            own.plot(
                [float(row[penalty]) for row in group],
                [row[name] for row in group],
                label=path,
                linewidth=1,
                **look(place) | {"markersize": 2},
            )
        for row in (row for row in rows if row["chosen"]):
            if row[penalty]:
                own.plot(
                    float(row[penalty]),
                    row[name],
                    "*",
                    color="gold",
                    markeredgecolor="black",
                    markersize=13,
                    label="chosen",
                )
            else:
                own.axhline(row[name], color="black", linestyle=":", label="the search (chosen)")
        own.set(xlabel=penalty, ylabel=label)
        log_x(own)
    legend(figure, axes[0])
    yield finished(
        figure, "path", "The penalty path", "For the final fit. The choice used its training rows alone."
    )


def _training(run: Run) -> Iterator[Plot]:
    rows = [
        row
        for row in run.table("history.csv", ["fold", "member"], ["step", "objective", "n_selected"])
        if row["fold"] == "final"
    ]
    members = list(grouped(rows, lambda row: row["member"]).values())[:20]
    if not members or len({row["step"] for row in members[0]}) < 4:
        return
    labels = {"objective": "objective", "n_selected": "features"} | (
        {"kept": "share of gradients kept"} if "kept" in rows[0] else {}
    )
    figure, axes = canvas(2.6, len(labels))
    steps = [0, *(row["step"] for row in members[0])]
    start = next(
        (step for step, row in zip(steps, members[0], strict=False) if row.get("masked") == "1"), None
    )
    for own, (name, label) in zip(axes, labels.items(), strict=True):
        for member in members:
            own.plot(
                [row["step"] for row in member],
                [float(row[name]) for row in member],
                color=COLOURS[0],
                alpha=0.9 / len(members) ** 0.4,
            )
        if start is not None:
            own.axvline(start, color=COLOURS[1], linestyle="--", linewidth=1)
        own.set(xlabel="step", ylabel=label, ylim=(0, None))
    caption = (
        "The final fit"
        + ", a line for each member" * (len(members) > 1)
        + ". The objective is under each step's own penalties."
    )
    yield finished(
        figure,
        "training",
        "Training",
        caption + " The dashed line is where the mask comes on." * (start is not None),
    )


def _layers(run: Run) -> Iterator[Plot]:
    if not (layers := grouped(run.optional("layers.csv", ["layer"], ["share"]), lambda row: row["layer"])):
        return
    figure, (axes,) = canvas(2.3)
    shares = np.array([[row["share"] for row in rows] for rows in layers.values()])
    axes.bar(range(len(layers)), shares.mean(1), color=COLOURS[5], width=0.6)
    axes.plot(range(len(layers)), shares[:, :50], ".", color=COLOURS[0])
    name_ticks(axes, ["linear", *list(layers)[1:]], 90)
    axes.set(xlabel="layer", ylabel="share of the variance")
    yield finished(
        figure,
        "layers",
        "Layer shares",
        "What each layer's skip connection adds to the output. A point is one member.",
    )
