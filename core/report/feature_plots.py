"""The plots of a run's features. Each function yields its plot, or nothing if it does not apply."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator, NullLocator

from ..arrays import Floats
from ..grouping import grouped
from ..runs.read import Run
from .blocks import Plot
from .canvas import COLOURS, NARROW, WIDTH, canvas, finished, legend, look, name_rows, name_ticks, short
from .cells import INPUTS, joined
from .wording import Survival, wording

FEATURES, MOST_SITES, MOST_OUTCOMES = 25, 8, 20
WIDE_RANGE = 100  # the factor between values from which their axis is logarithmic
QUANTILES = ["q05", "q25", "median", "q75", "q95"]


def signed_effects(run: Run) -> Iterator[Plot]:
    """Which way each leading feature goes with the outcome, and how far it moves the model's prediction."""
    found, words = [row for row in run.leading if row.get("effect")], wording(run)
    if not (rows := sorted(found[:FEATURES], key=lambda row: (row.get("marks", ""), -row["effect"]))):
        return
    figure, (alone, weighted) = canvas(1.3 + 0.2 * len(rows), 2, width=NARROW, sharey=True)
    as_ratios, by_class, keys = isinstance(words, Survival), "marks" in rows[0], dict[str, Any]()
    for axes, name in ((alone, "correlation"), (weighted, "effect")):
        values = np.array([row[name] for row in rows])
        if by_class:
            labels = [row["marks"] for row in rows]
            colours = [look(run.about.classes.index(label))["color"] for label in labels]
        else:
            labels = [words.direction(value > 0) for value in values]
            colours = [COLOURS[int(value > 0)] for value in values]
        ends, start = (np.exp(values), 1) if as_ratios and axes is weighted else (values, 0)
        keys |= dict(
            zip(labels, axes.barh(range(len(rows)), ends - start, 0.7, start, color=colours), strict=True)
        )
        axes.axvline(start, color="black", linewidth=0.8)
        axes.use_sticky_edges = False
        axes.locator_params("x", nbins=3)
    if as_ratios:
        weighted.set_xscale("log")
        weighted.xaxis.set(
            major_locator=MaxNLocator(4, steps=[1, 2, 5]),
            major_formatter="{x:g}",
            minor_locator=NullLocator(),
        )
    alone.set(title="by itself", xlabel="correlation")
    weighted.set(title="in the model", xlabel="hazard ratio per sd" if as_ratios else "change per sd")
    names = [run.label(row["feature"]) for row in rows]
    if len(run.about.classes) > len(COLOURS):  # colours repeat, so each row names its class
        names = [
            f"{short(name, 22)} → {short(row['marks'], 14)}" for name, row in zip(names, rows, strict=True)
        ]
    else:
        title, labels = "the class that it marks" if by_class else None, [short(name, 36) for name in keys]
        figure.legend(list(keys.values()), labels, loc="outside upper center", ncols=2, title=title)
    name_rows(alone, names, 40 if by_class else 32)
    caption = " ".join(_on_effects(run, rows, len(found)))
    yield finished(figure, "signed_effects", "Hazard ratios" if as_ratios else "Signed effects", caption)


def _on_effects(run: Run, rows: list[Mapping[str, Any]], count: int) -> Iterator[str]:
    words = wording(run)
    what = "the factor on the hazard" if isinstance(words, Survival) else f"the change in {words.quantity}"
    yield "On the left is how each feature goes with the outcome in the training samples."
    if "marks" in rows[0]:
        yield (
            "A bar to the right means that the feature is high in the class that it marks, and one to "
            "the left low."
        )
    yield f"On the right is {what} when its input rises by one standard deviation (sd), and the others stay."
    if run.about.intercept is None:
        yield "This model is not linear, so that is an average over the training samples."
    yield "The penalty shrinks these effects, and they have no intervals."
    if opposed := [run.label(row["feature"]) for row in rows if row["effect"] * row["correlation"] < 0]:
        yield (
            f"The two signs differ for {joined(opposed, 3)}. The model uses such a feature as a yardstick "
            "for the others, so read its biology from the left side."
        )
    if count > len(rows):
        yield f"Of {count:,} features, the {len(rows)} that explain the most are shown."


def distributions(run: Run) -> Iterator[Plot]:
    """The leading features' values, by outcome and environment."""
    rows = run.optional("distributions.csv", ["feature", "unit", "environment", "outcome"], QUANTILES)
    if not (features := grouped(rows, lambda row: row["feature"])):
        return
    sites = sorted({row["environment"] for row in rows})
    outcomes = run.about.classes or list(dict.fromkeys(row["outcome"] for row in rows))
    across, ticks = (
        ("environment", sites[:MOST_SITES]) if sites[1:] else ("outcome", outcomes[:MOST_OUTCOMES])
    )
    shown = outcomes[: len(COLOURS)] if sites[1:] else ticks
    lines = -(-len(features) // 2)
    figure, axes = canvas(1.1 + 1.3 * lines, 2, lines, width=WIDTH if sites[3:] else NARROW)
    for index, (own, (feature, found)) in enumerate(zip(axes, features.items(), strict=False)):
        for place, outcome in enumerate(shown):
            boxes = [row for row in found if row["outcome"] == outcome and row[across] in ticks]
            offset = 0.7 * (place + 0.5) / len(shown) - 0.35 if sites[1:] else 0
            x = [ticks.index(row[across]) + offset for row in boxes]
            lowest, low, middle, high, highest = ([row[name] for row in boxes] for name in QUANTILES)
            colour, width = look(place)["color"], min(10, 70 / len(ticks) / (len(shown) if sites[1:] else 1))
            own.vlines(x, lowest, highest, colour, linewidth=1)
            own.vlines(x, low, high, colour, linewidth=width, label=short(outcome, 24))
            own.plot(x, middle, "o", color="white", markeredgecolor=colour, markersize=3.5)
        own.set_title(short(run.label(feature), 28), fontsize=9)
        _scale_for(own, np.array([[row[name] for name in QUANTILES] for row in found]))
        own.set(ylabel=INPUTS[found[0]["unit"]], xlim=(-0.5, len(ticks) - 0.5), xticks=[])
        if index >= len(features) - 2 and (sites[1:] or len(shown) > len(COLOURS)):
            name_ticks(own, ticks, 26)
    for own in axes[len(features) :]:
        own.set_axis_off()
    if len(shown) <= len(COLOURS):
        handles, names = axes[0].get_legend_handles_labels()
        title = short(wording(run).outcome)
        figure.legend(handles, names, loc="outside upper center", ncols=min(len(shown), 3), title=title)
    caption = (
        "The measured values. A dot is the median, a box holds the middle half of the "
        "samples, and its line the middle 90%."
    )
    if not run.about.validation:
        caption += " The features were picked on these samples, which makes their differences look larger."
    if len(sites) > MOST_SITES or len(outcomes) > len(shown):
        caption += " Only the first sites and classes are shown; distributions.csv has all."
    title = "The leading features by outcome and site" if sites[1:] else "The leading features by outcome"
    yield finished(figure, "distributions", title, caption)


def _scale_for(axes: Any, values: Floats) -> None:
    """Make the y axis logarithmic for amounts that span a wide range. Zeros get a place below the others."""
    positive = values[values > 0]
    if values.min() >= 0 and positive.size and positive.max() > WIDE_RANGE * positive.min():
        if values.min() > 0:
            axes.set_yscale("log")
        else:
            axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
            axes.set_ylim(0, 2 * positive.max())
        axes.yaxis.get_major_locator().set_params(numticks=5)
        axes.yaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())


def selection_rates(run: Run) -> Iterator[Plot]:
    """The leading features' importance, and how often each was picked."""
    names = {
        "fold_rate": "of folds",
        "member_rate": "of members",
        "stability_rate": "of half-samples",
        "cluster_rate": "of half-samples, with substitutes",
    }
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
    name_rows(axes[0], [run.label(row["feature"]) for row in rows])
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


def environment_effects(run: Run) -> Iterator[Plot]:
    """The leading features' effects, fitted again in each environment."""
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
    axes.set_xlabel(f"change in {short(wording(run).response, 50)} for one sd")
    name_rows(axes, [label for label, _ in effects])
    caption = "Each point comes from one site's samples alone"
    if few:
        legend(figure, axes)
        caption += ", with ±2 standard errors"
    caption += ". The features were selected on the same samples."
    yield finished(figure, "effects", "Effects at each site", caption)
