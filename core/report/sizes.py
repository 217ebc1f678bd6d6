"""The held-out score against the panel's size."""

from collections.abc import Iterator

import numpy as np

from ..runs.read import Run
from .blocks import Plot
from .canvas import COLOURS, NARROW, canvas, finished, log_x
from .cells import heading


def size_plot(run: Run) -> Iterator[Plot]:
    """The leading score for each size in sizes.csv, if there are several."""
    rows = run.optional("sizes.csv", ["metric"], ["features", "value", "low", "high"])
    rows = [row for row in rows if row["metric"] == rows[0]["metric"] and row["features"]]
    if len(rows) < 2:
        return
    sizes, values, low, high = (
        np.array([row[name] for row in rows], float) for name in ("features", "value", "low", "high")
    )
    figure, (axes,) = canvas(2.8, width=NARROW)
    axes.fill_between(sizes, low, high, color=COLOURS[0], alpha=0.15, linewidth=0)
    axes.plot(sizes, values, color=COLOURS[0], marker="o", markersize=4)
    caption = (
        "Each point is the held-out score of a panel that was cut to that many features and fitted "
        "again, within "
        "each fold. The band is its 95% interval."
    )
    if run.about.n_selected:
        axes.axvline(run.about.n_selected, color="grey", linestyle=":")
        caption += " The dotted line is the size of the final fit."
    if run.spec["model"].get("max_features") != "auto":
        caption += (
            " Picking the best size from this plot would flatter it; max_features: auto chooses fairly."
        )
    log_x(axes)
    # Of two sizes that are close, only the later one has room for a label.
    axes.set_xticks(sizes[np.append(sizes[1:] > 1.3 * sizes[:-1], True)])
    axes.set(xlabel="features in the panel", ylabel=heading(rows[0]["metric"]))
    yield finished(figure, "sizes", "How many features are needed?", caption)
