"""The AND-mask: m = 1[|Σₑ sign gₑ| ≥ τ·d] over d voters, and the step uses m ⊙ ∇L."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...penalties.group import GroupPenalty
from .architecture import INTERCEPT, MeanGradient, Params, product

CHUNK = 2**20  # signs, or elements of voters' gradients, held at once for each model


@dataclass(frozen=True)
class Mask:
    """The settings of the AND-mask for one model."""

    threshold: float  # τ
    per_sample: bool  # the voters are samples and not environments
    rescale: bool = False  # divide the masked gradient by the share that passed
    penalty_first: bool = False  # add the penalty's gradient to each voter's before the vote
    patience: int = 100  # steps in a row after which a masked weight under an ℓ₁ penalty is zero


def quorum(threshold: Tensor, voters: Tensor) -> Tensor:
    """The least whole margin of votes that is ≥ τ·d. A slack keeps 0.7 × 10 from counting as more than 7."""
    return (threshold.double() * voters - 1e-6).ceil().float()


class AndMask(MeanGradient):
    """The masked gradient rule for a batch of models that differ at most in τ.

    For a vote over environments the rows come in equal blocks, one for each, padded with rows of weight 0.
    """

    masks = True

    def __init__(
        self,
        masks: Sequence[Mask],
        params: Params,
        penalties: Mapping[str, GroupPenalty],
        sizes: Params,
        exempt: Params | None = None,
    ) -> None:
        """`sizes` counts each tensor's weights, with those of dead features but without padding. `exempt`
        is 1 for the rows that always pass."""
        self.exempt = exempt or {}
        self.params, self.penalties, self.sizes = params, penalties, sizes
        self.per_sample = masks[0].per_sample
        self.rescale = masks[0].rescale
        self.penalty_first = masks[0].penalty_first
        thresholds = [mask.threshold for mask in masks]
        self.thresholds = torch.tensor(thresholds, dtype=torch.float64, device=params[INTERCEPT].device)
        #: 1 where the last step's gradient was passed and 0 where it was masked.
        self.passed: Params = {}

    def begin(self, weights: Tensor) -> None:
        """Count this step's voters from the row weights, [models, voters, rows of each]."""
        self.voter_weights = weights.sum(-1)[..., None, None]
        self.quorum = quorum(self.thresholds[:, None, None], (self.voter_weights > 0).sum(1))

    def __call__(self, name: str, inputs: Tensor, delta: Tensor) -> Tensor:
        """The gradient of the tensor `name`, with zeros where too few voters agree on its sign."""
        if name == INTERCEPT:
            return super().__call__(name, inputs, delta)
        if self.per_sample and not self.penalty_first:
            # sign(aᵢδᵢᵀ) = sign(aᵢ)·sign(δᵢ)ᵀ, so the vote is one more product.
            gradient = super().__call__(name, inputs, delta)
            signs, pieces = delta.sign(), inputs.split(max(1, CHUNK // inputs.shape[1]), dim=-1)
            votes = torch.cat([product(piece.sign().mT, signs) for piece in pieces], 1)
        else:
            gradient, votes = self._poll(name, inputs, delta)
        passed = self.passed[name] = votes.abs_().ge_(self.quorum)
        if name in self.exempt:
            passed.clamp_(min=self.exempt[name])
        gradient *= passed
        if self.rescale:
            gradient *= self.sizes[name] / passed.sum((1, 2), keepdim=True).clamp_min(1)
        return gradient

    def share_passed(self) -> Tensor:
        """For each model, the share of its weights whose gradient passed the last step's vote."""
        passed = torch.stack([passed.sum((1, 2)) for passed in self.passed.values()]).sum(0)
        return passed / torch.stack([self.sizes[name].flatten() for name in self.passed]).sum(0)

    def _poll(self, name: str, inputs: Tensor, delta: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient and the sum of the voters' signs, by forming each voter's own gradient."""
        gradient, votes = torch.zeros_like(self.params[name]), torch.zeros_like(self.params[name])
        penalty = self.penalties[name].gradient(self.params[name]) if self.penalty_first else None
        for voters, parts in self._voter_gradients(inputs, delta):
            gradient += parts.sum(1)
            if penalty is not None:
                # A part is the voter's mean gradient times its weight, so the penalty is weighted alike.
                parts.addcmul_(self.voter_weights[:, voters], penalty[:, None])
            votes += parts.sign_().sum(1)
        return gradient, votes

    def _voter_gradients(self, inputs: Tensor, delta: Tensor) -> Iterator[tuple[slice, Tensor]]:
        count = self.voter_weights.shape[1]
        inputs, delta = inputs.unflatten(1, (count, -1)), delta.unflatten(1, (count, -1))
        at_once = max(1, CHUNK // (inputs.shape[-1] * delta.shape[-1]))
        for start in range(0, count, at_once):
            voters = slice(start, start + at_once)
            yield voters, inputs[:, voters].mT @ delta[:, voters]
