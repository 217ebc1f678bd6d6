"""How the page speaks of each type of outcome."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit, softmax

from ..families.family import Outcomes
from ..runs.read import Run

_CODE = re.compile(r"[-+\d.]+|.|yes|no|true|false|pos(itive)?|neg(ative)?|high|low", re.IGNORECASE)


class Wording:
    """The words for a number. They also serve for any type of outcome that has none of its own."""

    #: The score that the page leads with, and its value by chance.
    lead, by_chance = "r2", 0.0
    regression = "linear regression"
    #: What a linear model's sum of terms is called.
    score = "prediction"

    def __init__(self, run: Run) -> None:
        self.about, self.classes = run.about, run.about.classes
        self.outcome = run.about.outcome or run.spec["data"].get("target") or "the outcome"
        self.event = run.spec["data"].get("event")

    @property
    def aim(self) -> str:
        """What the model does, to follow "The model"."""
        return f"predicts {self.outcome}"

    @property
    def meaning(self) -> str:
        """What the leading score means."""
        return (
            f"R² is the share of the variation in {self.outcome} that the model explains: 1 is perfect, and "
            "0 is no better than the average."
        )

    @property
    def quantity(self) -> str:
        """What a signed effect is a change in."""
        return f"the predicted {self.outcome}"

    @property
    def response(self) -> str:
        """What an effect within one environment is a change in."""
        return self.outcome

    def direction(self, up: bool, marks: str = "") -> str:
        """What is said of a feature with this sign. Of many classes, it `marks` one."""
        return f"{'rising' if up else 'falling'} with {self.outcome}"

    def pattern(self, row: Mapping[str, Any]) -> str:
        """The same for a row of support.csv, or nothing unless its correlation is two standard errors from
        0."""
        correlation = row.get("correlation") or 0
        if abs(correlation) * self.about.training_rows**0.5 < 2:
            return ""
        return self.direction(correlation > 0, row.get("marks", ""))

    def counts(self, y: Outcomes) -> str:
        """These outcomes in a few words."""
        return ", ".join(f"{name} {value}" for name, value in self.about.family.summary(y).items())

    def link(self) -> list[str]:
        """The steps from a linear model's sum to what `predict` writes."""
        return []

    def result(self, scores: list[float]) -> str:
        """What follows from these sums, one for each output."""
        return f"The example's prediction is {scores[0]:.5g}."


class ManyClasses(Wording):
    """Three or more classes."""

    lead, by_chance = "auc", 0.5
    regression = "multinomial logistic regression"
    score = "score"

    @property
    def aim(self) -> str:
        names = (
            ", ".join(self.classes) if len(self.classes) <= 8 else f"such as {', '.join(self.classes[:3])}"
        )
        return f"tells apart {len(self.classes)} classes of {self.outcome} ({names})"

    @property
    def meaning(self) -> str:
        return (
            "The AUC is the chance that a sample gets a higher probability of its own class than a sample of "
            "another class does: 0.5 is a coin toss, and 1 is perfect."
        )

    @property
    def quantity(self) -> str:
        return "the log odds of the class that it marks"

    @property
    def response(self) -> str:
        return "the probability of the named class"

    def direction(self, up: bool, marks: str = "") -> str:
        return f"{'high' if up else 'low'} in {marks}"

    def counts(self, y: Outcomes) -> str:
        return ", ".join(f"{name}: {count}" for name, count in self.about.family.summary(y).items())

    def link(self) -> list[str]:
        return [
            "A class's probability is exp(its score), divided by the sum of exp(score) over all classes. "
            "The sample gets the class with the highest score."
        ]

    def result(self, scores: list[float]) -> str:
        best = int(np.argmax(scores))
        return (
            f"The example is called {self.classes[best]}, with a probability of {softmax(scores)[best]:.3f}."
        )


class TwoClasses(ManyClasses):
    """A positive class, which is the second, and a negative one."""

    regression = "logistic regression"

    @property
    def aim(self) -> str:
        return f"predicts whether {self.outcome} is {self.classes[1]} or {self.classes[0]}"

    @property
    def meaning(self) -> str:
        return (
            f"The AUC is the chance that a sample of {self.named(1)} scores higher than one of "
            f"{self.named(0)}: 0.5 is a coin toss, and 1 is perfect."
        )

    @property
    def quantity(self) -> str:
        return f"the log odds of {self.named(1)}"

    @property
    def response(self) -> str:
        return f"the probability of {self.named(1)}"

    def named(self, place: int) -> str:
        """A class's name. One such as `1` or `yes` says nothing without its column."""
        label = self.classes[place]
        return f"{self.outcome} = {label}" if _CODE.fullmatch(label) else label

    def direction(self, up: bool, marks: str = "") -> str:
        return f"higher in {self.named(int(up))}"

    def link(self) -> list[str]:
        threshold = self.about.threshold or 0.5
        return [
            f"The probability of {self.named(1)} is 1 / (1 + exp(−score)). A sample is called "
            f"{self.classes[1]} from a probability of {threshold:.4g}, which is a score of "
            f"{logit(threshold):.4g}."
        ]

    def result(self, scores: list[float]) -> str:
        probability = expit(scores[0])
        called = self.classes[int(probability >= (self.about.threshold or 0.5))]
        return f"The example is called {called}: its probability of {self.named(1)} is {probability:.3f}."


class Survival(Wording):
    """A time to an event."""

    lead, by_chance = "c_index", 0.5
    regression = "Cox proportional-hazards regression"
    score = "risk"

    @property
    def aim(self) -> str:
        event = f" ({self.event})" if self.event else ""
        return f"ranks patients by how soon they have the event{event}, as timed by {self.outcome}"

    @property
    def meaning(self) -> str:
        return (
            "The C-index is the chance that, of two patients, the one with the earlier event has the higher "
            "predicted risk: 0.5 is a coin toss, and 1 is perfect."
        )

    @property
    def quantity(self) -> str:
        return "the log hazard"

    @property
    def response(self) -> str:
        return "the log hazard"

    def direction(self, up: bool, marks: str = "") -> str:
        return f"{'high' if up else 'low'} in patients at high risk"

    def counts(self, y: Outcomes) -> str:
        return f"{y['event'].sum():,} with the event"

    def link(self) -> list[str]:
        steps = ["The hazard ratio between two patients is exp(the difference between their risks)."]
        if cuts := self.about.risk_cuts:
            steps.append(f"A risk is low below {cuts[0]:.4g}, and high above {cuts[-1]:.4g}.")
        return steps

    def result(self, scores: list[float]) -> str:
        return f"The example's risk is {scores[0]:.4g}."


def wording(run: Run) -> Wording:
    """The words for this run's outcome."""
    if run.about.classes:
        return TwoClasses(run) if len(run.about.classes) == 2 else ManyClasses(run)
    return Survival(run) if run.about.task == "survival" else Wording(run)
