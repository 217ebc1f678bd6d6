"""The rows of a run's CSV files about the selected features."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from operator import itemgetter

import numpy as np

from ..arrays import Floats, Rows
from ..data.dataset import Dataset
from ..evaluation.tuning import Tuned
from ..inference.effects import correlations, effects
from ..inference.overlap import Pattern, agreement
from ..inference.stability import Stable
from ..models.fitted import FittedModel, Predictor
from ..study.result import Result
from .csv_files import Record
from .tables import models

Patterns = dict[str, dict[str, Pattern]]  # by model and fold

MOST_EFFECTS = 5000  # features in environments.csv


class Support:
    """What is known of each feature, as arrays over the columns. A category stands at its first column."""

    def __init__(self, result: Result) -> None:
        self.result, self.data, self.fit = result, result.data, result.final.fit
        self.columns = self.fit.support.cpu().numpy()
        features, importance = (
            each.cpu().numpy() for each in self.fit.feature_importance(result.final.design)
        )
        self.values = {
            "selected": self._spread(features, 1),
            "importance": self._spread(features, importance),
        }
        self.values["fold_rate"] = self._rates([each.tuned.fit.support.tolist() for each in result.folds])
        if members := self.fit.member_supports():
            self.values["member_rate"] = self._rates([support.tolist() for support in members])
        for name, coefficients in self.coefficients.items():
            self.values[name] = self._spread(self.columns, coefficients)
            self.values[name][list(self.data.levels)] = np.nan  # they are in levels.csv
        if stable := result.stable:
            self.values |= {
                "stability_rate": stable.rates,
                "cluster": self._cluster_numbers(stable),
                "cluster_rate": stable.cluster_rates,
                "stable": stable.chosen.astype(np.float64),
            }

    def _cluster_numbers(self, stable: Stable) -> Floats:
        numbers = np.full(len(self.data.features), np.nan)
        for number, cluster in enumerate(stable.clusters, 1):
            numbers[cluster.members] = number
        return numbers

    def _spread(self, columns: Rows, values: Floats | float) -> Floats:
        spread = np.zeros(len(self.data.features))
        spread[columns] = values
        return spread

    def _rates(self, supports: list[list[int]]) -> Floats:
        if not supports:
            return np.full(len(self.data.features), np.nan)
        picks = np.concatenate([self.data.whole(support) for support in supports])
        return np.bincount(picks, minlength=len(self.data.features)) / len(supports)

    @cached_property
    def coefficients(self) -> dict[str, Floats]:
        """A linear model's coefficients for the support's columns, by their heading."""
        if (coefficients := self.fit.coefficients()) is None:
            return {}
        names = self.data.family.coefficient_columns
        return dict(zip(names, coefficients[0].T.cpu().numpy(), strict=True))

    @cached_property
    def listed(self) -> Rows:
        """The features that any fit selected, the most important first."""
        keys = [
            np.nan_to_num(self.values[name])
            for name in ("fold_rate", "stability_rate")
            if name in self.values
        ]
        keys += [self.values["importance"], self.values["selected"]]
        return np.lexsort(-np.array(keys))[: int(np.any(keys, axis=0).sum())]

    def rows(self) -> Iterator[Record]:
        """The rows of support.csv."""
        values = {name: each[self.listed] for name, each in self.values.items()}
        if grid := self.data.grid:
            values |= zip("xyz", grid.positions()[self.listed].round(3).T, strict=True)
        table = np.column_stack(list(values.values())).tolist()
        for column, cells in zip(self.listed.tolist(), table, strict=True):
            block = {"block": self.data.blocks[column]} if self.data.blocks else {}
            yield {
                "feature": self.data.features[column],
                **dict(zip(values, cells, strict=True)),
                **block,
                **self._directions.get(column, {}),
                **self._name(column),
                **self._group(column),
            }

    @cached_property
    def _directions(self) -> dict[int, Record]:
        """By column of the support: how it goes with the outcome, and the change in the model's output for
        one sd of it. Of many classes, both are for the class that it marks: the one that it goes with
        most."""
        if not len(self.columns):
            return {}
        design, outputs = self.result.final.design, self.data.family.output_names
        alone = correlations(design, self.fit.support)
        changes = (self.fit.weights(design) * self.fit.feature_sds(design)[:, None]).cpu().numpy()
        if len(outputs) > 1:  # each output less the mean of the others
            changes = (changes - changes.mean(1, keepdims=True)) * len(outputs) / (len(outputs) - 1)
        found: dict[int, Record] = {}
        for place, (column, output) in enumerate(
            zip(self.columns.tolist(), np.abs(alone).argmax(1), strict=True)
        ):
            marks = {"marks": outputs[output]} if len(outputs) > 1 else {}
            if column not in self.data.levels:
                sizes = {"effect": float(changes[place, output]), "correlation": float(alone[place, output])}
                found[column] = {**sizes, **marks}
        return found

    def _name(self, column: int) -> Record:
        names = self.data.display_names
        return {"name": names.get(self.data.features[column])} if names else {}

    @cached_property
    def _entered_with(self) -> dict[int, list[str]]:
        """By column, the groups that the final fit selected it with or, failing that, those of the folds'
        fits."""
        names: dict[int, list[str]] = {}
        for fits in ([each.tuned.fit for each in self.result.folds], [self.fit]):
            found = defaultdict(list)
            for name in dict.fromkeys(name for fit in fits for name in self._groups_of(fit)):
                for column in self.data.feature_groups[name].tolist():
                    found[column].append(name)
            # A reference feature of the final fit has no group.
            names = {
                column: own for column, own in names.items() if not self.values["selected"][column]
            } | found
        return names

    def _groups_of(self, fit: FittedModel) -> list[str]:
        return self.data.group_names([] if fit.groups is None else fit.groups.tolist())

    def _group(self, column: int) -> Record:
        if not self.data.feature_groups:
            return {}
        return {"group": "; ".join(self._entered_with.get(column, ())) or None}

    def group_rows(self) -> Iterator[Record]:
        """The rows of groups.csv: each group that any fit selected, the most important first."""
        final, folds = self._groups_of(self.fit), self.result.folds
        counts = Counter(name for each in folds for name in self._groups_of(each.tuned.fit))
        rows: list[Record] = []
        for name in dict.fromkeys([*final, *(name for name, _ in counts.most_common())]):
            features = self.data.whole(self.data.feature_groups[name])
            importance = self.values["importance"][features] if name in final else np.zeros(0)
            rows.append(
                {
                    "group": name,
                    "selected": int(name in final),
                    "features": len(features),
                    "features_selected": int(np.count_nonzero(importance)),
                    "importance": float(np.linalg.norm(importance)),
                    "fold_rate": counts[name] / len(folds) if folds else None,
                }
            )
        yield from sorted(rows, key=itemgetter("importance"), reverse=True)

    def substitute_rows(self) -> Iterator[Record]:
        """The rows of substitutes.csv: for each selected or stable feature, the others of its cluster."""
        if (stable := self.result.stable) is None:
            return
        picks = self.listed[(self.values["selected"] + self.values["stable"])[self.listed] > 0]
        for column in picks[np.isfinite(self.values["cluster"][picks])].tolist():
            number = int(self.values["cluster"][column])
            for other, correlation in stable.clusters[number - 1].substitutes(
                self.result.final.design, column
            ):
                yield {
                    "feature": self.data.features[column],
                    "substitute": self.data.features[other],
                    "correlation": correlation,
                    "cluster": number,
                    **self._name(other),
                }

    def level_rows(self) -> Iterator[Record]:
        """A linear model's coefficient for each value of each selected category."""
        spread = {name: self._spread(self.columns, each) for name, each in self.coefficients.items()}
        for column, level in self.data.levels.items() if spread else ():
            if self.values["selected"][self.data.owners[column]]:
                cells = {name: float(each[column]) for name, each in spread.items()}
                yield {"feature": self.data.features[column], "level": level, **cells, **self._name(column)}

    def effect_rows(self) -> Iterator[Record]:
        """The rows of environments.csv."""
        data = self.data
        if data.environments is None or not len(self.columns):
            return
        ranks = np.argsort(self.listed)[np.searchsorted(np.sort(self.listed), data.owners[self.columns])]
        columns, ranks = self.columns[ranks < MOST_EFFECTS], ranks[ranks < MOST_EFFECTS]
        found = list(effects(data, self.result.final.design, self.fit.support.new_tensor(columns)))
        for place in np.argsort(ranks, kind="stable"):
            for output, label in enumerate(data.family.output_names):
                for each in found:
                    effect = float(each.effect[place, output])
                    yield {
                        "feature": data.features[columns[place]],
                        "environment": each.environment,
                        "effect": effect,
                        "sign": float(np.sign(effect)),
                        "error": float(each.error[place, output]),
                        "alone": float(each.alone[place, output]),
                        "adjusted": int(each.adjusted),
                        "rows": each.rows,
                        "class": label,
                        "level": data.levels.get(columns[place]),
                        **self._name(columns[place]),
                    }


def pattern(tuned: Tuned[Predictor], data: Dataset, decimals: int | None) -> Pattern:
    """The features that each output of a fit needs."""
    supports = tuned.fit.supports_by_output(tuned.design, decimals)
    return [frozenset(data.whole(support.tolist()).tolist()) for support in supports]


def patterns(result: Result) -> Patterns:
    """The features of each fold's fit, for the model and each baseline."""
    decimals = result.spec.evaluation.overlap_decimals
    found = {
        model: {each.fold.name: pattern(each.tuned, result.data, decimals) for each in folds}
        for model, folds in models(result).items()
    }
    # A fold whose network had nothing to fit on has a linear model's several outputs.
    return {
        model: own
        if len(set(map(len, own.values()))) < 2
        else {name: [frozenset().union(*each)] for name, each in own.items()}
        for model, own in found.items()
    }


def overlap_rows(result: Result, found: Patterns) -> Iterator[Record]:
    """The rows of overlap.csv."""
    across = "environment" if result.spec.evaluation.kind == "per_environment" else "fold"
    for model, own in found.items():
        for (a, first), (b, second) in combinations(own.items(), 2):
            overlap, jaccard = agreement(first, second)
            yield {"model": model, "across": across, "a": a, "b": b, "overlap": overlap, "jaccard": jaccard}
