"""Parity with the CPU. These skip without a card."""

import numpy as np
import pytest
import torch
from helpers import GIVEN, SMALL, about, mean, planted, selected, table, write

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.mark.parametrize("ilc", [None, {"threshold": 0.2, "over": "sample"}, {"threshold": 0.5}])
@pytest.mark.parametrize("kind", GIVEN)
def test_cuda_fits_what_the_cpu_fits_and_its_model_loads_there(train, cli, kind, ilc):
    x, y = planted(3, 120)
    write(x[:80], y[:80], site=np.arange(80) % 4)
    write(x[80:], y[80:], "test.csv")
    short = {} if kind == "elastic_net" else {"epochs": 30}
    keys = {"model": GIVEN[kind] | short | {"ilc": ilc}, "data": {"test": "test.csv", "environment": "site"}}
    cpu, cuda = train("cpu", **keys), train("cuda", device="cuda", **keys)
    assert about(cuda)["device"].startswith("cuda")
    np.testing.assert_allclose(table(cuda, "predictions")["p:a"], table(cpu, "predictions")["p:a"], atol=0.03)
    cli("predict", cuda, "test.csv", "--out", "new.csv")
    np.testing.assert_allclose(table(cuda.parent, "new")["p:a"], table(cuda, "predictions")["p:a"], atol=1e-5)


@pytest.mark.parametrize("kind", SMALL)
def test_tuning_caps_and_baselines_run_on_cuda(train, kind):
    write(*planted(0, 120))
    keys = {"model": SMALL[kind] | {"max_features": 4}, "evaluation": {"folds": 2}}
    run = train(device="cuda", baselines=["lasso", "additive", "forest"], **keys)
    assert mean(run, "r2") > 0.9 and mean(run, "r2", "baseline:additive") > 0.8


@pytest.mark.parametrize("model", [{"kind": "invariant_search"}, GIVEN["spinn"] | {"select": "invariant"}])
def test_the_search_kept_features_and_stability_run_on_cuda(train, model):
    x, y = planted(0, 180)
    write(np.exp(x), y, site=np.arange(180) % 3)
    data = {"environment": "site", "keep": "g5"}
    run = train(
        device="cuda",
        data=data,
        model=model,
        preprocess={"transform": ["none", "log"]},
        stability={"splits": 5},
    )
    assert selected(run) >= {"g0", "g1", "g5"} and mean(run, "r2") > 0.8


def test_images_that_stay_on_the_cpu_are_fitted_on_cuda(train, monkeypatch):
    monkeypatch.setattr("sparsinv.data.matrix.free_bytes", lambda device: 4 * 10**5)
    source = {"kind": "synthetic", "generator": "stop_signal", "shape": [10, 10, 10], "volumes": 600}
    keys = {"data": source, "evaluation": {"held_out": [3], "groups_may_span": True}}
    cpu, cuda = (table(train(device, device=device, **keys), "predictions") for device in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda["p:go-success"], cpu["p:go-success"], atol=0.01)


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("model", [SMALL["elastic_net"], SMALL["spinn"], {"kind": "invariant_search"}])
def test_a_ranked_panel_for_new_environments_runs_on_cuda(train, model, classes):
    x, y = planted(classes, 150, 12)
    write(x, y, site=np.arange(150) % 3)
    keys = {
        "data": {"environment": "site"},
        "preprocess": {"normalize": "panel"},
        "evaluation": {"held_out": [2]},
    }
    run = train(device="cuda", model=model | {"max_features": 10}, **keys)
    assert selected(run) >= {"g0", "g1"} and mean(run, "auc" if classes else "r2") > 0.7


@pytest.mark.parametrize("model", [SMALL["elastic_net"], SMALL["spinn"], {"kind": "invariant_search"}])
def test_regions_are_found_on_cuda(train, model):
    source = {
        "kind": "synthetic",
        "generator": "stop_signal",
        "shape": [9, 9, 9],
        "volumes": 300,
        "signal": 2,
    }
    keys = {"data": source, "evaluation": {"held_out": [3], "groups_may_span": True, "inner_folds": 2}}
    assert mean(train(device="cuda", model=model, **keys), "support_recall") > 0.5
