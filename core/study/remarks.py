"""What a user should be told of a run's fits."""

from collections.abc import Iterator, Mapping, Sequence

from ..data.dataset import Dataset
from ..data.outliers import WildCells, has_long_tails
from ..evaluation.tuning import Tuned
from ..models.fitted import FittedModel, Predictor
from ..preprocess.cleaning import wild_outcomes
from ..solvers.invariant.evidence import Sameness
from ..solvers.invariant.search import Finding
from ..solvers.results import Stop
from ..spec.model import Model


def remarks(
    model: Model, own: Sequence[Tuned[FittedModel]], baselines: Mapping[str, Sequence[Predictor]]
) -> Iterator[str]:
    """The final fit is the last of `own`."""
    for name, fits in {model.kind: [each.fit for each in own], **baselines}.items():
        if stopped := sum(fit.stop is Stop.LIMIT for fit in fits):
            given = name == model.kind and getattr(model, "epochs", "auto") != "auto"
            fix = (
                "Raise model.epochs, or leave it on auto." if given else "A larger penalty converges sooner."
            )
            yield (
                f"{stopped} of {len(fits)} {name} fit(s) stopped at the limit of steps, not converged. {fix}"
            )
    final = own[-1].fit
    if final.finding is not None and getattr(model, "gamma", "auto") != 0:
        yield from _on_invariance(final.finding)
        blind = sum(each.fit.finding is not None and each.fit.finding.environments < 2 for each in own)
        if blind and final.finding.environments > 1:
            yield (
                f"{blind} fold(s) had one environment to train on, "
                "so their fits could not test invariance, and "
                "their scores are a plain sparse fit's."
            )
    if not len(final.support):
        yield "The final fit selected no feature, so it predicts the same for every sample."


def on_wild_cells(data: Dataset, wild: WildCells | None, tamed: bool) -> Iterator[str]:
    """Name the wildest cells among the features, and among the outcomes of a regression."""
    if wild and len(wild) > 1 and has_long_tails(data.x):
        if tamed:
            row, column = wild.rows[0], wild.columns[0]
            yield (
                f"The features have long tails, so the fits cap {len(wild):,} far values. "
                f"The furthest: {data.cell(row, column)} is {data.x[row, column]:g}."
            )
    elif wild:
        places = zip(wild.rows[:3], wild.columns[:3], strict=True)
        cells = [f"{data.cell(row, column)} is {data.x[row, column]:g}" for row, column in places]
        yield _on_wild(len(wild), "value(s) lie far from the rest of their column", cells, tamed)
    if data.family.numeric and (outcomes := wild_outcomes(data.y)):
        cells = [f"{data.cell(row)} is {data.y[row]:g}" for row in outcomes.rows[:3]]
        yield _on_wild(len(outcomes), "outcome(s) lie far from the others", cells, tamed)


def _on_wild(count: int, finding: str, cells: list[str], tamed: bool) -> str:
    more = f"; and {count - len(cells):,} more" if count > len(cells) else ""
    if tamed:
        done = "The fits use the nearest ordinary value instead. Correct any that is a slip."
    else:
        done = "Given penalties use them as they are, and one slip can ruin the fit."
    return f"{count:,} {finding}: {'; '.join(cells)}{more}. {done}"


def _on_invariance(finding: Finding) -> Iterator[str]:
    if finding.environments < 2:
        yield (
            "Invariance could not be tested: that needs two environments in which the outcome varies. "
            "This is a plain sparse fit."
        )
    elif not finding.rejected:
        yield (
            "The environments are too alike to tell invariant features from others: they rule out none. "
            "This is a plain sparse fit, and may hold shortcuts."
        )
    elif not finding.invariant:
        yield (
            "No invariant set of features was found, but a lasso predicts the held-out environments, so "
            "this is "
            "that lasso. Its features' effects differ between the environments, and it may hold shortcuts."
        )
    elif not finding.members:
        yield (
            "No invariant set of features predicts: "
            "the fit of each one that does differs between the environments."
        )
    if finding.sameness is not Sameness.COEFFICIENTS:
        yield (
            "The fit is the same in every environment only up to a factor, as when some have noisier labels."
        )
