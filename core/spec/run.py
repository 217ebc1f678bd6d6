"""A whole spec."""

import re
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from .base import Auto, Name, Names, OneOrMore, Section, complaint, expecting
from .data import Data
from .model import Model

Baseline = Literal["lasso", "ridge", "additive", "forest", "boosting"]
#: The baseline of the kept features alone, which every run with kept features has.
COVARIATES = "covariates"


Transform = Literal["none", "log", "rank"]
Scale = Literal["standard", "per_environment", "none"]


class Preprocess(Section):
    """Missing values take the training rows' mean. From a list of choices, the inner folds pick one."""

    normalize: Literal["auto", "none", "panel", "cpm", "clr"] = Field(
        "auto",
        description="Within each sample. `panel` is ranks among the selected features, `cpm` log counts per "
        "million, and `clr` the centred log ratio. `auto` is `panel` for a table whose features share one "
        "unit, "
        "unless the penalties are all numbers or `transform` or `scale` is set.",
    )
    align: Annotated[bool | Auto, expecting("true, false or auto")] = Field(
        "auto",
        description="Give each environment its own intercept, and prefer features whose level holds between "
        "them. `auto` does, unless the penalties are all numbers or `transform` or `scale` is set.",
    )
    transform: Annotated[
        Transform | Auto | Annotated[list[Transform], Field(min_length=1)],
        expecting("auto, none, log, rank or a list of the last three"),
    ] = Field(
        "auto",
        description="`none`, `log`, or `rank`: each feature's rank within its environment. `auto` is `none`.",
    )
    scale: Annotated[
        Scale | Auto | Annotated[list[Scale], Field(min_length=1)],
        expecting("auto, standard, per_environment, none or a list of the last three"),
    ] = Field(
        "auto",
        description="`standard` gives each feature, and a regression's outcome, mean 0 and sd 1. "
        "`per_environment` does so for the features within each environment. Or `none`. `auto` is "
        "`standard`.",
    )

    @property
    def is_open(self) -> bool:
        """Whether the spec leaves both `transform` and `scale` to sparsinv."""
        return self.transform == self.scale == "auto"

    def choices(self) -> list[tuple[Transform, Scale]]:
        """Each pair of a transform and a scale that is to be tried."""
        transform: Transform | list[Transform] = "none" if self.transform == "auto" else self.transform
        scale: Scale | list[Scale] = "standard" if self.scale == "auto" else self.scale
        transforms = transform if isinstance(transform, list) else [transform]
        return list(dict.fromkeys(product(transforms, scale if isinstance(scale, list) else [scale])))

    @model_validator(mode="after")
    def _steps_go_together(self) -> Self:
        for transform, scale in self.choices():
            if self.normalize == "panel" and (transform != "none" or scale == "per_environment"):
                raise complaint(
                    {
                        "normalize": (
                            "ranks within a panel take no transform and no scale: "
                            "per_environment. Remove one."
                        )
                    }
                )
            if self.normalize in ("cpm", "clr") and transform == "log":
                raise complaint(
                    {"normalize": f"{self.normalize} is a logarithm already. Remove transform: log."}
                )
        return self


class Stability(Section):
    """Stability selection: the model is fitted on both halves of many random splits."""

    false_selections: float = Field(
        1, gt=0, description="The most false clusters of features that may be expected."
    )
    splits: int = Field(50, ge=5, le=10_000, description="Random splits into halves.")


class Threshold(Section):
    """For two classes: from which probability a sample is called positive. Give one of these keys."""

    sensitivity: float | None = Field(
        None, gt=0, lt=1, description="Choose it on inner folds, so that this share of the cases is found."
    )
    specificity: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="Choose it on inner folds, so that this share of the controls is cleared.",
    )
    probability: float | None = Field(None, gt=0, lt=1, description="The threshold itself.")

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        given = list(self.model_dump(exclude_none=True))
        if not given:
            raise complaint({"sensitivity": "give this key, specificity or probability, such as 0.9."})
        if given[1:]:
            raise complaint({given[1]: f"{given[0]} already settles the threshold. Keep one of them."})
        return self


class Evaluation(Section):
    """Which rows are held out, and how fits are compared."""

    kind: Literal[
        "auto",
        "kfold",
        "holdout",
        "leave_one_environment_out",
        "environment_kfold",
        "column",
        "test",
        "per_environment",
        "none",
    ] = Field(
        "auto",
        description="`auto` is `test`, `leave_one_environment_out` or `kfold`: the first that applies. "
        "With more than 30 environments it is `environment_kfold`, whose folds hold out whole environments.",
    )
    folds: int = Field(5, ge=2, description="For `kfold` and `environment_kfold`.")
    repeats: int = Field(10, ge=1, le=10_000, description="Random splits, for `holdout`.")
    test_size: Annotated[
        Annotated[int, Field(ge=1)] | Annotated[float, Field(gt=0, lt=1)],
        expecting("a share between 0 and 1, or a number of rows"),
    ] = Field(0.2, description="A share or a number of rows, for `holdout`.")
    held_out: Names = Field([], description="Hold out these environments together, and no others.")
    column: Name | None = Field(None, description="For `column`: each of its values is held out once.")
    groups_may_span: bool = Field(False, description="Allow folds that put one group on both sides.")
    inner_folds: Annotated[Annotated[int, Field(ge=2)] | Auto, expecting("a whole number ≥ 2, or auto")] = (
        Field("auto", description="Folds of the training rows on which `auto` values are chosen.")
    )
    sizes: Annotated[bool | Auto, expecting("true, false or auto")] = Field(
        "auto",
        description="Score shorter panels too, for sizes.csv. `auto` does so unless the spec gives "
        "every penalty.",
    )
    permutations: int = Field(
        0,
        ge=0,
        le=100_000,
        description="Repeat the evaluation on this many shuffled outcomes, for a p-value.",
    )
    overlap_decimals: int | None = Field(
        None,
        ge=0,
        le=30,
        description="Round a linear model's weights to this many decimals before the overlap.",
    )

    @model_validator(mode="after")
    def _keys_fit_kind(self) -> Self:
        wrong = {}
        if self.kind == "column" and self.column is None:
            wrong["column"] = "this key is required with kind: column. Name the column that holds the folds."
        if self.kind != "column" and self.column is not None:
            wrong["column"] = f"kind: {self.kind} would ignore it. Set kind: column, or remove it."
        if self.held_out and self.kind not in ("auto", "leave_one_environment_out"):
            wrong["held_out"] = f"kind: {self.kind} would ignore it. Set kind: leave_one_environment_out."
        if self.permutations and self.kind == "none":
            wrong["permutations"] = (
                "kind: none holds nothing out, so there is no score to test. Use another kind."
            )
        if wrong:
            raise complaint(wrong)
        return self


def _folder_name(name: str) -> str:
    if re.search(r"^\.|[/\\\x00-\x1f]", name) or len(name.encode()) > 200:
        raise ValueError("a short name for a folder, with no slash and no leading dot")
    return name


class Spec(Section):
    """One experiment."""

    name: Annotated[Name, AfterValidator(_folder_name)] = Field(
        "run", description="The run's folder under `outputs/`. The default is the spec file's stem."
    )
    seed: int = Field(0, ge=0, lt=2**32, description="Of the splits, the fits and any generated data.")
    device: Annotated[
        str,
        StringConstraints(pattern=r"^(auto|cpu|cuda(:(0|[1-9]\d?))?)$"),
        expecting("auto, cpu, cuda or cuda:N"),
    ] = Field(
        "auto", description="`auto`, `cpu`, `cuda` or `cuda:N`. `auto` takes a GPU only for large fits."
    )
    data: Data = Field(description="Where the samples come from.")
    preprocess: Preprocess = Field(default_factory=Preprocess, description="What is done to the features.")
    model: Model = Field(description="The method.")
    evaluation: Evaluation = Field(default_factory=Evaluation, description="Which rows are held out.")
    baselines: Annotated[list[Baseline], OneOrMore] = Field(
        ["lasso"], description="Any of `lasso`, `ridge`, `additive`, `forest` and `boosting`; `[]` for none."
    )
    stability: Stability | None = Field(
        None, description="Turns stability selection on; `{}` takes its defaults."
    )
    threshold: Threshold | None = Field(
        None, description="When a sample is called positive. By default it gets the likelier class."
    )
    sweep: dict[str, Annotated[list[Any], OneOrMore, Field(min_length=1)]] = Field(
        {}, description="For `sparsinv sweep`: dotted keys, each with its list of values or its range."
    )
