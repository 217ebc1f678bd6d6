"""The methods written the plain way, from their maths, with autograd and one model at a time.

They are the speed baselines of the benchmarks and the oracles of the tests, and share no code with sparsinv.
"""

from itertools import pairwise

import torch
from torch.nn import functional as F

ACTIVATIONS = {"tanh": torch.tanh, "relu": F.relu, "leaky_relu": F.leaky_relu, "sigmoid": torch.sigmoid}


def dense(params, x, activation="tanh"):
    layers = sum(name.startswith("weight") for name in params)
    for layer in range(layers - 1):
        x = ACTIVATIONS[activation](x @ params[f"weight{layer}"] + params[f"bias{layer}"])
    return x @ params[f"weight{layers - 1}"] + params["intercept"]


def sier(params, x):
    mixture = params["mix"].abs() / params["mix"].abs().sum()
    x = x * params["gate"].T
    hidden = x @ params["weight0"] + params["bias0"]
    out = mixture[0] * (x @ params["head0"])
    for layer in range(1, len(mixture)):
        hidden = F.relu(hidden) @ params[f"weight{layer}"] + params[f"bias{layer}"]
        out = out + mixture[layer] * (hidden @ params[f"head{layer}"])
    return out + params["intercept"]


def mean_loss(out, y):
    """Whole numbers are classes."""
    if y.is_floating_point():
        return F.mse_loss(out[:, 0], y)
    return (
        F.binary_cross_entropy_with_logits(out[:, 0], y.to(out.dtype))
        if out.shape[1] == 1
        else F.cross_entropy(out, y)
    )


def gradients(forward, params, x, y):
    return dict(
        zip(params, torch.autograd.grad(mean_loss(forward(params, x), y), list(params.values())), strict=True)
    )


def and_mask_by_loop(forward, params, x, y, voters, threshold, rescale=False, penalty_gradient=None):
    """One backward pass for each voter, which is a list or a slice of rows."""
    total = {name: torch.zeros_like(tensor) for name, tensor in params.items()}
    votes = {name: torch.zeros_like(tensor) for name, tensor in params.items()}
    for rows in voters:
        for name, gradient in gradients(forward, params, x[rows], y[rows]).items():
            total[name] += gradient * (len(y[rows]) / len(x))
            votes[name] += (
                gradient if penalty_gradient is None else gradient + penalty_gradient[name]
            ).sign()
    return masked(total, votes, threshold * len(voters), rescale)


def and_mask_by_vmap(forward, params, x, y, threshold):
    """The per-sample mask from `torch.func`'s per-sample gradients."""
    each = torch.func.grad(lambda weights, row, label: mean_loss(forward(weights, row[None]), label[None]))
    grads = torch.func.vmap(each, in_dims=(None, 0, 0))(
        {name: p.detach() for name, p in params.items()}, x, y
    )
    mean, votes = (
        {name: g.mean(0) for name, g in grads.items()},
        {name: g.sign().sum(0) for name, g in grads.items()},
    )
    return masked(mean, votes, threshold * len(x), rescale=False)


def and_mask_by_stacked_passes(forward, params, x, y, environments, threshold, rescale):
    """One forward pass over the environments' stacked rows, then a backward pass through it for each."""
    out = forward(params, x)
    losses = [mean_loss(*block) for block in zip(out.chunk(environments), y.chunk(environments), strict=True)]
    each = [torch.autograd.grad(loss, list(params.values()), retain_graph=True) for loss in losses]
    stacked = dict(zip(params, map(torch.stack, zip(*each, strict=True)), strict=True))
    mean, votes = (
        {name: g.mean(0) for name, g in stacked.items()},
        {name: g.sign().sum(0) for name, g in stacked.items()},
    )
    return masked(mean, votes, threshold * environments, rescale)


def masked(mean, votes, needed, rescale):
    result = {}
    for name, gradient in mean.items():
        mask = (votes[name].abs() >= needed - 1e-9).to(gradient.dtype)
        scale = 1 / mask.mean().clamp_min(1e-12) if rescale else 1
        result[name] = gradient if name == "intercept" else gradient * mask * scale
    return result


def linear_layer(inputs, outputs):
    layer = torch.nn.Linear(inputs, outputs)
    return layer.weight.detach().T.contiguous(), layer.bias.detach()[None]


def dense_start(sizes):
    params = {}
    for layer, shape in enumerate(pairwise(sizes)):
        bias = "intercept" if layer == len(sizes) - 2 else f"bias{layer}"
        params[f"weight{layer}"], params[bias] = linear_layer(*shape)
    return {name: tensor.requires_grad_() for name, tensor in params.items()}


def sier_strengths(params, input_penalty, weight_penalty, classes):
    penalised = ("weight", "head", "bias") if classes else ("weight", "head")
    strengths = {name: weight_penalty for name in params if name.startswith(penalised)}
    return strengths | {"gate": input_penalty, "head0": input_penalty}


def sier_recipe(x, y, outputs, input_penalty, weight_penalty, seed, layers=5, width=100, epochs=400):
    """The published recipe: Adam at 1e-3 on loss plus penalties, 3 batches an epoch, then proximal steps."""
    torch.manual_seed(seed)
    params = {"gate": torch.full((x.shape[1], 1), 0.5), "mix": torch.ones(layers + 1, 1)}
    for layer in range(layers + 1):
        inputs = width if layer else x.shape[1]
        params[f"weight{layer}"], params[f"bias{layer}"] = linear_layer(inputs, width)
        params[f"head{layer}"], params["intercept"] = linear_layer(inputs, outputs)
    params = {name: tensor.requires_grad_() for name, tensor in params.items()}
    strengths = sier_strengths(params, input_penalty, weight_penalty, not y.is_floating_point())

    def objective(weights, rows=slice(None)):
        penalty = sum(strength * weights[name].abs().sum() for name, strength in strengths.items())
        return mean_loss(sier(weights, x[rows]), y[rows]) + penalty

    adam = torch.optim.Adam(params.values(), lr=1e-3)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).tensor_split(3):
            adam.zero_grad()
            objective(params, rows).backward()
            adam.step()
    for _ in range(50):
        slopes = gradients(sier, params, x, y)
        with torch.no_grad():
            current = objective(params)
            for step in (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6):
                trial = {
                    name: F.softshrink(p - step * slopes[name], step * strengths.get(name, 0))
                    for name, p in params.items()
                }
                if objective(trial) < current:
                    break
            else:
                break
        params = {name: tensor.requires_grad_() for name, tensor in trial.items()}
    return {name: tensor.detach() for name, tensor in params.items()}
