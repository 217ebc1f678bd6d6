"""`model.groups`, from the spec to support.csv."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import GIVEN, SMALL, about, dataset, ignore, mean, selected, table, write

from sparsinv import ElasticNetILCRegressor
from sparsinv.methods.method import Request
from sparsinv.methods.penalised import Penalised
from sparsinv.methods.registry import method_for
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor
from sparsinv.spec.run import Spec

FIVES = {f"set{at}": [f"g{5 * at + place}" for place in range(5)] for at in range(8)}
#: The second shares two features with the first. The last ten features are in no group.
OVERLAPPING = {name: FIVES[name] for name in list(FIVES)[:6]} | {"set1": ["g3", "g4", *FIVES["set1"]]}


def in_groups(rows=80, columns=40, matter=5, seed=0):
    """The first features matter, equally."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    return x, x[:, :matter] @ np.resize([1, -1], matter) / matter**0.5 + 0.5 * random.normal(size=rows)


def gmt(groups, path="sets.gmt"):
    Path(path).write_text("".join("\t".join([name, "", *own]) + "\n" for name, own in groups.items()))
    return path


def is_whole(run, groups):
    """Whether the support is the named groups and features that stand alone."""
    rows = table(run, "support").query("selected == 1")
    names = {name for cell in rows.group.dropna() for name in cell.split("; ")}
    inside = {feature for own in groups.values() for feature in own}
    return set(rows.feature) & inside == {feature for name in names for feature in groups[name]}


@pytest.mark.parametrize("kind", GIVEN)
def test_overlapping_groups_enter_whole_and_the_saved_model_predicts(train, cli, kind):
    x, y = in_groups(200)
    write(x[:120], y[:120])
    write(x[120:], y[120:], "test.csv")
    run = train(model=GIVEN[kind] | {"groups": gmt(OVERLAPPING)}, data={"test": "test.csv"})
    assert set(FIVES["set0"]) <= selected(run) and is_whole(run, OVERLAPPING)
    assert "group(s) of features" in train.result.stdout and "set0" in train.result.stdout
    assert table(run, "groups").group[0] == "set0" and mean(run, "r2") > 0.55
    cli("predict", run, "test.csv", "--out", "again.csv")
    np.testing.assert_allclose(
        table(Path(), "again").prediction, table(run, "predictions").prediction, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["hidden", "spinn", "sier_net"])
def test_groups_of_one_feature_leave_a_network_as_it_is(kind):
    x, y = in_groups(40, 8)
    model = Spec.model_validate(
        {"data": {"path": "x", "target": "y"}, "model": GIVEN[kind] | {"epochs": 60}}
    ).model
    data = dataset(x, y, feature_groups={str(at): np.array([at]) for at in range(8)})
    predicted = []
    for grouping in (None, 0.0):
        design = Preprocessor(data, torch.device("cpu"), Pipeline()).for_model("none", None, grouping)(
            data.train
        )
        (fit,) = method_for(model).fit([Request(design, Penalised(), (0,))], ignore)
        predicted.append(fit.on(design.matrix, design.rows))
    np.testing.assert_allclose(*predicted, atol=1e-4)


def test_three_planted_groups_among_two_hundred_are_found():
    x, y = in_groups(150, 2000, 30)
    estimator = ElasticNetILCRegressor(groups=np.arange(2000) // 10).fit(x, y)
    assert estimator.get_support()[:30].all() and {"0", "1", "2"} <= set(estimator.selected_groups_)
    assert set(np.argsort(-estimator.feature_importances_)[:25]) < set(range(30))


@pytest.mark.parametrize("outcome", ["number", "classes", "survival"])
@pytest.mark.parametrize("has_signal", [True, False])
def test_groups_find_a_signal_of_each_type_and_none_in_noise(train, outcome, has_signal):
    x, score = in_groups(240)
    score = score if has_signal else in_groups(240, seed=1)[1]
    y = {"number": score, "classes": np.digitize(score, [-0.5, 0.5]), "survival": np.exp(-score)}[outcome]
    event = {"dead": np.arange(240) % 4 > 0} if outcome == "survival" else {}
    write(x, y, **event)
    keys = {"data": dict.fromkeys(["event"] if event else [], "dead"), "evaluation": {"folds": 2}}
    run = train(model={"kind": "elastic_net", "l2": 0, "groups": OVERLAPPING}, **keys)
    assert (about(run)["verdicts"]["chance"] == "better") == has_signal
    assert not has_signal or (set(FIVES["set0"]) <= selected(run) and is_whole(run, OVERLAPPING))


@pytest.mark.parametrize("model", [SMALL["elastic_net"], GIVEN["elastic_net"], GIVEN["spinn"]])
@pytest.mark.parametrize(("cap", "size"), [(14, 11), (4, 4)])
def test_a_cap_takes_whole_groups_unless_they_could_never_fit(train, model, cap, size):
    write(*in_groups(120, matter=10))
    keys = {"data": {"keep": ["g39"]}, "evaluation": {"kind": "none"}}
    run = train(
        model=model | {"groups": FIVES | {"set7": ["g35"], "set8": ["g39"]}, "max_features": cap}, **keys
    )
    grouped = selected(run) - {"g35", "g36", "g37", "g38"}
    assert len(selected(run)) <= cap and len(grouped) == size
    assert "g39" in grouped and grouped - {"g39"} <= {*FIVES["set0"], *FIVES["set1"]}


def test_the_smallest_good_panel_names_its_groups(train):
    write(*in_groups(120, matter=10))
    run = train(
        model={"kind": "elastic_net", "groups": FIVES, "max_features": "auto"}, evaluation={"kind": "none"}
    )
    assert selected(run) == {*FIVES["set0"], *FIVES["set1"]} and is_whole(run, FIVES)


def test_the_smallest_good_panel_keeps_a_group_whole_though_one_feature_would_do(train):
    write(*in_groups(120, matter=1))
    run = train(
        model={"kind": "elastic_net", "groups": FIVES, "max_features": "auto"},
        evaluation={"folds": 2, "sizes": "auto"},
    )
    assert selected(run) == set(FIVES["set0"]) and table(run, "sizes").features.min() == 5


@pytest.mark.parametrize("kind", ["elastic_net", "spinn"])
def test_a_ranked_panel_holds_whole_groups(train, kind):
    x, y = in_groups(120)
    write(x, (y > 0).astype(int), site=np.resize(["a", "b", "c"], 120))
    model = SMALL[kind] | {"groups": OVERLAPPING, "max_features": 16}
    run = train(
        model=model,
        data={"environment": "site"},
        preprocess={"normalize": "panel"},
        evaluation={"kind": "none"},
    )
    rows = table(run, "support").query("selected == 1").set_index("feature")
    assert len(rows) <= 16 and rows.group[FIVES["set0"]].str.contains("set0").all()
    assert rows.query("importance == 0").group.isna().all()


@pytest.mark.parametrize("kind", ["elastic_net", "hidden"])
def test_the_mask_keeps_out_a_group_whose_sign_differs_between_environments(train, kind):
    x, y = in_groups(400)
    sites = np.arange(400) % 4
    x[:, 5:10] += np.where(sites > 0, 1, -1)[:, None] * y[:, None]
    write(x, y, site=np.array(list("abcd"))[sites])
    importance = []
    for threshold in (0, 1):
        model = GIVEN[kind] | {"groups": FIVES, "ilc": {"threshold": threshold, "start": 0}}
        run = train(f"run{threshold}", model=model, data={"environment": "site"}, evaluation={"kind": "none"})
        importance.append(table(run, "groups").set_index("group").importance)
    assert importance[1].idxmax() == "set0" and importance[1].get("set1", 0) < 0.5 * importance[0]["set1"]


def test_stability_selection_finds_whole_groups(train):
    write(*in_groups(200, 200, matter=20))
    groups = {f"set{at}": [f"g{5 * at + place}" for place in range(5)] for at in range(40)}
    run = train(
        model={"kind": "elastic_net", "groups": groups}, stability={"splits": 5}, evaluation={"kind": "none"}
    )
    rows = table(run, "support")
    assert set(rows.query("stable == 1").feature) == {f"g{at}" for at in range(20)}
    assert (rows.groupby("group").stability_rate.nunique() == 1).all()


@pytest.mark.parametrize(
    ("keys", "together"),
    [({}, True), ({"l1": 0.1, "l2": 0}, False), ({"l1": 0.1, "l2": 0, "groups": {"a": "g0"}}, True)],
)
def test_a_category_is_a_group_unless_the_spec_fixes_the_plain_objective(train, keys, together):
    x, y = in_groups(200, 6)
    colours = np.resize(["red", "green", "blue", "grey", "pink"], 200)
    write(x, y + 2 * (colours == "red"), colour=colours)
    run = train(model={"kind": "elastic_net", **keys}, evaluation={"kind": "none"})
    coefficients = table(run, "levels").coefficient
    assert coefficients.any() and coefficients.all() == together


def test_members_are_matched_by_display_name_and_counted(train):
    write(*in_groups())
    pd.DataFrame({"probe": [f"g{at}" for at in range(10)], "symbol": [*"AABBC", "C /// D", *"EFGH"]}).to_csv(
        "names.csv", index=False
    )
    groups = {
        "first": ["a", "B", "C", "absent"],
        "same": ["A", "B", "C"],
        "second": ["D", "g20"],
        "none": ["Z"],
    }
    run = train(model=GIVEN["elastic_net"] | {"groups": gmt(groups)}, data={"names": "names.csv"})
    notes = " ".join(about(run)["notes"])
    assert "6 of the 8 members" in notes and "2 of the 4 groups" in notes and "7 of the 40 features" in notes
    assert set(table(run, "support").query("group.str.contains('first', na=False)").feature) == {
        f"g{at}" for at in range(6)
    }


def test_a_table_a_gmt_file_and_an_estimators_groups_give_one_fit(train):
    x, y = in_groups()
    write(x, y)
    pairs = [(feature, name) for name, own in OVERLAPPING.items() for feature in own]
    pd.DataFrame([*pairs, ("g39", "")], columns=["feature", "group"]).to_csv("groups.csv", index=False)
    runs = [
        train(out, model=GIVEN["elastic_net"] | {"groups": path})
        for out, path in (("a", "groups.csv"), ("b", gmt(OVERLAPPING)))
    ]
    pd.testing.assert_frame_equal(*(table(run, "support") for run in runs))
    numbers = {name: [int(feature[1:]) for feature in own] for name, own in OVERLAPPING.items()}
    estimator = ElasticNetILCRegressor(l1=0.03, l2=0.01, groups=numbers).fit(x, y)
    rows = table(runs[0], "support")
    np.testing.assert_allclose(estimator.coef_[rows.feature.str[1:].astype(int)], rows.coefficient, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("absent.gmt", None, "is not a file"),
        ("sets.gmt", "", "lists no group"),
        ("sets.gmt", "a\t\tg0\nb g1 g2\n", "line 2"),
        ("sets.gmt", "a\t\tTP53\n", "data.names"),
        ("groups.csv", "gene,pathway\ng0,a\n", "needs the columns 'feature' and 'group'"),
    ],
)
def test_a_wrong_file_of_groups_is_explained(train, name, text, message):
    write(*in_groups())
    if text is not None:
        Path(name).write_text(text)
    train(model={"kind": "elastic_net", "groups": name}, status=2)
    assert message in " ".join(train.result.stderr.split())


def test_a_sweep_compares_groups_with_none_and_notices_a_changed_file(cli):
    write(*in_groups())
    Path("spec.yaml").write_text(
        "data: {path: table.csv, target: y}\nmodel: {kind: elastic_net, l2: 0}\nbaselines: []\n"
        "evaluation: {folds: 2}\nsweep: {model.groups: [null, sets.gmt], model.l1: [0.2, 0.3]}\n"
    )
    runs = []
    for groups in (FIVES, OVERLAPPING):
        gmt(groups)
        cli("sweep", "spec.yaml", "--out", "sweep", "--jobs", 1)
        runs.append(table(Path("sweep"), "sweep").run.astype(str).tolist())
    assert runs[0][:2] == runs[1][:2] and not set(runs[0][2:]) & set(runs[1][2:])
    assert ["group" in table(Path("sweep/runs", run), "support") for run in runs[1]] == [
        False,
        False,
        True,
        True,
    ]
