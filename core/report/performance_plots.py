"""The plots of how well a model predicts its held-out samples. Each yields nothing if it does not apply."""

from collections.abc import Iterator
from textwrap import fill

import numpy as np

from ..arrays import Flags, Floats, Rows
from ..families.statistics import Predictions
from ..inference.intervals import Interval, share_interval
from ..preprocess.ranks import count_below
from ..runs.held_out import HeldOut
from ..runs.read import Run
from .blocks import Plot
from .canvas import COLOURS, HALF, NARROW, canvas, finished, look, name_rows, name_ticks, short, whiskers
from .cells import heading, stated
from .wording import TwoClasses, wording

MOST_POINTS, MOST_SITES = 5000, 30
ROWS_IN_A_BIN, MOST_BINS = 10, 10
FALSE_RATES = np.linspace(0, 1, 1001)


def performance_plots(held: HeldOut) -> Iterator[Plot]:
    """Every such plot that applies, in the order of the page."""
    if held.run.about.classes:
        yield from _roc(held)
        yield from _calibration(held)
        yield from _confusion(held.run)
    elif held.run.about.task != "survival":
        yield from _predictions(held.run)
    yield from _sites(held)


def mean_roc(held: Predictions, place: int) -> Floats | None:
    """One class's sensitivity at each of FALSE_RATES. The folds count as they do in the AUC, which is its
    area."""
    curves, weights = [], []
    for code in np.unique(held.sets):
        own = held.only(held.sets == code)
        if np.ptp((positive := own.y == place).astype(int)):
            curves.append(np.interp(FALSE_RATES, *_roc_points(positive, own.order[:, place])))
            weights.append(positive.var() * len(positive))
    return np.average(curves, axis=0, weights=weights) if curves else None


def _roc_points(positive: Flags, score: Floats) -> tuple[Floats, Floats]:
    """The false and the true positive rate as the threshold falls through the scores."""
    steps = np.unique(-score, return_inverse=True)[1]
    false, true = (
        np.append(0, np.bincount(steps, own).cumsum()) / own.sum() for own in (~positive, positive)
    )
    return false, true


def _roc(held: HeldOut) -> Iterator[Plot]:
    classes, scores, words = held.run.about.classes, held.scores, wording(held.run)
    if "auc" not in scores:
        return
    rows, (figure, (axes,)) = held.predictions, canvas(HALF, width=HALF)

    def draw(own: Predictions, place: int, **style: object) -> None:
        if (curve := mean_roc(own, place)) is not None:
            axes.plot(np.append(0, FALSE_RATES), np.append(0, curve), **style)

    caption = "The closer a curve comes to the top left corner, the better. The diagonal is chance."
    if isinstance(words, TwoClasses):
        if len(held.by_environment) < len(COLOURS):
            for colour, site in zip(COLOURS, held.by_environment, strict=False):
                draw(
                    rows.only(rows.environments == site),
                    1,
                    color=colour,
                    linewidth=0.9,
                    label=short(site, 20),
                )
        draw(rows, 1, color="black", linewidth=1.8, label=f"AUC {stated(scores['auc'])}")
        point = 1 - scores["specificity"].value, scores["sensitivity"].value
        axes.plot(*point, "o", color="gold", markeredgecolor="black", label="at the threshold")
        axes.set_ylabel(f"sensitivity for {short(words.named(1))}")
    else:
        for place, (colour, label) in enumerate(zip(COLOURS, classes, strict=False)):
            draw(rows, place, color=colour, linewidth=1.2, label=short(label, 24))
        axes.set_ylabel("sensitivity for each class against the rest")
        if len(classes) > len(COLOURS):
            caption += f" The first {len(COLOURS)} classes are shown."
    if rows.sets.any():
        caption += " Each curve is a mean over the folds."
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle=":")
    axes.set(xlabel="1 − specificity", box_aspect=1, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.legend(loc="lower right", fontsize=8)
    yield finished(figure, "roc", "ROC curve", caption)


def calibration_bins(probabilities: Floats, count: int) -> Rows:
    """Each probability's bin, of at most `count`, from the mean of its rank and its value.

    Ranks alone would put 0.01 and 0.99 into one bin where a model is sure of every sample. Values alone would
    put all samples into one bin where cases are rare.
    """
    ranks = count_below(probabilities[None])[0] / len(probabilities)
    values = (probabilities - probabilities.min()) / (np.ptp(probabilities) or 1)
    return np.asarray(count * (ranks + values) // 2, np.int64)


def _calibration(held: HeldOut) -> Iterator[Plot]:
    if not held.rows:
        return
    rows, words = held.predictions, wording(held.run)
    if isinstance(words, TwoClasses):
        stated_share, happened = rows.predicted[:, 1], rows.y == 1
        labels = f"predicted probability of {short(words.named(1), 24)}", "observed share"
    else:
        stated_share, happened = rows.predicted.max(1), rows.predicted.argmax(1) == rows.y
        labels = "probability of the predicted class", "share that is right"
    count = int(np.clip(len(held.samples.y) // ROWS_IN_A_BIN, 3, MOST_BINS))
    bins = calibration_bins(stated_share, count)
    members = [bins == code for code in np.unique(bins)]
    shares = [share_interval(happened[own], rows.units[own]) for own in members]
    figure, (axes,) = canvas(HALF, width=HALF)
    axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8, linestyle=":")
    x, y = [stated_share[own].mean() for own in members], [each.value for each in shares]
    # A single sample has no interval, and its point must not look certain.
    spans = [each if np.isfinite(each.low) else Interval(each.value, 0, 1) for each in shares]
    axes.errorbar(x, y, whiskers(spans), linewidth=1, **look(0))
    axes.set(xlabel=labels[0], ylabel=labels[1], box_aspect=1, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    caption = (
        "Can the probabilities be taken at face value? Each point is a set of samples with similar "
        "predictions, with its 95% interval. It should lie on the diagonal."
    )
    yield finished(figure, "calibration", "Calibration", caption)


def _sites(held: HeldOut) -> Iterator[Plot]:
    measure, by_chance = held.run.about.family.ordering
    found = [(site, own[measure]) for site, own in held.by_environment.items() if measure in own]
    if not found or measure not in held.scores:
        return
    caption = "Each site's held-out samples, with the 95% interval. The dotted line is chance."
    if len(found) > MOST_SITES:
        found = sorted(found, key=lambda each: each[1].value)[:MOST_SITES]
        caption += f" The lowest {MOST_SITES} are shown."
    names, scores = zip(*found, ("all", held.scores[measure]), strict=True)
    figure, (axes,) = canvas(0.9 + 0.28 * len(names), width=HALF)
    axes.errorbar(
        [each.value for each in scores], range(len(names)), xerr=whiskers(scores), linestyle="", **look(0)
    )
    axes.plot(scores[-1].value, len(found), "D", color="black", zorder=3)
    axes.axvline(by_chance, color="grey", linestyle=":")
    axes.set_xlabel(heading(measure))
    name_rows(axes, names, 20)
    yield finished(figure, "sites", "Each site", caption)


def _predictions(run: Run) -> Iterator[Plot]:
    if not (rows := run.table("predictions.csv", [], ["truth", "prediction"])):
        return
    figure, (axes,) = canvas(HALF, width=HALF)
    outcome = short(wording(run).outcome)
    axes.set(xlabel=f"true {outcome}", ylabel=f"predicted {outcome}", box_aspect=1)
    points = np.array([(row["truth"], row["prediction"]) for row in rows[:: -(-len(rows) // MOST_POINTS)]])
    axes.scatter(*points.T, s=9, alpha=0.5, color=COLOURS[0], linewidths=0)
    ends = [points.min(), points.max()]
    axes.plot(ends, ends, color="grey", linewidth=1)
    caption = "Held-out samples. A perfect fit would lie on the line."
    yield finished(figure, "predictions", "Predicted against true", caption)


def _confusion(run: Run) -> Iterator[Plot]:
    classes, rows = run.about.classes, run.table("predictions.csv", ["truth", "prediction"], [])
    if not rows or len(classes) > 60:
        return
    width = HALF if len(classes) <= 6 else NARROW
    figure, (axes,) = canvas(width - 0.8, width=width)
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
    labels = [fill(short(name, 24), 12) for name in classes] if len(classes) <= 3 else classes
    name_rows(axes, labels, 26)
    if len(classes) <= 3:
        axes.set_xticks(range(len(classes)), labels)
    else:
        name_ticks(axes, labels, 30)
    yield finished(
        figure,
        "confusion",
        "Calls against the truth",
        "Held-out samples, shaded by their share of the true class.",
    )
