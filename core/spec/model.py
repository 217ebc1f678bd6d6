"""The `model` section: one class for each method."""

from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from .base import (
    Auto,
    AutoCount,
    Name,
    Names,
    OneOrMore,
    Section,
    Share,
    Strength,
    by_tag,
    complaint,
    expecting,
    tagged,
)

Activation = Literal["tanh", "relu", "leaky_relu", "sigmoid"]
Units = Annotated[int, Field(ge=1, le=100_000)]
Layers = Annotated[list[Units], OneOrMore]


#: Multiplications in one pass over a table. With fewer, a GPU would mostly wait for Python, which the CPU's
#: compiled loops do not.
WORK_FOR_GPU = 2**27


class Ilc(Section):
    """The AND-mask: a gradient is used only where enough voters agree on its sign."""

    threshold: Annotated[Share | Auto, expecting("a number from 0 to 1, or auto")] = Field(
        "auto", description="τ, the least margin of the vote. `auto` also tries 0, which is no mask."
    )
    over: Literal["auto", "sample", "environment"] = Field(
        "auto", description="Who votes. `auto` is `environment` where the data have one, else `sample`."
    )
    start: float = Field(0.5, ge=0, lt=1, description="The share of training after which the mask is on.")
    rescale: bool = Field(False, description="Divide each tensor's gradient by its mask's density.")
    order: Literal["mask_first", "penalty_first"] = Field(
        "mask_first",
        description="With `mask_first` a masked weight decays. With `penalty_first` the penalty's gradient "
        "is inside each vote, and a masked weight stays where it is.",
    )


class Selector(Section):
    """Every kind of model takes these keys."""

    kind: str
    max_features: AutoCount | None = Field(
        None,
        description="A cap on the features that the fitted model needs. `auto` takes the smallest panel that "
        "predicts about as well as the best.",
    )
    class_weight: Annotated[
        Literal["none", "balanced"] | dict[Name, Annotated[float, Field(gt=0, le=1e9)]],
        expecting("none, balanced, or {class: weight > 0}"),
    ] = Field("none", description="`balanced` weights each class equally. Or give `{class: weight}`.")

    @property
    def cap(self) -> int | None:
        """`max_features`, if it is a number."""
        return None if self.max_features == "auto" else self.max_features

    def given(self) -> dict[str, float] | None:
        """The penalties and τ by name, if the spec gives them all. It is None if anything is to be tuned."""
        return None

    @property
    def grouping(self) -> float | None:
        """The share of the ℓ₁ penalty that acts within groups, or None if each column is penalised alone."""
        return None

    @property
    def first_units(self) -> int:
        """The units of one fit's first layer, each of which reads every feature."""
        return 1

    def suits_gpu(self, cells: int) -> bool:
        """Whether `device: auto` takes a GPU for a table of this many cells."""
        return cells * self.first_units * getattr(self, "members", 1) >= WORK_FOR_GPU


class Trained(Selector):
    """The kinds with penalties take these keys. A penalty that is `auto` is chosen on inner folds of the
    training rows."""

    select: Literal["penalty", "invariant"] = Field(
        "penalty", description="With `invariant`, the invariant search picks the features to fit on."
    )
    epochs: AutoCount = Field("auto", description="Passes over the training rows.")
    batch_size: AutoCount = Field("auto", description="The most rows in a step.")
    learning_rate: Annotated[
        Annotated[float, Field(gt=0, le=1e30)] | Auto, expecting("a number > 0, or auto")
    ] = Field("auto", description="Adam's step size. A number is held constant.")
    ilc: Ilc | None = Field(None, description="Turns the AND-mask on; `{}` takes its defaults.")
    groups: Annotated[
        Path | dict[Name, Names] | None, expecting("the path of a file, or {group: [feature, …]}")
    ] = Field(
        None,
        description="Features that enter the model together: a GMT file, a table with the columns `feature` "
        "and `group`, or `{group: [feature, …]}`.",
    )
    within_groups: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="The share of the ℓ₁ penalty that stays on single features. Above 0, a selected group "
        "may leave some of its features out.",
    )

    penalties: ClassVar[tuple[str, ...]]

    def given(self) -> dict[str, float] | None:
        values = {name: getattr(self, name) for name in self.penalties}
        if self.ilc is not None:
            values["threshold"] = self.ilc.threshold
        return None if "auto" in values.values() else values

    @property
    def grouping(self) -> float | None:
        # A category's columns are a group, unless the spec has fixed the objective without any groups.
        is_fixed = all(getattr(self, name) != "auto" for name in self.penalties)
        return None if is_fixed and self.groups is None else self.within_groups

    @model_validator(mode="after")
    def _groups_exist(self) -> Self:
        if self.groups == {}:
            raise complaint({"groups": "found no group. List some, or remove the key."})
        if self.within_groups and self.groups is None:
            raise complaint({"within_groups": "this needs model.groups. Add that, or remove this key."})
        return self


class Untrained(Selector):
    """A kind without the keys of `Trained`. It has no AND-mask and picks its features itself."""

    ilc: ClassVar[None] = None
    groups: ClassVar[None] = None
    select: ClassVar[str] = "penalty"


class ElasticNet(Trained):
    """L + l1·‖W‖₁ + (l2/2)·‖W‖², over every layer's weights."""

    penalties = ("l1", "l2")

    kind: Literal["elastic_net"] = "elastic_net"
    l1: Strength = Field("auto", description="The ℓ₁ penalty.")
    l2: Strength = Field("auto", description="The ℓ₂ penalty.")
    hidden: Layers = Field([], description="Units in each hidden layer. Empty is a linear model.")
    activation: Activation = Field("relu", description="The hidden layers' activation function.")

    @property
    def first_units(self) -> int:
        return self.hidden[0] if self.hidden else 1


class Spinn(Trained):
    """L + l1·‖W¹‖₁ + group·Σⱼ‖W¹ⱼ‖₂ + ridge·Σ‖Wˡ‖², the last over the later layers."""

    penalties = ("l1", "group", "ridge")

    kind: Literal["spinn"] = "spinn"
    l1: Strength = Field("auto", description="The ℓ₁ penalty on the first layer.")
    group: Strength = Field("auto", description="The penalty on the length of each input's weights.")
    ridge: Strength = Field("auto", description="The ℓ₂ penalty on the later layers.")
    hidden: Annotated[Layers, Field(min_length=1)] = Field([10], description="Units in each hidden layer.")
    activation: Activation = Field("tanh", description="The hidden layers' activation function.")

    @property
    def first_units(self) -> int:
        return self.hidden[0]


class Hierarchy(Trained):
    """The keys that SIER-net and EASIER-net share."""

    penalties = ("input_penalty", "weight_penalty")

    input_penalty: Strength = Field("auto", description="The ℓ₁ penalty on the gates and the linear skip.")
    weight_penalty: Strength = Field("auto", description="The ℓ₁ penalty on the other weights.")
    layers: int = Field(5, ge=1, le=100, description="The most layers that the fit may use.")
    width: Units = Field(100, description="The most units in a layer.")

    @property
    def first_units(self) -> int:
        return self.width


class SierNet(Hierarchy):
    """A deep network that selects its inputs, its depth and its width."""

    kind: Literal["sier_net"] = "sier_net"


class EasierNet(Hierarchy):
    """An average of SIER-nets that differ in their seed alone."""

    kind: Literal["easier_net"] = "easier_net"
    members: int = Field(10, ge=1, le=10_000, description="Networks in the ensemble.")


class InvariantSearch(Untrained):
    """The linear model on the features that predict best among those whose fit is the same everywhere."""

    kind: Literal["invariant_search"] = "invariant_search"
    gamma: Strength = Field(
        "auto", description="The price of disagreement between environments. `auto` is 1,000; 0 ignores it."
    )


Kind = ElasticNet | Spinn | SierNet | EasierNet | InvariantSearch
KINDS: tuple[type[Selector], ...] = get_args(Kind)
Model = Annotated[Kind, BeforeValidator(tagged("kind", by_tag("kind", *KINDS)))]
