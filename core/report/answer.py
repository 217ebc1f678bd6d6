"""A run's findings in plain words."""

from collections.abc import Iterator

from ..runs.read import CHANCE, Run
from .cells import number

NAMED = 5  # features


def answer(run: Run) -> list[str]:
    parts = (_features(run), _quality(run), verdicts(run), _stability(run), worst(run), tests(run))
    return [text for part in parts if (text := " ".join(part))]


def _features(run: Run) -> Iterator[str]:
    about, names = run.about, [row["feature"] for row in run.support if row["selected"]]
    if not names:
        yield f"The final {about.model} fit selected none of the {about.features:,} features."
        return
    lead = "" if len(names) <= NAMED else ", led by"
    yield (
        f"The final {about.model} fit needs {len(names):,} of the {about.features:,} "
        f"features{lead or ':'} {', '.join(names[:NAMED])}."
    )


def _quality(run: Run) -> Iterator[str]:
    own, chance = run.own_scores, run.scores.get(CHANCE, {})
    if not run.about.folds:
        yield "No rows were held out, so how well it predicts is not known."
    elif run.about.classes:
        yield (
            f"On held-out rows, {own['accuracy'].mean:.1%} of the predictions are right, "
            f"against {chance['accuracy'].mean:.1%} without features."
        )
        if run.about.weighted or chance["accuracy"].mean > 1.3 * chance["balanced_accuracy"].mean:
            balanced = (each["balanced_accuracy"].mean for each in (own, chance))
            yield "With each class counting equally, that is {:.1%} against {:.1%}.".format(*balanced)
    else:
        yield (
            f"On held-out rows, the mean squared error is {number(own['mse'].mean)}, "
            f"against {number(chance['mse'].mean)} without features."
        )


def verdicts(run: Run) -> Iterator[str]:
    """Whether the model's loss differs from chance's and each baseline's by more than the noise."""
    loss = "weighted " * run.about.weighted + "Brier score" if run.about.classes else "MSE"
    few = f", from only {len(run.about.folds)} folds" * (1 < len(run.about.folds) < 5)
    for rival, gap in run.about.differences.items():
        if gap.mean is None:
            continue
        other = f"the {rival}" if rival in ("lasso", "forest") else rival
        margin = "" if gap.margin is None else f" ± {number(gap.margin)}"
        if gap.margin is None or abs(gap.mean) <= gap.margin:
            finding = f"No clear difference from {other}"
        else:
            finding = f"{'Better' if gap.mean < 0 else 'Worse'} than {other}"
        yield f"{finding}: {loss} {'+' * (gap.mean > 0)}{number(gap.mean)}{margin} (95% interval{few})."


def _stability(run: Run) -> Iterator[str]:
    if overlap := run.own_scores.get("overlap"):
        always = sum(row["selected"] == 1 and row["fold_rate"] == 1 for row in run.support)
        yield (
            f"Two folds' fits share {overlap.mean:.0%} of their features on average, "
            f"and {always:,} of the final "
            f"fit's {run.about.n_selected:,} were picked in all {len(run.about.folds)} folds."
        )


def worst(run: Run) -> Iterator[str]:
    if found := run.worst_environments.get(run.about.model):
        name, value, mean = found
        scores = f"accuracy {value:.1%}" if run.about.classes else f"MSE {number(value)}"
        yield (
            f"The worst environment is {name}, with {scores} against a mean of "
            f"{f'{mean:.1%}' if run.about.classes else number(mean)}."
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED:,} more" * (len(names) > NAMED)


def tests(run: Run) -> Iterator[str]:
    about = run.about
    if about.stability:
        stable = [row["feature"] for row in run.support if row.get("stable")]
        rule = f"picked in at least {about.stability.threshold:.0%} of the half-samples"
        if stable:
            yield f"These are stable, being {rule}: {_some(stable)}."
            yield f"The expected number of false ones among them is at most {about.stability.bound:.2g}."
        else:
            yield f"No feature is stable: none was {rule}."
    if about.invariance:
        if about.invariance.p_value is not None:
            yield (
                f"That this fit is the same in every environment has p = {about.invariance.p_value:.2g} "
                "(computed after selection, so it flatters the fit)."
            )
        if rejected := about.invariance.rejected:
            yield f"Left out because their fit differs between environments: {_some(rejected)}."
    if test := about.permutations:
        yield (
            f"Against {test.count:,} shuffles of the outcome, the held-out error has p = {test.p_value:.3g}."
        )
