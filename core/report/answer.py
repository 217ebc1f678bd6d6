"""A run's verdicts and tests in words, for the terminal and for the later parts of the page."""

from collections.abc import Iterator

from ..runs.held_out import HeldOut
from ..runs.read import CHANCE, Run
from ..spec.run import COVARIATES
from .cells import heading, joined, number, ranged

NAMED = 5  # the most features that a sentence names
VISIBLE_GAP = 0.005  # between two AUCs, which a reader would otherwise take for a mistake
FINDINGS = {"better": "Better than", "worse": "Worse than", "unclear": "No clear difference from"}


def quality(run: Run) -> Iterator[str]:
    """Sentences on the headline score beside that of chance."""
    own, chance = run.own_scores, run.scores.get(CHANCE, {})
    if not run.about.folds:
        yield "No rows were held out, so how well it predicts is not known."
    elif run.about.family.headline[0] not in own:
        yield "There are too few events among the held-out samples to score them."
    elif run.about.classes:
        yield (
            f"On held-out rows, {own['accuracy'].mean:.1%} of the predictions are right, "
            f"against {chance['accuracy'].mean:.1%} without features."
        )
        if "balanced_accuracy" not in own:
            return
        if run.about.weighted or chance["accuracy"].mean > 1.3 * chance["balanced_accuracy"].mean:
            balanced = (each["balanced_accuracy"].mean for each in (own, chance))
            yield "With each class counting equally, that is {:.1%} against {:.1%}.".format(*balanced)
    else:
        metric, _ = run.about.family.headline
        name = "mean squared error" if metric == "mse" else heading(metric)
        yield (
            f"On held-out rows, the {name} is {number(own[metric].mean)}, against "
            f"{number(chance[metric].mean)} without features."
        )


def verdicts(run: Run) -> Iterator[str]:
    """Sentences on whether the model beats chance and each baseline by more than the noise."""
    about = run.about
    loss = ("weighted " if about.weighted else "") + about.family.squared_error_name
    few = f", from only {len(about.folds)} folds" if 1 < len(about.folds) < 5 else ""
    for rival, difference in about.differences.items():
        if rival == CHANCE and about.verdicts:
            yield from _against_chance(run, loss)
        elif rival == COVARIATES and (gain := HeldOut(run).gains.get(f"baseline:{rival}")):
            metric, found = next(iter(gain.items()))
            finding = FINDINGS[about.verdicts[rival]]
            yield f"{finding} the kept covariates alone: {heading(metric)} {ranged(found, signed=True)}."
        elif difference.mean is not None:
            verdict = about.verdicts.get(rival, "unclear")
            # Runs of format 1 have no verdicts, so theirs are read from the interval.
            clear = difference.margin is not None and abs(difference.mean) > difference.margin
            if rival not in about.verdicts and clear:
                verdict = "better" if difference.mean < 0 else "worse"
            other = f"the {rival}" if rival in ("lasso", "forest") else rival
            margin = "" if difference.margin is None else f" ± {number(difference.margin)}"
            size = f"{'+' if difference.mean > 0 else ''}{number(difference.mean)}{margin}"
            yield f"{FINDINGS.get(verdict, FINDINGS['unclear'])} {other}: {loss} {size} (95% interval{few})."


def _against_chance(run: Run, loss: str) -> Iterator[str]:
    about, found = run.about, run.about.discrimination
    if found is None:
        yield (
            "No clear difference from chance: too few held-out samples of one environment differ in outcome."
        )
        return
    verdict = about.verdicts.get(CHANCE, "unclear")
    measure = heading(found.measure)
    within = " within an environment" if found.by_environment else ""
    yield (
        f"{FINDINGS.get(verdict, FINDINGS['unclear'])} chance at telling held-out samples apart{within}: "
        f"{measure} {found.value:.3f} (95% interval {found.low:.3f} to {found.high:.3f}, "
        f"from {found.units:,} {found.unit})."
    )
    over_folds = run.own_scores.get("auc")
    if len(about.classes) > 2:
        yield "This AUC weights the classes by size, while those of the tables count each class equally."
    elif over_folds and len(about.folds) > 1 and abs(over_folds.mean - found.value) >= VISIBLE_GAP:
        yield f"This AUC weights the folds by size; the table's {over_folds.mean:.3f} is their plain mean."
    if sites := found.by_environment:
        low, high = min(sites, key=sites.__getitem__), max(reversed(sites), key=sites.__getitem__)
        yield (
            f"Between the {len(sites):,} environments, the {measure} varies from {sites[low]:.3f} ({low}) "
            f"to {sites[high]:.3f} ({high})."
        )
    if verdict == "better" and (about.differences[CHANCE].mean or 0) > 0:
        yield (
            f"The order is right, but the {'probabilities' if about.classes else 'predicted values'} are "
            f"off: their {loss} is higher than it is without features."
        )


def scope(run: Run) -> Iterator[str]:
    """A sentence on whether the held-out scores belong to the final fit or to the procedure."""
    if run.about.validation:
        yield "Chance is taken to know the mix of outcomes among these samples."
    elif run.about.final_fit_scored:
        yield "The scores are those of the final fit, which is the one that is shown and saved."
    elif run.about.folds and run.about.evaluation != "test":
        yield (
            "The scores are those of the procedure, which was repeated in each fold. The final fit is the "
            "same procedure on all rows, and has no held-out score of its own."
        )


def agreement(run: Run) -> Iterator[str]:
    """A sentence on how far the folds' fits picked the same features."""
    if overlap := run.own_scores.get("overlap"):
        always = sum(row["selected"] == 1 and row["fold_rate"] == 1 for row in run.support)
        yield (
            f"Two folds' fits share {overlap.mean:.0%} of their features on average, and {always:,} of the "
            f"final fit's {run.about.n_selected:,} were picked in all {len(run.about.folds)} folds."
        )


def worst(run: Run) -> Iterator[str]:
    """A sentence on the environment with the worst held-out score, if there are environments."""
    if found := run.worst_environments.get(run.about.model):
        name, value, mean = found
        metric, _ = run.about.family.headline
        own, usual = (f"{each:.1%}" if metric == "accuracy" else number(each) for each in (value, mean))
        yield f"The worst environment is {name}, with {heading(metric)} {own} against a mean of {usual}."


def tests(run: Run) -> Iterator[str]:
    """Sentences on the stability selection, invariance test and permutation test that the run has."""
    about = run.about
    if about.stability:
        kept = run.spec["data"].get("keep") or []  # which are in every fit, and so were never picked
        stable = [
            run.label(row["feature"])
            for row in run.support
            if row.get("stable") and row["feature"] not in kept
        ]
        rule = f"picked in at least {about.stability.threshold:.0%} of the half-samples"
        clustered = bool(run.support) and "cluster" in run.support[0]
        if clustered:
            rule += ", themselves or through a closely correlated substitute"
        if kept:
            yield "The kept features are in every fit."
        if stable:
            yield f"These are stable, being {rule}: {joined(stable, NAMED)}."
            # Runs without clusters have a bound that does not hold for correlated features.
            if clustered:
                yield (
                    f"Chance alone would be expected to add up to {about.stability.bound:.2g} of them. "
                    "One with "
                    "substitutes (see substitutes.csv) may stand for any of those."
                )
        else:
            yield f"No {'other ' if kept else ''}feature is stable: none was {rule}."
    if about.invariance:
        if about.invariance.p_value is not None:
            yield (
                f"That this fit is the same in every environment has p = {about.invariance.p_value:.2g} "
                "(computed after selection, so it flatters the fit)."
            )
        if rejected := [run.label(name) for name in about.invariance.rejected]:
            yield f"Left out because their fit differs between environments: {joined(rejected, NAMED)}."
    if test := about.permutations:
        yield (
            f"Against {test.count:,} shuffles of the outcome, the held-out error has p = {test.p_value:.3g}."
        )
