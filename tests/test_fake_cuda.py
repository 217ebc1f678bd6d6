"""No fit mixes devices. These need no card."""

import io
import pickle
from unittest import mock

import numpy as np
import pytest
import torch
from fake_cuda import fake_cuda, on_device
from helpers import GIVEN, TASKS, about, design, ignore, planted, selected, survival, write

import sparsinv
from sparsinv.methods.method import Request
from sparsinv.methods.registry import method_for
from sparsinv.solvers.network.jobs import Phase
from sparsinv.spec.model import SierNet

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


class WithoutDevice(pickle.Pickler):
    def reducer_override(self, value):
        assert not (isinstance(value, torch.Tensor) and on_device(value))
        return NotImplemented


@pytest.mark.filterwarnings("ignore::sparsinv.estimators.base.FitWarning")
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("ElasticNetILCClassifier", {"l1": 0.03, "l2": 0.01, "normalize": "panel", "max_features": 4}),
        ("ElasticNetILCSurvival", {"l1": 0.03, "l2": 0.01, "feature_transform": "log"}),
        ("InvariantSearchRegressor", {"feature_transform": "rank"}),
        ("EASIERNetClassifier", {"input_penalty": 0.02, "weight_penalty": 0.005, "members": 2, "epochs": 3}),
    ],
)
def test_a_fitted_estimator_holds_nothing_on_the_device(name, keys):
    x, y = planted(2 if "Classifier" in name else 0, 60, 6)
    x, y, file = np.exp(x / 2), survival(y)[["event", "time"]] if "Survival" in name else y, io.BytesIO()
    with fake_cuda() as device:
        model = getattr(sparsinv, name)(device="cuda", **keys).fit(x, y, environments=np.arange(60) % 2)
        assert device.operations > 100 and model.columns_.size
        WithoutDevice(file).dump(model)
        device.operations, predicted = 0, model.predict(x)
        assert device.operations == 0
    np.testing.assert_array_equal(pickle.loads(file.getvalue()).predict(x), predicted)


def test_auto_takes_the_device_only_for_work_that_is_large_enough(train, monkeypatch):
    write(*planted(0, 60, 20))
    monkeypatch.setattr("sparsinv.spec.model.WORK_FOR_GPU", 60 * 20 * 2)
    network, keys = GIVEN["spinn"] | {"epochs": 3}, {"device": "auto", "evaluation": {"kind": "none"}}
    with fake_cuda() as device:
        assert about(train(**keys))["device"] == "cpu" and device.operations == 0
        assert about(train(model=network, **keys))["device"].startswith("cuda")
        torch.cuda.is_available.return_value = False  # as with a card but no driver that works
        assert about(train(model=network, **keys))["device"] == "cpu"


def test_a_table_is_uploaded_once_for_all_preprocessing_and_permutations(train):
    x, y = planted(0, 41, 7)
    write(np.exp(x / 4), y)
    keys = {
        "preprocess": {"transform": ["none", "log"]},
        "evaluation": {"folds": 2, "inner_folds": 2, "permutations": 2},
    }
    with fake_cuda() as device:
        train(device="cuda", **keys)
    assert device.uploads.count((41, 7)) == 1


@pytest.mark.parametrize("ilc", [None, {"threshold": 0.3, "over": "sample"}])
@pytest.mark.parametrize("task", ["regression", "survival"])
def test_no_step_of_a_network_waits_for_the_device(monkeypatch, task, ilc):
    x, y = planted(0, 40, 5)
    monkeypatch.setattr(Phase, "stage_from", lambda phase, step: range(phase.steps))
    waits = []
    for epochs in (20, 120):
        method = method_for(SierNet(**GIVEN["sier_net"] | {"epochs": epochs, "batch_size": 20, "ilc": ilc}))
        with fake_cuda() as device:
            rows = design(x, survival(y) if task == "survival" else y, device="cuda")
            method.fit([Request(rows, method.grid(rows)[0], (0, 1))], ignore)
        waits.append(device.waits.total())
    assert waits[1] - waits[0] < 10  # in 200 further steps, where only the features that are left differ


@pytest.mark.parametrize(
    "where", ["solvers.linear.solve.Fista", "study.study.stability", "runs.execute.write_run"]
)
@pytest.mark.parametrize(
    "error",
    [torch.OutOfMemoryError("CUDA out of memory"), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")],
)
def test_a_lack_of_gpu_memory_is_a_clear_error(train, monkeypatch, where, error):
    write(*planted(0, 40, 5))
    monkeypatch.setattr(f"sparsinv.{where}", mock.Mock(side_effect=error))
    with fake_cuda():
        train(device="cuda", status=1, evaluation={"kind": "none"}, stability={"splits": 5})
    assert "The GPU ran out of memory" in train.result.stderr
