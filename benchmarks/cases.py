"""The timed pieces of work.

Both sides get the same arrays, folds and threads; imports and compiling are not timed.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import recipes
import torch
from harness import ESTIMATORS, OUTCOMES, data_folder, study_path, timed
from path_problems import generated
from sklearn.model_selection import train_test_split

import sparsinv
from sparsinv.data.dataset import Dataset
from sparsinv.data.generators.published import generate
from sparsinv.data.mnist import read_mnist
from sparsinv.data.tables.read import read_tabular
from sparsinv.evaluation.splits import inner_folds
from sparsinv.evaluation.tuning import Task, tune
from sparsinv.families.family import family_for
from sparsinv.methods.method import Request
from sparsinv.methods.registry import method_for
from sparsinv.models.network import NetworkModel
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor
from sparsinv.spec import data as sources
from sparsinv.spec import generators
from sparsinv.spec import model as models
from sparsinv.spec.tables import TableData

CPU = torch.device("cpu")
UNSCALED = Pipeline(scale="none")
GIVEN = {"input_penalty": 5**-4, "weight_penalty": 5**-5}  # the middle of the published grid


def quiet(share):
    pass


def row_losses(predicted, y):
    classes = [""] * predicted.shape[-1] if predicted.shape[-1] > 1 else []
    return family_for("", classes).held_out_losses(predicted, y)


def as_dataset(x, y):
    return Dataset(x, y, [], [], [str(label) for label in range(y.max() + 1)] if y.dtype.kind == "i" else [])


def table(name):
    """A study by name, or generated (rows, columns, classes) with correlated features, ten of which
    matter."""
    if isinstance(name, str):
        return read_tabular(
            TableData(path=study_path(name), target="y" if name == "riboflavin" else "type"), None
        )
    rows, columns, classes = name
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, columns)) + 0.5 * random.normal(size=(rows, 1))
    scores = x[:, :10] @ random.normal(size=(10, max(classes, 1))) + 1.5 * random.normal(
        size=(rows, max(classes, 1))
    )
    return as_dataset(x, scores.argmax(1) if classes else scores[:, 0])


def split(name):
    """70% to train on, and features scaled by those rows."""
    data = table(name)
    train, test = train_test_split(
        data.train, test_size=0.3, random_state=0, stratify=data.y if data.classes else None
    )
    x = (data.x - data.x[train].mean(0)) / np.maximum(data.x[train].std(0), 1e-12)
    y = data.y if data.classes else (data.y - data.y[train].mean()) / data.y[train].std()
    return x, y, train, test


def fit(model, preprocessor, rows, seeds=(0,)):
    method, design = method_for(model), preprocessor(rows)
    return method.fit([Request(design, setting, seeds) for setting in method.grid(design)], quiet)


def load_loops(model, x, y):
    """A tiny fit, after which the compiled loops are in memory."""
    fit(model, Preprocessor(as_dataset(x[:, :5].copy(), y), CPU, UNSCALED), np.arange(min(len(y), 50)))


def probabilities(out):
    return (torch.cat([-out, out], 1).sigmoid() if out.shape[1] == 1 else out.softmax(1)).double().numpy()


# EASIER-net with given penalties. Both sides' loss is that of their first `scored` members.


def easier(name, scored):
    x, y, train, test = split(name)
    load_loops(models.EasierNet(**GIVEN, epochs=1), x, y)
    with timed() as measure:
        preprocessor = Preprocessor(as_dataset(x, y), CPU, UNSCALED)
        (ensemble,) = fit(models.EasierNet(**GIVEN), preprocessor, train, tuple(range(10)))
    first = NetworkModel.of(ensemble.network, preprocessor(train), ensemble.members[:scored], {})
    measure.quality = row_losses(first.on(preprocessor.matrix, torch.as_tensor(test)), y[test]).mean()
    return measure


def easier_recipe(name, scored):
    """Its members are trained one after another, so ten take 10/`scored` times as long."""
    x, y, train, test = split(name)
    x, outputs = torch.as_tensor(x).float(), 1 if y.max() == 1 else y.max() + 1
    with timed() as measure:
        members = [
            recipes.sier_recipe(x[train], torch.as_tensor(y[train]), outputs, **GIVEN, seed=seed)
            for seed in range(scored)
        ]
    measure.seconds *= 10 / scored
    measure.quality = row_losses(
        np.mean([probabilities(recipes.sier(each, x[test])) for each in members], 0), y[test]
    ).mean()
    return measure


# One epoch, with and without the mask.


def masked_problem(name):
    """The data, the hidden layers, the activation and the batch size."""
    if name == "mnist":
        return read_mnist(sources.MnistData(path=data_folder() / "mnist"), 0), [], "relu", 1000
    if name == "spirals":
        return generate(generators.Spirals(), 0), [256] * 3, "leaky_relu", 4096
    random = np.random.default_rng(0)
    return (
        as_dataset(random.standard_normal((1024, 173_628), np.float32), np.arange(1024) % 5),
        [16],
        "relu",
        128,
    )


def epoch(name, masked, epochs):
    """Without ℓ₁, so that no feature leaves the matrices."""
    data, hidden, activation, batch = masked_problem(name)
    ilc = (
        {"threshold": 1, "over": "environment", "rescale": True}
        if name == "spirals"
        else {"threshold": 0.1, "over": "sample"}
    )
    model = models.ElasticNet(
        l1=0,
        l2=1e-3,
        hidden=hidden,
        activation=activation,
        epochs=epochs,
        batch_size=batch,
        learning_rate=1e-3,
        ilc=ilc | {"start": 0} if masked else None,
    )
    method, design = method_for(model), Preprocessor(data, CPU, UNSCALED)(data.train)
    with timed() as measure:
        method.fit([Request(design, method.grid(design)[0], (0,))], quiet)
    measure.seconds /= epochs
    return measure


def epoch_recipe(name, how, steps):
    """`steps` batches, scaled to an epoch."""
    data, hidden, activation, batch = masked_problem(name)
    x, y = torch.as_tensor(data.x[data.train]).float(), torch.as_tensor(data.y[data.train])
    params = recipes.dense_start([x.shape[1], *hidden, len(data.classes) if len(data.classes) > 2 else 1])
    forward, adam = (
        partial(recipes.dense, activation=activation),
        torch.optim.Adam(params.values(), weight_decay=1e-3),
    )
    rule = {
        "loop": partial(
            recipes.and_mask_by_loop, voters=[slice(row, row + 1) for row in range(batch)], threshold=0.1
        ),
        "vmap": partial(recipes.and_mask_by_vmap, threshold=0.1),
        "passes": partial(recipes.and_mask_by_stacked_passes, environments=16, threshold=1, rescale=True),
    }[how]

    def step():
        rows = torch.randperm(len(x))[:batch].sort().values
        for key, gradient in rule(forward, params, x[rows], y[rows]).items():
            params[key].grad = gradient
        adam.step()

    step()
    with timed() as measure:
        for _ in range(steps):
            step()
    measure.seconds *= len(x) / batch / steps
    return measure


# A path on the SPINN simulation. Both sides train on 800 rows and pick their point on the other 200.


def simulation():
    data = generate(generators.SpinnSimulation(test_rows=2000), 0)
    return data, data.train[:800], data.train[800:], data.test


def spinn_path():
    data, train, valid, test = simulation()
    load_loops(models.Spinn(), data.x, data.y)
    with timed() as measure:
        preprocessor = Preprocessor(data, CPU, Pipeline())
        fits = fit(models.Spinn(), preprocessor, train)
        best = min(
            fits,
            key=lambda each: row_losses(
                each.on(preprocessor.matrix, torch.as_tensor(valid)), data.y[valid]
            ).mean(),
        )
    measure.quality = row_losses(
        best.on(preprocessor.matrix, torch.as_tensor(test)), data.truth.signal[test]
    ).mean()
    return measure


def lassonet_path():
    from lassonet import LassoNetRegressor

    data, train, valid, test = simulation()
    x = ((data.x - data.x[train].mean(0)) / data.x[train].std(0)).astype(np.float32)
    centre, scale = data.y[train].mean(), data.y[train].std()
    y = ((data.y - centre) / scale).astype(np.float32)
    model = LassoNetRegressor(hidden_dims=(10,), random_state=0, torch_seed=0, verbose=0)
    with timed() as measure:
        path = model.path(x[train], y[train], X_val=x[valid], y_val=y[valid], return_state_dicts=True)
        model.load(min(path, key=lambda each: each.val_loss).state_dict)
    measure.quality = np.mean(
        (np.ravel(model.predict(x[test])) * scale + centre - data.truth.signal[test]) ** 2
    )
    return measure


def scaled(kind, rows, columns, members):
    """A tuned fit on generated data."""
    data = table((rows, columns, 2))
    model = (
        models.EasierNet(members=members, **GIVEN)
        if kind == "easier_net"
        else models.ElasticNet()
        if kind == "elastic_net"
        else models.Spinn()
    )
    load_loops(model, data.x, data.y)
    with timed() as measure:
        tune(
            method_for(model),
            [Preprocessor(data, CPU, Pipeline())],
            [Task(data.train, (0, 0))],
            partial(inner_folds, data),
            quiet,
        )
    return measure


def estimator_fit(kind, outcome, shape, path):
    """A default fit on generated data from four sites, which are also written to `path`."""
    problem = generated(OUTCOMES[outcome], *shape)
    x, y, sites = problem.x.round(3), problem.dataset().y, np.arange(shape[0]) % 4
    columns = {"y": y["time"], "event": y["event"].astype(int)} if outcome == "survival" else {"y": y}
    if "classes" in outcome:
        columns["y"] = np.array(list("abcd"))[y]
    pd.DataFrame(x).add_prefix("x").assign(site=sites, **columns).to_csv(path, index=False)
    ending = {"number": "Regressor", "survival": "Survival"}.get(outcome, "Classifier")
    estimator, y = (
        getattr(sparsinv, ESTIMATORS[kind] + ending),
        y[["event", "time"]] if ending == "Survival" else y,
    )
    with warnings.catch_warnings(action="ignore"):
        estimator().fit(x[:40, :5], y[:40], environments=sites[:40])  # it loads the compiled loops
        with timed() as measure:
            estimator().fit(x, y, environments=sites)
    return measure
