"""The plots of a sweep, and of a comparison of runs."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from ..families.family import headlines
from ..grouping import grouped
from ..runs.read import CHANCE, Run, SweepIndex
from .blocks import Plot
from .canvas import COLOURS, canvas, finished, legend, log_x, look, name_rows, name_ticks
from .cells import heading, present
from .tables import labelled, swept_value

THRESHOLD, L1 = "model.ilc.threshold", "model.l1"
MOST_KEYS, MOST_RUNS = 4, 60


def sweep_plots(index: SweepIndex) -> Iterator[Plot]:
    """The scores and support sizes of a sweep's runs, against the mask's threshold and each swept key."""
    rows = [row for row in index.rows if row["status"] == "done"]
    metrics = [*present(headlines(), rows)[:1], *present(("overlap", "n_selected"), rows)]
    if not metrics:
        return
    if THRESHOLD in index.swept and _numbers(rows, THRESHOLD):
        yield _against_threshold(rows, metrics, index.swept)
    varied = [key for key in index.swept if key != "seed" and len({row[key] for row in rows}) > 1]
    for number, key in enumerate(varied[:MOST_KEYS]):
        yield _against(key, number, rows, metrics)


def _numbers(rows: list[dict[str, str]], key: str) -> list[float] | None:
    try:
        return [float(row[key]) for row in rows]
    except ValueError:
        return None


def _means(rows: list[dict[str, str]], key: str, metric: str) -> dict[str, float]:
    groups = grouped((row for row in rows if row[metric]), lambda row: row[key])
    return {value: fmean(float(row[metric]) for row in group) for value, group in groups.items()}


def _against_threshold(rows: list[dict[str, str]], metrics: list[str], swept: list[str]) -> Plot:
    lines = grouped(rows, lambda row: row.get(L1, ""))
    if len(lines) > len(COLOURS):
        lines = {"": rows}
    figure, axes = canvas(2.7, len(metrics))
    for own, metric in zip(axes, metrics, strict=True):
        for place, (l1, group) in enumerate(lines.items()):
            points = sorted((float(value), mean) for value, mean in _means(group, THRESHOLD, metric).items())
            own.plot([x for x, _ in points], [y for _, y in points], label=l1, **look(place))
        own.set(xlabel="τ", ylabel=heading(metric))
    if len(lines) > 1:
        legend(figure, axes[0], "l1")
    others = [key for key in swept if key != THRESHOLD and (key != L1 or len(lines) == 1)]
    caption = "τ = 0 is no mask. Empty supports have no overlap."
    if others:
        caption += f" Each point is a mean over {', '.join(others)}."
    return finished(figure, "threshold", "Against the mask's threshold", caption)


def _against(key: str, number: int, rows: list[dict[str, str]], metrics: list[str]) -> Plot:
    values, numbers = list(dict.fromkeys(row[key] for row in rows)), _numbers(rows, key)
    places = {value: float(value) if numbers else place for place, value in enumerate(values)}
    with_means = len(values) <= len(rows) / 2
    figure, axes = canvas(2.5 if numbers else 3, len(metrics))
    for own, metric in zip(axes, metrics, strict=True):
        known = [row for row in rows if row[metric]]
        x, y = [places[row[key]] for row in known], [float(row[metric]) for row in known]
        own.scatter(x, y, s=14, alpha=0.5, color=COLOURS[0], linewidths=0)
        if with_means:
            points = sorted((places[value], mean) for value, mean in _means(rows, key, metric).items())
            own.plot(*zip(*points, strict=True), linestyle="-" if numbers else "", **look(1))
        own.set(xlabel=key, ylabel=heading(metric))
        if not numbers:
            name_ticks(own, [swept_value(key, value) for value in values], 25)
        elif 0 < 20 * min(numbers) < max(numbers):
            log_x(own)
    caption = "A blue point is one run. Orange is their mean." if with_means else "A blue point is one run."
    return finished(figure, f"key_{number + 1}", f"Against {key}", caption)


def comparison_plots(runs: Sequence[Run]) -> Iterator[Plot]:
    """The runs' headline scores and support sizes side by side, with one plot for each such score."""
    named = [(label, run) for label, run in labelled(runs) if run.about.folds]
    for metric, group in grouped(named[:MOST_RUNS], lambda each: each[1].about.family.headline[0]).items():
        figure, axes = canvas(1.1 + 0.35 * len(group), 2, sharey=True)
        kinds = list(dict.fromkeys(["", *(model for _, run in group for model in list(run.scores)[1:])]))
        for own, name in zip(axes, (metric, "n_selected"), strict=True):
            for place, kind in enumerate(kinds):
                scores = [run.scores.get(kind or run.about.model, {}).get(name) for _, run in group]
                found = {at: each for at, each in enumerate(scores) if each}
                style = look(place)
                if kind == CHANCE:
                    style["color"] = "grey"
                own.errorbar(
                    [each.mean for each in found.values()],
                    [at + 0.6 * (place + 0.5) / len(kinds) - 0.3 for at in found],
                    xerr=[each.error or 0 for each in found.values()],
                    linestyle="",
                    label=kind.removeprefix("baseline:") or "the run's model",
                    **style,
                )
            own.set_xlabel(heading(name))
        name_rows(axes[0], [label for label, _ in group])
        legend(figure, axes[0])
        caption = "Means over folds, with their standard errors."
        yield finished(figure, metric, f"Held-out {heading(metric)} and size", caption)
