"""How scores and other numbers are written."""

from collections.abc import Iterable, Mapping

from ..runs.read import Estimate

HEADINGS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "log_loss": "log loss",
    "auc": "AUC",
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
#: The columns of a table with one line a run, after the headline score.
BRIEF = ("log_loss", "r2", "signal_mse", "n_selected", "overlap", "support_recall")


def heading(metric: str) -> str:
    """What a table or an axis calls this metric."""
    if metric.startswith("worst_"):
        return "worst env."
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
    form = "{:.3f}" if abs(value.mean) < 100 and not tiny else "{:.2e}"
    spread = f" ±{form.format(value.error).removeprefix('0')}" if error and value.error is not None else ""
    return form.format(value.mean) + spread


def present(metrics: Iterable[str], scores: Iterable[Mapping[str, object]]) -> list[str]:
    """Those of `metrics` that any row has, each once."""
    found = {name for row in scores for name, value in row.items() if value not in (None, "")}
    return [name for name in dict.fromkeys(metrics) if name in found]
