"""A methods paragraph for a paper, written from a run's spec and from what the run decided."""

from collections.abc import Iterator
from typing import Any

from ..constants import SUBSTITUTE_CORRELATION
from ..runs.held_out import HeldOut
from ..runs.read import Run
from .cells import BASELINES, joined
from .wording import TwoClasses, wording

NETWORKS = {
    "elastic_net": "a neural network with an elastic-net penalty",
    "spinn": (
        "a sparse-input neural network (SPINN), which has a sparse group lasso penalty on its first layer"
    ),
    "sier_net": "a sparse-input hierarchical neural network (SIER-net)",
    "easier_net": "an ensemble of {members} sparse-input hierarchical neural networks (EASIER-net)",
}
PREPROCESSING = {
    (
        "normalize",
        "panel",
    ): "Within each sample, the panel's measurements were replaced by their ranks among each other.",
    ("normalize", "cpm"): "Counts were taken as log₂(1 + counts per million).",
    ("normalize", "clr"): "Each sample's values were taken as centred log ratios.",
    ("transform", "log"): "The features were log-transformed.",
    ("transform", "rank"): "Each feature was replaced by its rank within its site.",
    ("scale", "per_environment"): "The features were standardised within each site.",
    ("scale", "standard"): "The features were standardised on the training samples.",
}
FOLDS = {
    "kfold": "{count}-fold cross-validation",
    "holdout": "{count} random splits into training and held-out samples",
    "leave_one_environment_out": "leaving out each of the {count} sites in turn",
    "environment_kfold": "{count}-fold cross-validation whose folds held out whole sites",
    "column": "holding out each of the {count} values of {column} in turn",
    "per_environment": "training on each of the {count} sites alone, and scoring on other data",
    "test": "scoring the final model on separate test samples",
}


def methods(held: HeldOut) -> str:
    """The paragraph. That of a validation describes the model too."""
    run = held.run
    software = (
        f"The analysis used sparsinv {run.about.versions.get('sparsinv', '')}, with seed {run.spec['seed']}."
    )
    parts = (_data(run), _model(run), _threshold(run), _evaluation(held), _further(held))
    return " ".join([*(sentence for part in parts for sentence in part), software])


def _data(run: Run) -> Iterator[str]:
    about, words = run.about, wording(run)
    rows = about.training_rows
    sites = f" from {len(about.environments):,} sites" if len(about.environments) > 1 else ""
    yield (
        f"We developed a model that {words.aim}, from {about.features:,} features of {rows:,} samples{sites}."
    )
    if isinstance(words, TwoClasses):
        yield f"The positive class was {words.named(1)}."
    for choice, sentence in PREPROCESSING.items():
        if choice in about.preprocess.items():
            yield sentence
    yield "Any missing value took its feature's training mean."
    if about.task == "survival":
        strata = ", and each site had its own baseline hazard" if sites else ""
        yield f"Tied times were handled by Efron's method{strata}."
    if about.aligned:
        yield (
            "Each site's own level of each feature was removed from the training samples, and features whose "
            "level differed between sites were penalised more."
        )


def _model(run: Run) -> Iterator[str]:
    about, model, regression = run.about, run.spec["model"], wording(run).regression
    searched = "a search for the most predictive features whose linear fit is the same at every site"
    if about.model == "invariant_search":
        yield f"The model was a {regression}, on the result of {searched}."
    elif about.intercept is not None:
        yield f"The model was a {regression} with {_penalty(model)}."
    else:
        yield f"The model was {NETWORKS.get(about.model, about.model).format(**model)}."
    if model.get("select") == "invariant":
        yield f"Its features came from {searched}."
    if model.get("groups"):
        yield "Features entered the model in predefined groups, under a sparse group penalty."
    if model.get("ilc") is not None:
        yield "A gradient was used only where its sign agreed between samples or sites (the AND-mask)."
    if kept := run.spec["data"].get("keep"):
        yield f"Every fit included {joined([run.label(name) for name in kept], 20)}, without a penalty."
    if model.get("class_weight", "none") != "none":
        yield (
            "The classes were weighted equally."
            if model["class_weight"] == "balanced"
            else "The classes had given weights."
        )
    if (most := model.get("max_features")) == "auto":
        yield (
            "The panel was the smallest that predicted about as well as the best in an inner "
            "cross-validation."
        )
    elif most:
        yield f"The panel was limited to {most:,} features."
    if about.intercept is not None and "ridge" in about.penalties.keys() - model.keys():
        yield "The selected features were then fitted again with a ridge penalty."
    elif about.intercept is None and most == "auto":
        yield "The network was trained again on those features alone."
    if any(model.get(name) == "auto" for name in about.penalties):
        yield "The penalties were set from the training samples alone, using an inner cross-validation."
    elif given := [f"{name} = {model[name]:g}" for name in about.penalties if name in model]:
        yield f"The penalties were fixed ({', '.join(given)})."
    if "temperature" in about.penalties:
        yield f"The {'probabilities' if about.classes else 'risks'} were calibrated on the inner folds."
    yield f"The final model used {about.n_selected:,} features."


def _penalty(model: dict[str, Any]) -> str:
    if model.get("l1") == 0:
        return "no penalty" if model.get("l2") == 0 else "a ridge penalty"
    return "a lasso penalty" if model.get("l2") == 0 else "an elastic-net penalty"


def _threshold(run: Run) -> Iterator[str]:
    for name, value in (run.spec.get("threshold") or {}).items():
        if value and name == "probability":
            yield f"A sample was called positive from a probability of {value:g}."
        elif value:
            yield (
                f"The decision threshold was chosen for a {name} of {value:.0%}, from cross-validated "
                "predictions of the training samples. In the final model it was a probability of "
                f"{run.about.threshold:.3g}."
            )


def _evaluation(held: HeldOut) -> Iterator[str]:
    about, evaluation = held.run.about, held.run.spec["evaluation"]
    if about.validation:
        yield f"The model was then frozen, and applied to {about.rows:,} samples of {about.validation.data}."
    elif not about.folds:
        yield "No samples were held out, so its performance was not estimated."
    elif evaluation.get("held_out"):
        yield (
            f"Its performance was estimated on {joined(evaluation['held_out'])}, which played no part "
            "in training."
        )
    else:
        folds = FOLDS[about.evaluation].format(count=len(about.folds), column=evaluation.get("column"))
        yield f"Performance was estimated by {folds}."
    if about.folds and not about.final_fit_scored:
        yield (
            "Preprocessing, feature selection and tuning were repeated in each fold, on its training "
            "samples alone."
        )
    if not held.scores:
        return
    units = "samples"
    if len(set(held.samples.units)) < len(held.samples.y):
        units = "subjects"
        if not about.validation and not evaluation.get("groups_may_span"):
            yield "The samples of one subject were never on both sides of a split."
    if about.task == "survival":
        within = ", among patients of the same site" if held.by_environment else ""
        yield f"Discrimination was measured by Harrell's C{within}."
        yield "Risk groups were cut at the tertiles of the training samples' risks."
    if len(about.classes) > 2:
        yield "The AUC was the unweighted mean of each class's AUC against the rest."
    is_delongs = "auc" in held.scores and len(about.classes) == 2 and units == "samples"
    delong = ", which for the AUC is DeLong's" if is_delongs else ""
    yield f"The 95% confidence intervals used each score's influence-function variance over {units}{delong}."
    if about.family.numeric:
        yield "They were computed on the scale of the squared error's logarithm."
    else:
        yield "For scores between 0 and 1, they were Wilson intervals with that variance."
    if about.crossed_features:
        yield "The variance was raised to allow for the training samples that the folds share."


def _further(held: HeldOut) -> Iterator[str]:
    run, about = held.run, held.run.about
    rivals = [
        BASELINES.get(name.partition(":")[2], "a regression on the covariates alone") for name in held.gains
    ]
    if rivals:
        yield (
            f"The model was compared with {joined(rivals)}, by paired differences on the same held-out "
            "samples."
        )
    if about.stability:
        yield (
            "For stability selection, the model was fitted on both halves of "
            f"{run.spec['stability']['splits']} random splits. Features with a correlation of at least "
            f"{SUBSTITUTE_CORRELATION} were counted together, with a selection threshold of "
            f"{about.stability.threshold:.0%}."
        )
    if about.permutations:
        yield (
            f"A permutation test repeated the whole evaluation on {about.permutations.count:,} "
            "shuffled outcomes."
        )
