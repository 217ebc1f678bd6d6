"""How scores and other numbers are written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from math import isnan

from ..inference.intervals import Interval
from ..runs.read import Estimate

HEADINGS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "log_loss": "log loss",
    "auc": "AUC",
    "ppv": "PPV",
    "npv": "NPV",
    "c_index": "C-index",
    "uno_c": "Uno's C",
    "stability_rate": "half rate",
    "cluster_rate": "cluster rate",
    "hazard_ratio": "hazard ratio per sd",
    "spearman": "rank correlation",
    "mse": "MSE",
    "r2": "R²",
    "signal_mse": "MSE to f",
    "n_selected": "features",
    "overlap": "overlap",
    "jaccard": "Jaccard",
    "nogueira": "Nogueira",
    "support_precision": "precision",
    "support_recall": "recall",
    "support_dice": "Dice",
}
BASELINES = {
    "lasso": "a lasso regression",
    "ridge": "a ridge regression",
    "additive": "a sparse additive model",
    "forest": "a random forest",
    "boosting": "gradient boosting",
}
#: What the page calls each kind of input of rule.csv.
INPUTS = {
    "value": "value",
    "indicator": "1 or 0",
    "rank": "rank",
    "log": "log",
    "cpm": "log CPM",
    "clr": "log ratio",
    "environment rank": "rank within the site",
    "environment z-score": "z-score within the site",
}
#: The columns of a table with one line a run, after the headline score.
BRIEF = ("log_loss", "r2", "signal_mse", "n_selected", "overlap", "support_recall")


def heading(metric: str) -> str:
    """What a table or an axis calls this metric."""
    if metric.startswith("worst_"):
        return "worst env."
    if metric.startswith("recall:"):
        return f"recall of {metric.removeprefix('recall:')}"
    return HEADINGS.get(metric, metric.replace("_", " "))


def number(value: float | None) -> str:
    """A number with about three digits that matter, or a dash for None."""
    if value is None:
        return "–"
    if value == round(value) and abs(value) < 1e6:
        return f"{value:,.0f}"
    if 0.01 <= abs(value) < 10:
        return f"{value:.3f}"
    return f"{value:,.1f}" if 10 <= abs(value) < 1e5 else f"{value:.3g}"


def score(metric: str, value: Estimate | None, error: bool = True) -> str:
    """A metric's mean, with its standard error if `error` is set and there is one."""
    if value is None:
        return "–"
    if metric == "n_selected":
        return f"{value.mean:,.1f}".removesuffix(".0")
    # A squared error is in the outcome's units, so even a tiny one needs its digits.
    tiny = "mse" in metric and abs(value.mean) < 0.01
    form = "{:.3f}" if abs(value.mean) < 100 else "{:,.0f}"
    if tiny or abs(value.mean) >= 1e6:
        form = "{:.2e}"
    if not error or value.error is None:
        return form.format(value.mean)
    return f"{form.format(value.mean)} ±{form.format(value.error)}".replace("±0.", "±.")


def present(metrics: Iterable[str], scores: Iterable[Mapping[str, object]]) -> list[str]:
    """Those of `metrics` that any row has, each once."""
    found = {name for row in scores for name, value in row.items() if value not in (None, "")}
    return [name for name in dict.fromkeys(metrics) if name in found]


def reported(metrics: Iterable[str]) -> list[str]:
    """These metrics without the recalls of two classes, which are the sensitivity and the specificity."""
    names = list(metrics)
    repeats = "sensitivity" in names or "specificity" in names
    return [name for name in names if not (repeats and name.startswith("recall:"))]


def stated(found: Interval, word: str = "", signed: bool = False) -> str:
    """A score for a sentence, such as `0.81 (95% CI 0.75 to 0.87)`. Without a `word`, the interval is not
    named."""
    return _with_interval(found, "{:+.2f}" if signed else "{:.2f}", word)


def percent(found: Interval, word: str = "") -> str:
    """A share for a sentence, as `stated` writes a score."""
    return _with_interval(found, "{:.0%}", word)


def ranged(found: Interval, signed: bool = False) -> str:
    """A score with its interval, for a table."""
    size = max(abs(found.value), 0 if isnan(found.high) else found.high - found.low)
    sign, digits = "+" if signed else "", ".3f" if size == 0 or 0.005 <= size < 100 else ".3g"
    if abs(found.value) >= 100 and size < 1e6:
        digits = ",.0f"
    return _with_interval(found, f"{{:{sign}{digits}}}", "")


def _with_interval(found: Interval, form: str, word: str) -> str:
    value, low, high = (re.sub("^-", "−", form.format(each)) for each in (found.value, found.low, found.high))
    return value if isnan(found.low) else f"{value} ({f'95% {word} ' if word else ''}{low} to {high})"


def joined(names: Sequence[str], most: int | None = None) -> str:
    """Names as a sentence lists them. Those beyond the first `most` are counted."""
    shown = list(names[:most])
    if len(names) > len(shown):
        shown.append(f"{len(names) - len(shown):,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
