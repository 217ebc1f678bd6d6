"""The opening of a run's page, in words that a clinician knows."""

from collections import Counter
from collections.abc import Iterator

from ..grouping import grouped
from ..inference.intervals import Interval
from ..runs.held_out import HeldOut, Scores
from ..runs.read import CHANCE, RISK_GROUPS, Run
from ..spec.run import COVARIATES
from .answer import quality
from .cells import BASELINES, heading, joined, percent, stated
from .survival import ratio_to_low
from .wording import TwoClasses, wording

NAMED = 10  # the most features, or sites, that a paragraph names
VISIBLE_GAP = 0.02  # between a score over all samples and that within sites


def opening(held: HeldOut) -> dict[str, str]:
    """The paragraphs by their first words: the outcome, the panel, the score, and whether it holds."""
    parts = {
        "Outcome": _outcome(held),
        "Panel": _panel(held.run),
        "Result": _result(held),
        "Calls": _calls(held),
        "Risk groups": _risk_groups(held),
        "Sites": _sites(held),
        "Beyond the covariates": _gain(held),
        "Beside standard methods": _baselines(held),
    }
    return {title: text for title, sentences in parts.items() if (text := " ".join(sentences))}


def _outcome(held: HeldOut) -> Iterator[str]:
    about = held.run.about
    yield f"The model {wording(held.run).aim}."
    if about.validation:
        yield (
            f"It was developed on {about.validation.training_rows:,} samples, and is applied here, "
            f"unchanged, to those of {about.validation.data}."
        )
    else:
        sites = f" from {len(about.environments):,} sites" if len(about.environments) > 1 else ""
        yield f"It was developed on {about.rows:,} samples{sites}."


def _panel(run: Run) -> Iterator[str]:
    about, words = run.about, wording(run)
    if not about.n_selected:
        yield (
            f"The model selected none of the {about.features:,} features, so it says the same of every "
            "sample."
        )
        return
    used = run.leading
    yield f"It uses {about.n_selected:,} of the {about.features:,} features."
    if len(used) > NAMED:
        yield f"Here are the {NAMED} that explain the most."
    for meaning, rows in sorted(grouped(used[:NAMED], words.pattern).items(), key=lambda each: not each[0]):
        counts = Counter(run.name(row["feature"]) for row in rows)
        names = joined(
            [name if count == 1 else f"{name} ({count} features)" for name, count in counts.items()]
        )
        if meaning:
            yield f"{meaning[0].upper()}{meaning[1:]}: {names}."
        else:
            yield f"It {'also ' if len(rows) < len(used[:NAMED]) else ''}includes {names}."
    if about.preprocess.get("normalize") == "panel":
        references = about.n_selected - len(used)
        idle = f", of which {references:,} serve only for this comparison" if references else ""
        yield f"Each value is compared with the sample's other values in the panel{idle}."


def _result(held: HeldOut) -> Iterator[str]:
    run, words = held.run, wording(held.run)
    if run.about.classes and held.rows and len(set(held.samples.y)) == 1:
        only = run.about.classes[held.samples.y[0]]
        yield (
            f"Every sample is of the class {only}, so they cannot show whether the model tells classes apart."
        )
        return
    if (lead := held.scores.get(words.lead)) is None:
        yield from quality(run)
        return
    which = "these {} samples" if run.about.validation else "{} samples that were held out from training"
    samples = which.format(f"{len(held.samples.y):,}")
    yield (
        f"In {samples} ({words.counts(held.samples.y)}), the {heading(words.lead)} was {stated(lead, 'CI')}."
    )
    yield words.meaning
    within = run.about.discrimination
    if (
        within
        and within.measure == words.lead
        and held.by_environment
        and abs(within.value - lead.value) > VISIBLE_GAP
    ):
        yield f"Among samples of the same site, it was {within.value:.2f}."
    if run.about.verdicts.get(CHANCE) == "worse" and run.about.validation:
        yield (
            "The model is clearly worse than chance: it puts these samples in the opposite order. Check that "
            "their outcome is coded as it was in training."
        )
    elif run.about.verdicts.get(CHANCE) != "better" and run.about.validation:
        yield "These samples do not show that the model is better than chance."
    elif run.about.verdicts.get(CHANCE) != "better":
        yield "The model is not clearly better than chance, so its features may be noise."
    elif run.about.family.numeric and lead.high < words.by_chance:
        yield (
            "The model orders the samples better than chance, but its values are further off than the "
            "average "
            "would be. Check that the outcome has the same unit and level as in training."
        )
    elif not lead.low > words.by_chance:
        yield (
            f"The model orders the samples better than chance, but its {heading(words.lead)} is not "
            "clearly better."
        )
    else:
        yield "The model is clearly better than chance."
    if earlier := held.training_scores.get(words.lead):
        yield f"When it was developed, its held-out {heading(words.lead)} was {stated(earlier)}."


def _calls(held: HeldOut) -> Iterator[str]:
    scores, words = held.scores, wording(held.run)
    if isinstance(words, TwoClasses):
        if "sensitivity" in scores:
            yield f"Its sensitivity for {words.named(1)} was {percent(scores['sensitivity'], 'CI')}."
        if "specificity" in scores:
            yield f"Its specificity was {percent(scores['specificity'], 'CI')}."
        wanted = held.run.spec.get("threshold") or {}
        for name in ("sensitivity", "specificity"):
            if wanted.get(name):
                yield f"The threshold was chosen on training samples, for a {name} of {wanted[name]:.0%}."
    elif "accuracy" in scores:
        yield f"It gave {percent(scores['accuracy'], 'CI')} of the samples their true class."
        recalls = {
            name.partition(":")[2]: each for name, each in scores.items() if name.startswith("recall:")
        }
        worst = min(recalls, key=lambda name: recalls[name].value)
        if recalls[worst].value < scores["accuracy"].value:
            yield f"It did worst on {worst}, of which it found {percent(recalls[worst])}."


def _risk_groups(held: HeldOut) -> Iterator[str]:
    if ratio := ratio_to_low(held, RISK_GROUPS[-1]):
        yield (
            "The model puts patients into three risk groups, whose limits come from the training patients. "
            f"The hazard ratio of the high group to the low one was {stated(ratio, 'CI')}."
        )


def _sites(held: HeldOut) -> Iterator[str]:
    about, (measure, by_chance) = held.run.about, held.run.about.family.ordering
    sites = {name: own[measure] for name, own in held.by_environment.items() if measure in own}
    if not held.by_environment:
        if held.scores and not about.final_fit_scored:
            yield "These data name no separate sites, so it is not known whether the model works elsewhere."
        return
    name = heading(measure)
    if about.evaluation in ("leave_one_environment_out", "environment_kfold"):
        yield "Each site was tested with a model that had never seen it."
    elif about.evaluation in ("kfold", "holdout"):
        yield "The models were trained on other samples of the same sites, so a new site may do worse."
    clear = {site: each for site, each in sites.items() if each.low > by_chance}
    if clear:
        count = f"{len(clear):,} of the {len(sites):,} sites"
        if len(clear) == len(sites) > 1:
            count = "both sites" if len(sites) == 2 else f"all {len(sites):,} sites"
        low, high = (pick(clear, key=lambda site: clear[site].value) for pick in (min, max))
        span = f"{clear[high].value:.2f}"
        if span != f"{clear[low].value:.2f}":
            span = f"between {clear[low].value:.2f} ({low}) and {span} ({high})"
        yield f"It held at {count}, where the {name} was {span}."
    if others := sorted(sites.keys() - clear.keys(), key=lambda site: (sites[site].value, site)):
        listed = joined([f"{site} ({sites[site].value:.2f})" for site in others], NAMED // 2)
        yield f"The {name} was not clearly above chance at {listed}."
    if unknown := [site for site in held.by_environment if site not in sites]:
        yield f"It cannot be judged at {joined(unknown, NAMED // 2)}, where the outcome does not vary."
    if off := [site for site in clear if _level_is_off(held.by_environment[site])]:
        fault = "most samples of one class were called wrongly" if about.classes else "the values were off"
        yield f"At {joined(off, NAMED // 2)} the order of the samples was good, but {fault}."


def _level_is_off(scores: Scores) -> bool:
    least = {"sensitivity": 0.5, "specificity": 0.5, "r2": 0}
    return any(scores[name].value < bound for name, bound in least.items() if name in scores)


def _gain(held: HeldOut) -> Iterator[str]:
    run, lead, rival = held.run, wording(held.run).lead, f"baseline:{COVARIATES}"
    if (gain := held.gains.get(rival, {}).get(lead)) is None:
        return
    kept = joined([run.label(name) for name in run.spec["data"]["keep"]], NAMED)
    yield f"With {kept} alone, the {heading(lead)} was {stated(held.summary[rival][lead])}."
    yield f"The other features change it by {stated(gain, 'CI', signed=True)}, which is {_change(gain)}."


def _change(gain: Interval) -> str:
    if gain.low > 0:
        return "a clear gain"
    return "a clear loss" if gain.high < 0 else "no clear gain"


def _baselines(held: HeldOut) -> Iterator[str]:
    about, lead = held.run.about, wording(held.run).lead
    for name, title in BASELINES.items():
        if gain := held.gains.get(f"baseline:{name}", {}).get(lead):
            value = held.summary[f"baseline:{name}"][lead].value
            finding = _beside(gain, about.verdicts.get(name))
            yield f"With {title}, the {heading(lead)} was {value:.2f}, which is {finding}."
            if about.verdicts.get(name) == "worse":
                yield "Its predictions were closer to the truth than the model's."


def _beside(gain: Interval, verdict: str | None) -> str:
    """A baseline's score beside the model's. The page claims a win only if the run's verdict does too."""
    if gain.low > 0:
        return "clearly lower" if verdict == "better" else "lower, though not by every test"
    return "clearly higher" if gain.high < 0 else "not clearly different"
