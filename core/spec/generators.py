"""`data.kind: synthetic`: each generator's own keys."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from .base import Count, Source
from .images import Smoothing


class Generated(Source):
    """A generator that draws its own test rows."""

    kind: Literal["synthetic"] = "synthetic"
    test_rows: int = Field(
        1000, ge=0, description="Fresh rows to score on. With 0, the training rows are split."
    )


class ShortcutRows(Generated):
    """Weak columns that always tell the class, and strong ones that change from row to row."""

    generator: Literal["shortcut_rows"] = "shortcut_rows"
    rows: Count = Field(1000, description="Training rows.")
    columns: Count = Field(1000, description="Features.")
    invariant: Count = Field(5, description="Fixed columns that are set to 0.3·y.")
    shortcuts: int = Field(
        5, ge=0, description="Columns, drawn afresh for each row, that are set to 3·y + noise."
    )


class ShortcutZeros(Generated):
    """As `shortcut_rows`, but on a background of zeros, and with no shortcut in the test rows."""

    generator: Literal["shortcut_zeros"] = "shortcut_zeros"
    rows: Count = Field(1000, description="Training rows.")
    columns: Count = Field(1000, description="Features.")
    invariant: Count = Field(1, description="Fixed columns that are set to 0.3·y.")
    shortcuts: int = Field(1, ge=0, description="Columns, drawn afresh for each row, that are set to 3·y.")


class Probit(Generated):
    """y = 1[Xβ + ε > 0], with weak invariant columns and strong ones whose effect changes from row to row."""

    generator: Literal["probit"] = "probit"
    rows: Count = Field(1000, description="Training rows.")
    columns: Count = Field(100, description="Features.")
    invariant: Count = Field(5, description="Fixed columns with a coefficient of 1.")
    shortcuts: int = Field(
        1, ge=0, description="Columns, drawn afresh for each row, with a coefficient of 3."
    )


class Spirals(Generated):
    """Two spirals, and columns that give the class away differently in each environment."""

    generator: Literal["spirals"] = "spirals"
    rows: Count = Field(1024, description="Training rows in each environment.")
    environments: Count = Field(16, description="Training environments.")
    shortcuts: int = Field(16, ge=0, description="Columns that hold the environment's signature.")


class SpinnSimulation(Generated):
    """A smooth function of six uniform columns."""

    generator: Literal["spinn_simulation"] = "spinn_simulation"
    rows: Count = Field(1000, description="Training rows.")
    columns: int = Field(1000, ge=6, description="Features. With 6, only the true ones are left.")
    noise: float = Field(0.865, ge=0, description="The noise's sd.")


class Interaction(Generated):
    """x₁x₂ + sin(x₃ + x₄) on normal columns. x₁ and x₂ have no marginal effect."""

    generator: Literal["interaction"] = "interaction"
    rows: Count = Field(1000, description="Training rows.")
    columns: int = Field(200, ge=4, description="Features.")
    noise: float = Field(0.6, ge=0, description="The noise's sd.")


class Screening(Generated):
    """Four uniform columns that matter, each with a correlated twin that does not."""

    generator: Literal["screening"] = "screening"
    rows: Count = Field(500, description="Training rows.")
    rho: float = Field(0.0, ge=0, le=1, description="The share of each twin that is its original.")
    function: Literal["code", "slide"] = Field(
        "code", description="`code` is sin(2x₁+2x₂) + 5x₃·abs(x₄−0.25); `slide` is x₁x₂ + sin(x₃+x₄)."
    )


class Eills(Generated):
    """The example of Fan, Fang, Gu and Zhang: three causes, and effects of y that change between two
    environments. In the test rows those effects are reversed."""

    generator: Literal["eills"] = "eills"
    rows: Count = Field(300, description="Training rows in each environment.")
    columns: int = Field(2000, ge=12, description="Features. All but the first 12 are noise.")


class SameSign(Generated):
    """Five causes, and five shortcuts whose strength differs between three environments but whose sign does
    not. In the test rows they are reversed."""

    generator: Literal["same_sign"] = "same_sign"
    rows: Count = Field(300, description="Training rows in each environment.")
    columns: int = Field(2000, ge=10, description="Features. All but the first 10 are noise.")


class Structural(Generated):
    """A random structural model, with parents of y, their ancestors, children whose coefficient changes
    between environments, and grandchildren. In the test rows the children are reversed."""

    generator: Literal["structural"] = "structural"
    rows: int = Field(300, ge=4, description="Each environment has between 2/3 and 4/3 of this many rows.")
    columns: int = Field(2000, ge=20, description="Features, in random order and on random scales.")
    environments: int = Field(3, ge=2, le=1000, description="Training environments.")
    classes: int = Field(
        0, ge=0, le=2, multiple_of=2, description="2 for two classes, or 0 for a regression."
    )


class StopSignal(Source):
    """Simulated scans of a stop-signal task, with the ILC paper's grid and class counts: planted regions,
    and artefacts that differ between three sessions. Sessions are the environments and subjects the
    groups."""

    kind: Literal["synthetic"] = "synthetic"
    generator: Literal["stop_signal"] = "stop_signal"
    shape: Annotated[list[Annotated[int, Field(ge=8, le=256)]], Field(min_length=3, max_length=3)] = Field(
        [53, 63, 52], description="The grid. Every voxel is a feature."
    )
    volumes: int = Field(
        10_590, ge=150, le=10**6, description="Labelled volumes, in the paper's proportions."
    )
    subjects: int = Field(30, ge=1, le=10_000, description="Each is scanned in every session.")
    signal: float = Field(0.3, ge=0, description="A region's response, in sds of a voxel's noise.")
    artefact: float = Field(0.6, ge=0, description="An artefact's size, in sds of a voxel's noise.")
    smoothing: Smoothing = "auto"


Synthetic = (
    ShortcutRows
    | ShortcutZeros
    | Probit
    | Spirals
    | SpinnSimulation
    | Interaction
    | Screening
    | Eills
    | SameSign
    | Structural
    | StopSignal
)
GENERATORS: tuple[type[Source], ...] = get_args(Synthetic)
