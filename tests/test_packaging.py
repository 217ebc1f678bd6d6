import ast
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent.parent
FLOW = [
    "errors",
    "grouping",
    "arrays",
    "constants",
    "limits",
    "device",
    "settings",
    "cores",
    "compiling",
    "spec",
    "families",
    "data",
    "preprocess",
    "penalties",
    "solvers",
    "models",
    "methods",
    "evaluation",
    "inference",
    "study",
    "runs",
    "sweeps",
    "report",
    "estimators",
]


def test_the_package_list_matches_the_tree():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {
        ".".join(("sparsinv", *path.parent.parts[len(ROOT.parts) + 1 :]))
        for path in ROOT.glob("core/**/*.py")
    }
    assert set(listed) == found | {"sparsinv.cli", "sparsinv.specs"}


def test_each_step_imports_only_earlier_ones_and_core_has_no_terminal():
    for path in ROOT.glob("core/*/**/*.py"):
        step, *below = path.relative_to(ROOT / "core").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(below) + 1 and node.module:
                assert FLOW.index(node.module.split(".")[0]) < FLOW.index(step), path
            elif isinstance(node, ast.ImportFrom | ast.Import):
                modules = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                assert not {name.split(".")[0] for name in modules} & {"rich", "typer", "core", "cli"}, path


def test_a_wheel_runs_a_shipped_spec_by_name():
    for name in ("core", "cli", "specs"):
        shutil.copytree(ROOT / name, Path("source") / name)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    build = "from setuptools.build_meta import build_wheel; build_wheel('../dist')"
    subprocess.run([sys.executable, "-c", build], cwd="source", check=True, capture_output=True)
    zipfile.ZipFile(next(Path("dist").glob("*.whl"))).extractall("site")
    assert {path.name for path in Path("site").iterdir() if path.suffix != ".dist-info"} == {"sparsinv"}
    code = "import sparsinv.cli.app as m; assert '/site/' in m.__file__; m.app()"
    small = ["data.rows=60", "model={kind: invariant_search}", "baselines=[]"]
    command = [sys.executable, "-c", code, "train", "demo", *(f"--set={each}" for each in small)]
    subprocess.run(command, cwd="site", check=True, capture_output=True)
    subprocess.run([sys.executable, "-c", code, "report"], cwd="site", check=True, capture_output=True)
    assert Path("site/outputs/demo/report.html").is_file()


def undocumented():
    """Public classes, functions and methods without a docstring. A method may inherit one."""
    paths = [path for folder in ("core", "cli") for path in ROOT.glob(f"{folder}/**/*.py")]
    for path in paths:
        parts = path.relative_to(ROOT).with_suffix("").parts
        name = ".".join(("sparsinv", *parts[parts[0] == "core" :])).removesuffix(".__init__")
        tree = ast.parse(path.read_text())
        if not ast.get_docstring(tree):
            yield name
        for node in filter(is_public, tree.body):
            if not ast.get_docstring(node):
                yield f"{name}.{node.name}"
            for method in filter(is_public, node.body if isinstance(node, ast.ClassDef) else ()):
                bases = getattr(import_module(name), node.name).__mro__
                if not any(getattr(vars(base).get(method.name), "__doc__", None) for base in bases):
                    yield f"{name}.{node.name}.{method.name}"


def is_public(node):
    return isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_")


def test_public_definitions_have_docstrings():
    assert not list(undocumented())
