"""The hand-written backward passes and the mask, against autograd."""

from functools import partial

import numpy as np
import pytest
import recipes
import torch
from helpers import TASKS, family

from sparsinv.penalties.group import GroupPenalty
from sparsinv.penalties.penalty import Strengths
from sparsinv.solvers.network.and_mask import AndMask, Mask
from sparsinv.solvers.network.architecture import MeanGradient, alone
from sparsinv.solvers.network.dense import Dense
from sparsinv.solvers.network.hierarchical import Hierarchical
from sparsinv.solvers.network.minibatches import PADDING, Layout, deal

ENVIRONMENTS = np.array([0] * 9 + [1] * 3 + [2] * 5 + [3] * 1 + [4] * 2)
NETWORKS = {
    "linear": lambda outputs: (Dense(outputs), recipes.dense),
    **{
        name: lambda outputs, name=name: (
            Dense(outputs, (6, 4), name),
            partial(recipes.dense, activation=name),
        )
        for name in recipes.ACTIVATIONS
    },
    "sier": lambda outputs: (Hierarchical(outputs, 3, 5), recipes.sier),
}


def case(name, classes):
    generator = torch.Generator().manual_seed(classes)
    outputs = classes if classes > 2 else 1
    network, forward = NETWORKS[name](outputs)
    params = {
        key: torch.randn(start.shape, generator=generator, dtype=torch.float64).mul(0.6).requires_grad_()
        for key, start in network.initial(7, generator).items()
    }
    x = torch.randn(len(ENVIRONMENTS), 7, generator=generator, dtype=torch.float64)
    x[x.abs() < 0.2] = 0  # sign 0 = 0
    y = torch.randint(classes, (len(x),), generator=generator) if classes else x[:, 0].sin() + 0.3
    target = torch.eye(classes, dtype=x.dtype)[y][:, -outputs:] if classes else y[:, None]
    return network, forward, params, x, y, target


def trainer_gradients(network, params, x, target, classes, mask=None, penalty=Strengths()):  # noqa: B008
    """Through the trainer's own padded layout."""
    by_environment = mask is not None and not mask.per_sample
    layout = Layout(5, 16, True) if by_environment else Layout(1, 24, True)
    rows = deal(ENVIRONMENTS, 0, range(1), 1, layout)
    weights = (rows != PADDING).double()[..., None] / len(x)
    batch = alone({name: tensor.detach() for name, tensor in params.items()})
    rule = MeanGradient()
    if mask is not None:
        penalties = {name: GroupPenalty.on_rows([penalty], x.device) for name in batch}
        rule = AndMask([mask], batch, penalties, {name: torch.tensor(p.numel()) for name, p in batch.items()})
        rule.begin(weights.view(1, layout.blocks if by_environment else layout.slots, -1))
    out, saved = network.forward(batch, x[rows])
    delta = family(classes).gradient(out, target[rows]) * weights
    return {name: gradient[0] for name, gradient in network.backward(batch, saved, delta, rule).items()}


@pytest.mark.parametrize("classes", TASKS.values())
@pytest.mark.parametrize("name", NETWORKS)
def test_plain_gradient_is_autograds(name, classes):
    network, forward, params, x, y, target = case(name, classes)
    got = trainer_gradients(network, params, x, target, classes)
    torch.testing.assert_close(got, recipes.gradients(forward, params, x, y))
    out = network.forward(alone(params), x[None])[0][0]
    torch.testing.assert_close(family(classes).loss(out, target).mean(), recipes.mean_loss(out, y))


@pytest.mark.parametrize("per_sample", [True, False])
@pytest.mark.parametrize("classes", TASKS.values())
@pytest.mark.parametrize("name", NETWORKS)
def test_mask_equals_a_loop_over_voters(name, classes, per_sample):
    network, forward, params, x, y, target = case(name, classes)
    voters = (
        [[row] for row in range(len(x))]
        if per_sample
        else [np.flatnonzero(e == ENVIRONMENTS) for e in range(5)]
    )
    penalty = Strengths(l1=0.05, group=0.02, l2=0.1)
    total = sum(
        0.05 * p.abs().sum() + 0.02 * p.norm(dim=1).sum() + 0.05 * p.square().sum() for p in params.values()
    )
    slopes = dict(zip(params, torch.autograd.grad(total, list(params.values())), strict=True))
    for threshold, rescale, penalty_first in [
        (0.2, False, False),
        (0.6, True, False),
        (1, False, False),
        (0.4, True, True),
    ]:
        mask = Mask(threshold, per_sample, rescale, penalty_first)
        got = trainer_gradients(network, params, x, target, classes, mask, penalty)
        want = recipes.and_mask_by_loop(
            forward, params, x, y, voters, threshold, rescale, slopes if penalty_first else None
        )
        torch.testing.assert_close(got, want)


@pytest.mark.parametrize("per_sample", [True, False])
@pytest.mark.parametrize("name", NETWORKS)
def test_mask_at_zero_keeps_the_mean_gradient_whatever_the_environments_sizes(name, per_sample):
    network, forward, params, x, y, target = case(name, 3)
    got = trainer_gradients(network, params, x, target, 3, Mask(0, per_sample, rescale=False))
    torch.testing.assert_close(got, recipes.gradients(forward, params, x, y))


@pytest.mark.parametrize("name", ["tanh", "sier"])
def test_support_is_what_the_output_depends_on(name):
    network, forward, params, x, _, _ = case(name, 0)
    generator = torch.Generator().manual_seed(1)
    sizes = set()
    for _ in range(30):
        # Positive weights on positive inputs keep every ReLU open.
        sparse = {
            key: p.detach().abs() * (torch.rand(p.shape, generator=generator) < 0.3)
            for key, p in params.items()
        }
        sparse |= {
            key: p.detach().abs() for key, p in params.items() if key == "mix" or key.startswith("bias")
        }
        inputs = (x.abs() / 10).requires_grad_()
        depends = (torch.autograd.grad(forward(sparse, inputs).sum(), inputs)[0] != 0).any(0)
        assert network.reaches_output(sparse).tolist() == depends.tolist()
        sizes.add(int(depends.sum()))
    assert len(sizes) > 2
