"""How often the 95% intervals of summary.csv cover the truth, in simulation.

In most settings the model is a linear score on the features that correlate best with the outcome, which is
quick enough to fit thousands of times.

The truth is the mean score of the folds' fits on a large new sample.
"""

import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.special import expit

from sparsinv.data.dataset import Dataset
from sparsinv.evaluation.splits import Fold, outer_folds
from sparsinv.families.cox import survival_outcomes
from sparsinv.inference.intervals import differences, intervals
from sparsinv.inference.pooling import pooled
from sparsinv.runs.listener import Listener
from sparsinv.runs.tables import scoring_of
from sparsinv.spec.run import Evaluation, Spec
from sparsinv.study.study import Study

STUDIES, NEW_ROWS = 1000, 1500


@dataclass(frozen=True)
class Setting:
    """A kind of study. Three of its features bear on the outcome."""

    task: str = "classification"
    evaluation: str = "frozen"  # or a kind of folds
    subjects: int = 100
    rows_each: int = 1
    alike: bool = True  # whether a subject's rows share its outcome, or only lean the same way
    signal: float = 1.5  # the sd of the true linear score
    offset: float = 0.0  # of the log odds
    features: int = 5
    selected: int = 5
    sites: int = 1


SETTINGS = {
    "frozen": Setting(),
    "frozen, 40 samples": Setting(subjects=40),
    "frozen, rare cases": Setting(subjects=200, offset=-2.5),
    "frozen, strong": Setting(signal=5),
    "frozen, 40 groups of 5": Setting(subjects=40, rows_each=5),
    "frozen, 15 groups of 10": Setting(subjects=15, rows_each=10),
    "frozen, 20 loose groups of 10": Setting(subjects=20, rows_each=10, alike=False),
    "5 folds": Setting(evaluation="kfold", subjects=200),
    "5 folds, 60 groups of 4": Setting(evaluation="kfold", subjects=60, rows_each=4),
    "5 folds, 20 of 200 features": Setting(evaluation="kfold", subjects=150, features=200, selected=20),
    "5 folds, noise": Setting(evaluation="kfold", signal=0, features=50, selected=10),
    "10 repeated splits": Setting(evaluation="holdout", subjects=200),
    "4 environments": Setting(evaluation="auto", subjects=200, sites=4),
    "regression, frozen": Setting("regression"),
    "regression, frozen, groups": Setting("regression", subjects=40, rows_each=5),
    "regression, 5 folds": Setting("regression", "kfold", 200),
    "regression, 20 of 200 features": Setting("regression", "kfold", 150, features=200, selected=20),
    "survival, frozen": Setting("survival"),
    "survival, frozen, groups": Setting("survival", subjects=40, rows_each=5),
    "survival, 5 folds": Setting("survival", "kfold", 200),
}


def drawn(setting, subjects, rows_each, random):
    """A subject's rows share most of their features' values and their outcome or, if not alike, a part."""
    subject = source = np.repeat(np.arange(subjects), rows_each)
    own = random.normal(size=(subjects, setting.features))
    if not setting.alike:
        own = 0.5 * own[subject] + 0.75**0.5 * random.normal(size=(len(subject), setting.features))
        source, subjects = np.arange(len(subject)), len(subject)
    score = own[:, :3].sum(1) * setting.signal / 3**0.5
    classes = []
    if setting.task == "regression":
        y = score + random.normal(size=subjects)
    elif setting.task == "survival":
        time, end = random.exponential(np.exp(-score / 2)), random.uniform(0, 3, subjects)
        y = survival_outcomes(np.minimum(time, end), time < end)
    else:
        y, classes = (random.random(subjects) < expit(score + setting.offset)).astype(int), ["no", "yes"]
    x = own[source] + 0.4 * random.normal(size=(len(subject), setting.features))
    return Dataset(
        x,
        y[source],
        [f"g{at}" for at in range(setting.features)],
        [str(at) for at in range(len(x))],
        classes,
        groups=subject.astype(str) if rows_each > 1 else None,
        environments=(subject % setting.sites).astype(str) if setting.sites > 1 else None,
        task=setting.task,
    )


def fitted(data, rows, count):
    """A function from features to predictions: a ridge fit on the `count` features that correlate best."""
    x, y = data.x[rows], data.family.perfect(data.y[rows])[:, -1]
    columns = np.argsort(-np.abs(x.T @ (y - y.mean())))[:count]
    x, centre = x[:, columns], x[:, columns].mean(0)
    slopes = np.linalg.solve((x - centre).T @ (x - centre) + 10 * np.eye(count), (x - centre).T @ y)

    def predict(new):
        score = (new[:, columns] - centre) @ slopes
        if not data.classes:
            return y.mean() + score[:, None]
        share = np.clip(y.mean(), 0.02, 0.98)
        positive = expit(score / (share * (1 - share)) + np.log(share / (1 - share)))
        return np.column_stack([1 - positive, positive])

    return predict


def truth(new, fits, thresholds=None):
    """The fits' scores on new samples, of which each fit takes an equal part."""
    parts = np.array_split(new.train, len(fits))
    folds = [Fold("", rows, rows) for rows in parts]
    held = pooled(new, folds, [fit(new.x[rows]) for fit, rows in zip(fits, parts, strict=True)], thresholds)
    return {name: each.value for name, each in new.family.statistics(held).items()}


def coverage(setting, studies=STUDIES, new_rows=NEW_ROWS):
    """For each score, and for the gain over a fit on one feature, the share of intervals that cover it."""
    random, covered = np.random.default_rng(0), {}
    new = drawn(setting, 5 * new_rows, 1, random)
    if frozen := setting.evaluation == "frozen":
        training = drawn(setting, 200, 1, random)
        fits = [[fitted(training, training.train, count)] for count in (setting.selected, 1)]
        true, rival = (truth(drawn(setting, 100 * new_rows, 1, random), each) for each in fits)
    for seed in range(studies):
        data = drawn(setting, setting.subjects, setting.rows_each, random)
        if frozen:
            folds = [Fold("", data.train, data.train)]
        else:
            folds = outer_folds(data, Evaluation(kind=setting.evaluation), seed)
            fits = [[fitted(data, fold.train, count) for fold in folds] for count in (setting.selected, 1)]
            true, rival = (truth(new, each) for each in fits)
        own, other = (
            pooled(data, folds, [fit(data.x[fold.test]) for fit, fold in zip(each, folds, strict=True)])
            for each in fits
        )
        features = 0 if frozen else setting.selected
        for name, found in intervals(data.family, own, features).items():
            covered.setdefault(name, []).append(found.low <= true[name] <= found.high)
        for name, found in list(differences(data.family, own, other, features and features + 1).items())[:1]:
            covered.setdefault("gain", []).append(found.low <= true[name] - rival[name] <= found.high)
    # The partial likelihood and Uno's C depend on the number of rows and the longest follow-up.
    wanted = [name for name in covered if not name.startswith(("recall", "partial", "uno"))]
    return {name: float(np.mean(covered[name])) for name in wanted}


def whole_runs(setting, studies=200):
    """The same for sparsinv's own tuned elastic net, with a threshold for a sensitivity of 90%."""
    random, covered, sensitivities = np.random.default_rng(0), {}, []
    new = drawn(setting, 5 * NEW_ROWS, 1, random)
    keys = {"data": {"path": "unused", "target": "y"}, "model": {"kind": "elastic_net"}, "baselines": []}
    for seed in range(studies):
        data = drawn(setting, setting.subjects, setting.rows_each, random)
        spec = Spec.model_validate(keys | {"seed": seed, "device": "cpu", "threshold": {"sensitivity": 0.9}})
        result = Study(spec, data).run(spec, Listener().progress)
        scoring = scoring_of(result)
        entry = scoring.entries[scoring.model]
        fits = [partial(predicted, each.tuned.fit) for each in result.folds]
        true = truth(new, fits, entry.thresholds)
        for name, found in intervals(data.family, scoring.held[scoring.model], entry.features).items():
            covered.setdefault(name, []).append(found.low <= true[name] <= found.high)
        final = truth(new, [partial(predicted, result.final.fit)], [result.final.threshold])
        sensitivities.append(final["sensitivity"])
    shares = {name: np.mean(covered[name]) for name in ("auc", "sensitivity", "specificity", "log_loss")}
    return shares | {"the final fit's mean true sensitivity": np.mean(sensitivities)}


def predicted(fit, x):
    return fit.predict(torch.tensor(x[:, fit.support.numpy()]))


if __name__ == "__main__":
    jobs = {title: partial(coverage, setting) for title, setting in SETTINGS.items()}
    jobs["whole runs"] = partial(whole_runs, Setting(subjects=150, features=200))
    jobs["whole runs, groups"] = partial(whole_runs, Setting(subjects=60, rows_each=3, features=30))
    for title, job in jobs.items():
        if not sys.argv[1:] or any(word in title for word in sys.argv[1:]):
            shares = ", ".join(f"{name} {share:.1%}" for name, share in job().items())
            print(f"{title}: {shares}", flush=True)
