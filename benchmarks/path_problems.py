"""The inputs of benchmarks/paths.py: real studies, and generated ones that are hard in different ways."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from harness import data_folder
from sklearn.model_selection import KFold, StratifiedKFold

from sparsinv.data.dataset import Dataset
from sparsinv.data.feature_groups import with_groups
from sparsinv.evaluation.splits import inner_folds
from sparsinv.evaluation.tuning import Task
from sparsinv.families.cox import survival_outcomes

NOT_FEATURES = ["sample", "samples", "cohort", "study"]
OUTCOMES = ("outcome", "type", "condition", "y")


@dataclass(frozen=True)
class Problem:
    family: str
    x: np.ndarray
    y: np.ndarray  # for survival, [rows, (time, event)]
    features: list[str]
    groups: dict[str, np.ndarray] | None = None
    #: Each row's inner fold, or −1 for the fifth of the rows that is held out.
    folds: np.ndarray | None = None

    def dataset(self):
        y, keys = self.y, {"feature_groups": self.groups or {}}
        if self.family == "cox":
            y, keys["task"] = survival_outcomes(y[:, 0], y[:, 1] > 0), "survival"
        elif self.family != "gaussian":
            keys["classes"] = [str(label) for label in range(y.max() + 1)]
        return Dataset(self.x, y, self.features, [], **keys)

    def prepared(self):
        """With its folds, and with its varying features and a numeric outcome standardised."""
        strata = {"gaussian": None, "cox": self.y[..., -1]}.get(self.family, self.y)
        splitter = (KFold if strata is None else StratifiedKFold)(5, shuffle=True, random_state=0)
        train, _ = next(splitter.split(self.x, strata))
        folds, task = np.full(len(self.y), -1), Task(np.arange(len(train)), (0, 0))
        # The inner folds that an estimator makes.
        own = replace(self, x=self.x[train], y=self.y[train]).dataset()
        for at, fold in enumerate(inner_folds(own, task.rows, 5, task.seed(0))):
            folds[train[fold.test]] = at
        x = np.nan_to_num((self.x - np.nanmean(self.x[train], 0)) / np.nanstd(self.x[train], 0))
        y = (self.y - self.y[train].mean()) / self.y[train].std() if self.family == "gaussian" else self.y
        varying = x[train].any(0)
        features = np.array(self.features)[varying].tolist()
        return replace(self, x=np.ascontiguousarray(x[:, varying]), y=y, features=features, folds=folds)


def study(name, groups=None):
    """Counts and abundances are taken as logarithms. Classes with too few samples for the folds are left
    out."""
    table = pd.read_csv(next(data_folder().glob(f"*/{name}.csv*"))).drop(
        columns=NOT_FEATURES, errors="ignore"
    )
    if "event" in table:
        family, y = "cox", np.column_stack([table.pop("time"), table.pop("event")]).astype(float)
    elif (outcome := table.pop(next(each for each in OUTCOMES if each in table))).nunique() > 20:
        family, y = "gaussian", outcome.to_numpy(float)
    else:
        usable = outcome.map(outcome.value_counts()) >= 7
        table, y = table[usable], np.unique(outcome[usable], return_inverse=True)[1]
        family = "binomial" if y.max() == 1 else "multinomial"
    x = table.to_numpy(float)
    if name.endswith(("counts", "species")):
        x = np.log2(1 + 1e6 * x / x.sum(1, keepdims=True))
    with np.errstate(invalid="ignore", divide="ignore"):
        return _grouped(Problem(family, x, y, list(table.columns)).prepared(), groups)


def generated(family, rows, columns, groups=None, shape="plain"):
    """The first 30 features matter. Each feature shares a fifth of its variance with 20 hidden factors."""
    random = np.random.default_rng(0)
    shared = 0.9 if shape == "correlated" else 0.2
    factors = random.normal(size=(rows, 20)) @ random.normal(size=(20, columns)) / 20**0.5
    own = (
        random.standard_t(3, (rows, columns)) if shape == "heavy tails" else random.normal(size=factors.shape)
    )
    x = shared**0.5 * factors + (1 - shared) ** 0.5 * own
    if shape == "rare features":
        x = (x > 1.9).astype(float)
    score = x[:, :30] @ random.normal(size=(30, 4))
    score *= (20 if shape == "nearly separable" else 1.5) / score.std(0)
    if family == "cox":
        time, end = random.exponential(np.exp(-score[:, 0])), random.exponential(2, rows)
        y = np.column_stack([np.minimum(time, end), time <= end])
    elif family == "gaussian":
        y = score[:, 0] + random.normal(size=rows)
    elif family == "binomial":
        y = (score[:, 0] + random.logistic(size=rows) > 0).astype(np.int64)
    else:
        y = (score + random.gumbel(size=score.shape)).argmax(1)
    with np.errstate(invalid="ignore", divide="ignore"):
        return _grouped(Problem(family, x, y, [f"x{at}" for at in range(columns)]).prepared(), groups)


def _grouped(problem, groups):
    """`groups` is a number of adjacent features, or `Reactome`."""
    columns = np.arange(len(problem.features))
    if groups == "Reactome":
        path = data_folder() / "formats/reactome_v7.2.symbols.gmt.gz"
        data = with_groups(Dataset(problem.x, problem.y, problem.features, []), path)
        return replace(problem, groups=data.feature_groups)
    if groups:
        return replace(problem, groups={str(at): columns[at : at + groups] for at in columns[::groups]})
    return problem


def _studies(*names, groups=None):
    how = {None: "", "Reactome": ", Reactome"}.get(groups, f", groups of {groups}")
    return {name + how: partial(study, name, groups) for name in names}


def _generated(*cases, groups=None):
    how = f", groups of {groups}" if groups else ""
    return {
        ", ".join(["generated", *shape]) + f"{how} ({family}, {rows} × {columns})": partial(
            generated, family, rows, columns, groups, *shape
        )
        for family, rows, columns, *shape in cases
    }


PROBLEMS = {
    "cox": _studies("mcl", "breast_nki295", "dlbcl_lenz", "icb_melanoma", "breast_3")
    | _generated(("cox", 100, 200), ("cox", 500, 20_000), ("cox", 1500, 2000), ("cox", 10_000, 200)),
    "groups": _studies("tb_rnaseq_counts", "breast_3", groups="Reactome")
    | _studies("riboflavin", "prostate_singh", "dlbcl_lenz", "abide_age", "crc_species", groups=10)
    | _generated(
        ("gaussian", 100, 200),
        ("gaussian", 190, 2000),
        ("binomial", 190, 2000),
        ("binomial", 500, 20_000),
        ("gaussian", 10_000, 500),
        groups=10,
    ),
    "lasso": _studies("riboflavin", "abide_age", "abide_sex", "gas_drift", "crc_species", "ibd_16s_counts")
    | _studies(
        "ibd_cd_vs_uc_16s_counts", "breast_er", "breast_grade", "prostate_tumour", "prostate_metastasis"
    )
    | _studies("icb_melanoma_response", "tb_rnaseq_counts", "colon_alon", "breast_gravier", "leukemia_golub")
    | _studies("prostate_singh", "srbct_khan", "sarcoma_nakayama")
    | _generated(
        ("gaussian", 500, 50_000),
        ("gaussian", 1250, 1000),
        ("binomial", 3000, 5000),
        ("gaussian", 20_000, 300),
        ("gaussian", 500, 2000, "correlated"),
        ("gaussian", 500, 2000, "heavy tails"),
        ("binomial", 1000, 2000, "rare features"),
        ("binomial", 1000, 200, "nearly separable"),
        ("binomial", 20_000, 300),
        ("multinomial", 1400, 300),
    ),
}
