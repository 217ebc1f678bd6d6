import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sparsinv.errors import InputError
from sparsinv.spec.load import Draft, dump, shipped
from sparsinv.spec.reference import reference

LEAST = "data: {path: t.csv, target: y}\nmodel: {kind: elastic_net}\n"


def read(text, *settings, name="s.yaml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return Draft.read(name, settings)


def test_every_mistake_is_listed_with_its_line_key_and_fix(cli):
    Path("s.yaml").write_text(
        "sed: 1\ndata:\n  path: t.csv\n  traget: y\nmodel:\n  kind: elastic_net\n  l1: -1\n  l1: 2\n"
        "  ilc: {threshold: 3, order: first_mask}\nevaluation: {folds: many}\nbaselines: [laso]\n"
    )
    lines = cli("train", "s.yaml", "--set", "device=gpu", status=2).stderr.splitlines()
    expected = [
        ("line 1: sed", "Did you mean 'seed'?"),
        ("data.target", "required"),
        ("line 4: data.traget", "Did you mean 'target'?"),
        ("line 7: model.l1", "a number ≥ 0, or auto"),
        ("line 8: model.l1", "repeated key; it is also on line 7"),
        ("line 9: model.ilc.threshold", "from 0 to 1"),
        ("line 9: model.ilc.order", "mask_first"),
        ("line 10: evaluation.folds", "found 'many'; expected a whole number."),
        ("line 11: baselines.0", "Did you mean 'lasso'?"),
        ("--set device", "cuda:N"),
    ]
    assert len(lines) == 1 + len(expected)
    for place, fix in expected:
        assert any(place in line and fix in line for line in lines), (place, lines)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not a spec"),
        ("data: [1\n", "line 2: this is not YAML"),
        ("data: {confounds: [rot_[xyz]]}\n", "or brackets, as in ['rot_[xyz]']"),
        ("data:\n\tpath: x\n", "Indent with spaces"),
        (LEAST.replace("elastic_net", "easier"), "Did you mean 'easier_net'"),
        (LEAST.replace("kind: elastic_net", "kind: spinn, l2: 1"), "model.l2: unknown key"),
        (LEAST.replace("{kind: elastic_net}", "spinn"), "expected keys with values"),
        (LEAST + "name: ../up\n", "no slash"),
        (LEAST + "evaluation: {column: f}\n", "Set kind: column"),
        (LEAST + "sweep: {model.l3: [1]}\n", "line 3: model.l3: unknown key"),
        (LEAST + "sweep: {model.l1: [1, -1]}\n", "line 3: model.l1: found '-1'"),
        ("data: {kind: synthetic, generator: spiral}\nmodel: {kind: spinn}", "Did you mean 'spirals'"),
        ("a: &a [*a]", "more than 500,000 values"),
        ("a: " + "[" * 50 + "]" * 50, "levels deep"),
        (
            "k0: &k0 [a, a]\n" + "".join(f"k{i + 1}: &k{i + 1} [*k{i}, *k{i}]\n" for i in range(40)),
            "more than 500,000",
        ),
        (
            LEAST
            + "sweep: {"
            + ", ".join(f"{key}: {list(range(200))}" for key in ("seed", "model.l1"))
            + "}",
            "40,000 runs",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_wrong_specs_are_refused(text, message):
    with pytest.raises(InputError) as caught:
        read(text).spec()
    assert message in str(caught.value)


def test_scalars_take_their_type_from_their_key():
    spec = read(
        "data: {path: t.csv, target: no, id: on, drop: [010, 1.50], where: {yes: [None, 007]}}\n"
        "model: {kind: elastic_net, l1: 1e-4, l2: 1E3, ilc: {rescale: yes}}\n"
    ).spec()
    assert (spec.data.target, spec.data.id, spec.data.drop) == ("no", "on", ["010", "1.50"])
    assert spec.data.where == {"yes": ["None", "007"]}
    assert (spec.model.l1, spec.model.l2, spec.model.ilc.rescale) == (1e-4, 1000, True)
    assert read(dump(spec)).spec() == spec


def test_paths_start_from_the_spec_or_from_the_working_folder():
    draft = read(LEAST + "sweep: {data.test: [a.csv]}", name="sub/mine.yaml")
    assert (draft.spec().name, draft.spec().data.path) == ("mine", Path("sub/t.csv").resolve())
    assert draft.points()[0].spec.data.test == Path("sub/a.csv").resolve()
    assert read(LEAST, "data.path=u.csv", name="sub/mine.yaml").spec().data.path == Path("u.csv").resolve()


@pytest.mark.parametrize("kind", ["nifti", "bids"])
def test_the_files_of_an_atlas_start_from_the_spec(kind):
    text = LEAST.replace("target: y", f"target: y, kind: {kind}, atlas: a.nii, region_names: a.tsv")
    data = read(text, name="sub/mine.yaml").spec().data
    assert (data.atlas, data.region_names) == (Path("sub/a.nii").resolve(), Path("sub/a.tsv").resolve())


def test_set_reaches_new_sections_and_pins_a_swept_key():
    text = LEAST + "sweep: {model.l1: [1, 2], seed: [0, 1, 2]}"
    points = read(
        text, "model.ilc.threshold=0.4", "model.hidden=[3, 2]", "model.l1=5", "sweep.seed=[7]"
    ).points()
    assert [point.values for point in points] == [{"seed": 7}]
    model = points[0].spec.model
    assert (model.l1, model.hidden, model.ilc.threshold) == (5, [3, 2], 0.4)


@pytest.mark.parametrize("name", shipped())
def test_shipped_specs_are_valid_and_open_with_their_command(name):
    assert Draft.read(name).spec().name == name
    text = shipped()[name].read_text()
    assert text.startswith("# ") and (f"sparsinv train {name}" in text or f"sparsinv sweep {name}" in text)


words = st.sampled_from(
    ["data", "model", "kind", "sweep", "ilc", "spinn", "l1", "path", "model.l1", "synthetic", "auto"]
)
values = st.recursive(
    st.none() | words | st.text(max_size=4) | st.floats() | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(words, values, max_size=3), st.text(max_size=12), words, values)
def test_any_text_is_a_spec_or_the_projects_own_error(extra, tail, key, value):
    for text in (yaml.safe_dump(yaml.safe_load(LEAST) | extra), LEAST + tail):
        for settings in ([], [f"{key}={value}"], [f"model.{key}={value}"]):
            try:
                spec = read(text, *settings).spec()
            except InputError as error:
                assert str(error)
            else:
                assert read(dump(spec)).spec().model == spec.model


def test_the_reference_page_is_current():
    assert (Path(__file__).parents[2] / "docs/spec.md").read_text(encoding="utf-8") == reference()


def test_help_and_a_bad_spec_do_not_import_torch():
    Path("bad.yaml").write_text("modle: 1")
    for arguments, status in ((["--help"], 0), (["train", "bad.yaml"], 2)):
        command = [sys.executable, "-X", "importtime", "-m", "sparsinv.cli", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == status
        assert not {"torch", "pandas", "numpy"} & {
            line.rpartition("| ")[2].strip() for line in result.stderr.splitlines()
        }
