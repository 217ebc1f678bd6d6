"""Parity with the CPU. These skip without a card."""

import numpy as np
import pytest
import torch
from helpers import GIVEN, SMALL, about, mean, planted, table, write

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
