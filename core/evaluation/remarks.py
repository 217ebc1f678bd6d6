"""What a user should be told of a run's fits."""

from collections.abc import Iterator, Mapping, Sequence

from ..engine.invariance import Sameness
from ..engine.plan import Stop
from ..engine.subsets import Finding
from ..models.fit import Fit
from ..models.method import Predictor
from ..spec.model import Model
from .tuning import Tuned


def remarks(
    model: Model, own: Sequence[Tuned[Fit]], baselines: Mapping[str, Sequence[Predictor]]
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
    elif not finding.members:
        yield (
            "No invariant set of features predicts: "
            "the fit of each one that does differs between the environments."
        )
    if finding.sameness is not Sameness.COEFFICIENTS:
        yield (
            "The fit is the same in every environment only up to a factor, as when some have noisier labels."
        )
