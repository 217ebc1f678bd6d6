"""`make cohorts`: the tables on environments in docs/results.md and docs/performance.md.

Name cases to run only those.
"""

from statistics import fmean, median
from tempfile import NamedTemporaryFile

import numpy as np
import pandas as pd
from harness import data_folder
from studies import heading, line, main, trained

SEEDS = range(2000, 2050)  # none of them was used in developing the search
SEARCH = {"kind": "invariant_search"}


def recovery(label, model, metric="mse", environments=None, seeds=SEEDS, **source):
    runs = []
    for seed in seeds:
        sites = {"environments": environments[seed % len(environments)]} if environments else {}
        runs.append(trained(data={"kind": "synthetic", **source, **sites}, model=model, seed=seed))
    scores = [{name: each.mean for name, each in run.own_scores.items()} for run in runs]
    exact = sum(each.get("support_precision") == each["support_recall"] == 1 for each in scores)
    means = (fmean(each[name] for each in scores) for name in ("n_selected", metric))
    line(label, f"{exact} of {len(runs)}", *means, median(run.about.seconds["model"] for run in runs))


def generators():
    heading("fit", "exact", "features", "MSE, shortcuts reversed", "seconds")
    for generator in ("eills", "same_sign"):
        recovery(f"{generator}, search", SEARCH, generator=generator)
        recovery(
            f"{generator}, search, p = 20,000", SEARCH, generator=generator, columns=20_000, test_rows=200
        )
        recovery(f"{generator}, lasso", {"kind": "elastic_net", "l2": 0}, generator=generator)
        masked = {"kind": "elastic_net", "ilc": {"threshold": 1}}
        recovery(f"{generator}, ElasticNet+ILC", masked, seeds=SEEDS[:10], generator=generator)


def structural():
    heading("fit", "exact", "features", "MSE or accuracy, children reversed", "seconds")
    for classes, metric in ((0, "mse"), (2, "accuracy")):
        for name, model in (("search", SEARCH), ("lasso", {"kind": "elastic_net", "l2": 0})):
            keys = {"generator": "structural", "classes": classes, "seeds": range(2000, 2100)}
            recovery(f"{classes or 'no'} classes, {name}", model, metric, [2, 3, 4, 5], **keys)


def sachs():
    """Each protein in turn is the outcome, on the logarithms."""

    table, edges = (pd.read_csv(data_folder() / f"cohorts/{name}.csv") for name in ("sachs", "sachs_edges"))
    proteins, reference = (
        list(table.columns.drop("condition")),
        set(zip(edges.cause, edges.effect, strict=True)),
    )
    heading("model", "selected", f"parents (of {len(reference)})", "children", "neither", "empty supports")
    with NamedTemporaryFile(suffix=".csv") as file:
        np.log(table[proteins]).assign(condition=table.condition).to_csv(file.name, index=False)
        for label, model in (
            ("search", SEARCH),
            ("search, γ = 2", SEARCH | {"gamma": 2}),
            ("lasso", {"kind": "elastic_net", "l2": 0}),
        ):
            pairs = set()
            for protein in proteins:
                source = {"path": file.name, "target": protein, "environment": "condition"}
                run = trained(data=source, model=model, evaluation={"kind": "none"})
                pairs |= {(row["feature"], protein) for row in run.support if row["selected"]}
            parents, children = pairs & reference, pairs & {edge[::-1] for edge in reference}
            empty = len(set(proteins) - {protein for _, protein in pairs})
            line(label, len(pairs), len(parents), len(children), len(pairs - parents - children), empty)


if __name__ == "__main__":
    main(generators, structural, sachs)
