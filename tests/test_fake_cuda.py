"""No fit mixes devices. These need no card."""

import numpy as np
import pytest
import torch
from fake_cuda import fake_cuda
from helpers import GIVEN, TASKS, about, planted, selected, survival, write

MODELS = GIVEN | {"invariant_search": {"kind": "invariant_search"}}


def test_the_fake_device_has_the_rules_of_a_real_one():
    with fake_cuda() as device:
        here, there = torch.ones(3), torch.ones(3, device="cuda")
        for mistake in (lambda: here + there, lambda: here[there > 0], lambda: here.sum().add_(there.sum())):
            with pytest.raises(RuntimeError, match="same device"):
                mistake()
        with pytest.raises(TypeError):
            (2 * there).numpy()
        device.waits.clear()
        assert (there[here > 0] + here.sum()).cpu().numpy().tolist() == [4, 4, 4]
        assert device.waits.total() == 2
    assert not (2 * there).is_cuda


@pytest.mark.parametrize("task", [*TASKS, "survival"])
@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_fits_each_outcome_on_the_device(train, kind, task):
    x, y = planted(TASKS.get(task, 0), 60, 3)
    data, columns = {"environment": "site"}, {"site": np.arange(60) % 2}
    if task == "survival":
        outcomes = survival(y)
        y, columns["event"], data["event"] = outcomes["time"], outcomes["event"], "event"
    write(x, y, **columns)
    is_network = kind not in ("elastic_net", "invariant_search")
    model = MODELS[kind] | ({"epochs": 3, "ilc": {"threshold": 0.5}} if is_network else {})
    with fake_cuda() as device:
        run = train(device="cuda", data=data, model=model, evaluation={"kind": "none"})
    assert about(run)["device"].startswith("cuda") and device.operations > 100
    assert {"g0", "g1"} & selected(run)
