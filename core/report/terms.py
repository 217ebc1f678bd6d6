"""What the page's statistical terms mean. Each is explained under the table that uses it."""

from collections.abc import Iterable

from .cells import heading

BRIER = "The Brier score is the mean squared error of the predicted probabilities, so lower is better."
MEANINGS = {
    "auc": (
        "The chance that a sample of the class scores higher than a sample that is not. 0.5 is a coin toss."
    ),
    "sensitivity": "The share of the positive samples that are called positive.",
    "specificity": "The share of the negative samples that are called negative.",
    "ppv": (
        "Positive predictive value: the share of the positive calls that are right. Like the NPV, it holds "
        "only where the classes are as common as they are here."
    ),
    "npv": "Negative predictive value: the share of the negative calls that are right.",
    "accuracy": "The share of all calls that are right.",
    "balanced_accuracy": (
        "Balanced accuracy: the share of right calls in each class, averaged over the classes."
    ),
    "recall": "The share of a class's samples that are called that class.",
    "log_loss": "How wrong the probabilities are. Lower is better, and confident mistakes cost the most.",
    "r2": "The share of the outcome's variation that the predictions explain.",
    "mse": "Mean squared error, in the outcome's units squared. Lower is better.",
    "spearman": "Spearman's: how well the predictions put the samples in order. 0 is chance, and 1 perfect.",
    "c_index": "Harrell's C: the share of pairs of patients in which the earlier event had the higher risk.",
    "uno_c": "The same, weighted so that it does not depend on how long the patients were followed.",
    "partial_likelihood": "How badly the risks predict who has the next event (Cox's loss). Lower is better.",
    "overlap": "The features that two folds' fits share, as a share of the longer of their two lists.",
    "jaccard": "The features that two folds' fits share, as a share of those in either list.",
    "nogueira": (
        "Nogueira's index of agreement: 1 if all folds pick the same features, and 0 if they agree no more "
        "than random lists would."
    ),
    "by itself": (
        "How the feature differs among the training samples, where that is clear. Its weight in the model "
        "may have the other sign."
    ),
    "importance": "How much the model's output moves with one standard deviation of the feature.",
    "hazard_ratio": "The factor on the hazard when the feature rises by one standard deviation.",
    "fold_rate": "The share of the folds' fits that picked the feature.",
    "member_rate": "The share of the ensemble's networks that use the feature.",
    "cluster_rate": "The share of the fits on halves that picked the feature or a closely correlated one.",
    "stability_rate": "The share of the fits on random halves of the samples that picked the feature.",
}


def terms(names: Iterable[str]) -> dict[str, str]:
    """The meaning of each of these metrics and columns that has one, by its heading."""
    return {
        heading(name): MEANINGS[name]
        for name in (each.partition(":")[0] for each in names)
        if name in MEANINGS
    }
