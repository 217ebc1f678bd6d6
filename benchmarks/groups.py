"""`make groups`: what `model.groups` finds in generated data, and what Reactome does for a real study."""

import time
from dataclasses import replace
from itertools import combinations

import numpy as np
import torch
from harness import data_folder
from sites import PANEL, by_fold, dataset, result_of, source
from studies import heading, line, main

from sparsinv.data.dataset import Dataset
from sparsinv.data.feature_groups import with_groups
from sparsinv.families.cox import survival_outcomes
from sparsinv.runs.listener import Listener
from sparsinv.spec.run import Spec
from sparsinv.study.study import Study

ROWS, TEST_ROWS, GROUPS, SIZE, PLANTED = 150, 1000, 200, 10, 3
FEATURES = [f"x{at}" for at in range(GROUPS * SIZE)]
LISTED = {f"set{at}": FEATURES[at * SIZE :][:SIZE] for at in range(GROUPS)}
#: Each with its number of data sets for an outcome.
MODELS = {
    "lasso, no groups": ({"kind": "elastic_net", "l2": 0, "groups": None}, 10),
    "elastic_net": ({"kind": "elastic_net"}, 10),
    "spinn": ({"kind": "spinn"}, 3),
    "sier_net": ({"kind": "sier_net"}, 2),
    "easier_net": ({"kind": "easier_net"}, 1),
}
SCORES = {"number": "r2", "classes": "auc", "survival": "c_index"}


def drawn(outcome, seed, signal):
    """Independent features, of which those of three groups have equal effects with random signs."""
    random, rows = np.random.default_rng([seed, list(SCORES).index(outcome)]), ROWS + TEST_ROWS
    x = random.normal(size=(rows, len(FEATURES)))
    true = (SIZE * random.choice(GROUPS, PLANTED, replace=False)[:, None] + np.arange(SIZE)).ravel()
    score = signal * x[:, true] @ random.choice([-1, 1], len(true)) / len(true) ** 0.5
    if outcome == "number":
        return Dataset(x, score + 0.5 * random.normal(size=rows), FEATURES, []), true
    if outcome == "classes":
        y = (score + 0.25 * random.normal(size=rows) > 0).astype(np.int64)
        return Dataset(x, y, FEATURES, [], ["0", "1"]), true
    event, end = random.exponential(np.exp(-2 * score)), random.exponential(4, rows)
    return Dataset(
        x, survival_outcomes(np.minimum(event, end), event <= end), FEATURES, [], task="survival"
    ), true


def recovery(model, outcome, seed, signal):
    data, true = drawn(outcome, seed, signal)
    keys = {"data": {"path": "unread", "target": "y"}, "evaluation": {"kind": "none"}, "baselines": []}
    spec = Spec.model_validate(keys | {"model": {"groups": LISTED} | model})
    training = with_groups(replace(data, x=data.x[:ROWS], y=data.y[:ROWS]), spec.model.groups)
    fit = Study(spec, training).run(spec, Listener().progress).final.fit
    support = fit.support.numpy()
    (scores,) = data.family.scores([(data.y[ROWS:], fit.predict(torch.tensor(data.x[ROWS:, support])))])
    return np.isin(true, support).mean(), len(support), scores[SCORES[outcome]]


def planted():
    heading("fit", "outcome", "data sets", "found", "least found", "features", "R², AUC or C")
    for name, (model, count) in MODELS.items():
        for outcome in SCORES:
            rows = np.array([recovery(model, outcome, seed, 1) for seed in range(count)])
            found, size, score = rows.mean(0).tolist()
            line(name, outcome, count, found, float(rows[:, 0].min()), round(size), score)


def noise():
    heading("fit", *SCORES.values())
    for name in ("elastic_net", "spinn"):
        line(name, *(float(recovery(MODELS[name][0], outcome, 0, 0)[2]) for outcome in SCORES))


def reactome():
    """Each cohort of the tuberculosis study is held out in turn. The Jaccard index compares the folds'
    supports."""
    study, path = "tb_rnaseq_counts", data_folder() / "formats/reactome_v7.2.symbols.gmt.gz"
    everything = dataset(study)
    inside = set(np.concatenate(list(with_groups(everything, path).feature_groups.values())).tolist())
    annotated = everything.without({name for at, name in enumerate(everything.features) if at not in inside})
    heading(
        "genes",
        "cap",
        "groups",
        "AUC",
        "balanced accuracy",
        "log loss",
        "features",
        "Jaccard",
        "in groups",
        "s",
    )
    for genes, data, cap in (
        ("all", everything, 30),
        ("all", everything, None),
        ("Reactome's", annotated, 30),
    ):
        for groups in (None, path):
            model, started = (
                PANEL | {"kind": "elastic_net", "max_features": cap, "groups": groups},
                time.process_time(),
            )
            own = with_groups(data, groups)
            result = result_of(source(study), model, own)
            fits = [each.tuned.fit for each in result.folds]
            supports = [set(fit.support.tolist()) for fit in fits]
            jaccard = np.mean([len(a & b) / len(a | b) for a, b in combinations(supports, 2)])
            named = [own.group_names(fit.groups.tolist()) if groups else [] for fit in fits]
            grouped = [{at for name in names for at in own.feature_groups[name].tolist()} for names in named]
            share = np.mean([len(a & b) / len(a) for a, b in zip(supports, grouped, strict=True)])
            *scores, size = np.mean(by_fold(own, result.folds), 0).tolist()
            cells = *scores, round(size), float(jaccard), float(share), round(time.process_time() - started)
            line(genes, cap or "none", "Reactome" if groups else "none", *cells)


if __name__ == "__main__":
    main(planted, noise, reactome)
