"""distributions.csv: the quartiles of the leading features, by outcome and environment."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..arrays import Floats, Rows
from ..data.dataset import Dataset
from ..evaluation.splits import in_order
from ..models.portable import Inputs
from .csv_files import Record
from .rule import input_kinds

FEATURES = 8
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def distribution_rows(
    data: Dataset, rows: Rows, seen: Floats, inputs: Inputs, leading: Sequence[str]
) -> Iterator[Record]:
    """`seen` holds these rows of the data as the model sees them. `leading` names its features, the most
    important first. Categories are passed over."""
    places = {name: place for place, name in enumerate(inputs.features) if place not in inputs.levels}
    kinds, (outcomes, labels) = input_kinds(inputs), data.family.outcome_groups(data.y[rows])
    sites = np.full(len(rows), "") if data.environments is None else data.environments[rows]
    for name in [name for name in leading if name in places][:FEATURES]:
        values = seen[:, places[name]]
        for site in in_order(sites):
            for code, label in enumerate(labels):
                if (own := values[(sites == site) & (outcomes == code) & ~np.isnan(values)]).size:
                    yield {
                        "feature": name,
                        "input": kinds[places[name]],
                        "environment": site,
                        "outcome": label,
                        "rows": len(own),
                        **dict(
                            zip(QUANTILES, np.quantile(own, list(QUANTILES.values())).tolist(), strict=True)
                        ),
                    }
