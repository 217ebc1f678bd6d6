"""distributions.csv: the quartiles of the leading features, by outcome and environment."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..arrays import Floats, Rows
from ..data.dataset import Dataset
from ..evaluation.splits import in_order
from ..models.portable import Inputs
from .csv_files import Record

FEATURES = 8
QUANTILES = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}


def distribution_rows(
    data: Dataset, rows: Rows, x: Floats, inputs: Inputs, leading: Sequence[str]
) -> Iterator[Record]:
    """`x` holds these rows as `PortableModel.predict` takes them. `leading` names the model's features, the
    most important first. Categories are passed over."""
    places = {name: place for place, name in enumerate(inputs.features) if place not in inputs.levels}
    outcomes, labels = data.family.outcome_groups(data.y[rows])
    sites = np.full(len(rows), "") if data.environments is None else data.environments[rows]
    for name in [name for name in leading if name in places][:FEATURES]:
        values = x[:, places[name]]
        is_amount = inputs.normalize in ("cpm", "clr") and inputs.pools[places[name]] >= 0
        for code, label in enumerate(labels):
            for site in in_order(sites):
                if (own := values[(sites == site) & (outcomes == code) & ~np.isnan(values)]).size:
                    yield {
                        "feature": name,
                        "unit": inputs.normalize if is_amount else "value",
                        "environment": site,
                        "outcome": label,
                        "rows": len(own),
                        **dict(
                            zip(QUANTILES, np.quantile(own, list(QUANTILES.values())).tolist(), strict=True)
                        ),
                    }
