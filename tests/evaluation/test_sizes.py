"""Scores by a panel's size, and `max_features: auto`."""

import numpy as np
import pytest
from helpers import SMALL, about, mean, planted, selected, survival, table, write

HOLDOUT = {"kind": "holdout", "repeats": 1, "test_size": 0.5, "inner_folds": 3, "sizes": "auto"}
MODELS = {kind: SMALL[kind] for kind in ("spinn", "easier_net")} | {"search": {"kind": "invariant_search"}}


def curve(run, metric):
    return table(run, "sizes").query("metric == @metric").set_index("features")


@pytest.mark.parametrize("outcome", ["number", "classes", "survival"])
def test_auto_finds_six_of_a_thousand_features_and_at_most_four_more(train, outcome):
    random = np.random.default_rng(3)
    x = random.normal(size=(400, 1000))
    signal = x[:, :6] @ np.resize([1, -1], 6)
    y = signal + random.normal(size=400)
    write(x, {"number": y, "classes": (y > 0).astype(int), "survival": survival(signal / 2)}[outcome])
    data = {"event": "dead"} if outcome == "survival" else {}
    run = train(data=data, model={"kind": "elastic_net", "max_features": "auto"}, evaluation={"kind": "none"})
    assert {f"g{at}" for at in range(6)} <= selected(run) and len(selected(run)) <= 10


@pytest.mark.parametrize("kind", MODELS)
def test_auto_shortens_every_kind_and_the_saved_model_needs_no_more(train, cli, kind):
    x, y = planted(2, 240, 40)
    write(x, y, site=np.arange(240) % 2)
    model = MODELS[kind] | {"max_features": "auto"}
    run = train(data={"environment": "site"}, model=model, evaluation=HOLDOUT, threshold={"sensitivity": 0.9})
    assert {"g0", "g1"} <= selected(run) and len(selected(run)) <= 5 and mean(run, "auc") > 0.9
    assert curve(run, "auc").value[2] > curve(run, "auc").value[1]
    assert (
        f"{about(run)['n_selected']} features" in cli("predict", run, "table.csv", "--out", "new.csv").output
    )


def test_the_score_rises_until_the_true_features_are_in_and_ends_at_the_models_own(train):
    x, y = planted(rows=150, columns=60, noise=1)
    write(x, y, age=np.arange(150))
    run = train(
        model={"kind": "elastic_net"}, data={"keep": ["age"]}, evaluation={"folds": 3, "sizes": "auto"}
    )
    r2, own = curve(run, "r2"), table(run, "summary").query("model == 'elastic_net' and metric == 'r2'")
    assert r2.index[0] == 2 and r2.value[2] < 0.65 and r2.value[3] > 0.8
    assert (r2.low < r2.value).all() and (r2.value < r2.high).all()
    assert r2.value.iloc[-1] == pytest.approx(own.value.item())


def test_noise_scores_at_chance_at_every_size(train):
    random = np.random.default_rng(0)
    write(random.normal(size=(400, 300)) + 5 * np.arange(300) / 300, random.integers(2, size=400))
    run = train(
        model={"kind": "elastic_net", "max_features": 20},
        preprocess={"normalize": "panel"},
        evaluation={"sizes": True},
    )
    auc = curve(run, "auc")
    assert len(auc) > 4 and (auc.low < 0.5).all() and abs(auc.value.mean() - 0.5) < 0.05
