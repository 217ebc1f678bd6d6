"""The `data` section: where the samples come from."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from .base import Count, File, Name, Names, Section, by_tag, tagged


class TableData(Section):
    """A CSV or TSV file, gzipped or not, with one row for each sample."""

    kind: Literal["table"] = "table"
    path: File = Field(description="The table.")
    target: Name = Field(description="The outcome column.")
    task: Literal["auto", "classification", "regression"] = Field(
        "auto", description="`auto` takes text, or whole numbers with at most 10 values, for classes."
    )
    id: Name | None = Field(None, description="The column of sample names.")
    environment: Name | None = Field(None, description="The column of sites, cohorts, batches or sessions.")
    group: Name | None = Field(None, description="Rows with the same value here stay in one fold.")
    drop: Names = Field([], description="Columns to leave out.")
    features: Names | None = Field(None, description="The only columns to use.")
    where: dict[Name, Names] = Field({}, description="Rows to use, as `{column: [values]}`.")
    test: File | None = Field(None, description="A second table, held out.")
    decimal: Literal["auto", ".", ","] = Field(
        "auto", description="The decimal mark. Needed only where numbers such as `1,234` leave it open."
    )


class MnistData(Section):
    """The MNIST digits, with pixels divided by 255. Their test set is held out."""

    kind: Literal["mnist"] = "mnist"
    path: File | None = Field(
        None, description="A folder of the four IDX files. Without it they are downloaded."
    )
    environments: Count | None = Field(None, description="Split the training set at random into this many.")


class Generated(Section):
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
    """The same on a background of zeros, and with no shortcut in the test rows."""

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


GENERATORS = (ShortcutRows, ShortcutZeros, Probit, Spirals, SpinnSimulation, Interaction, Screening)
Synthetic = ShortcutRows | ShortcutZeros | Probit | Spirals | SpinnSimulation | Interaction | Screening

_SOURCES = by_tag("kind", TableData, MnistData) | {
    "synthetic": tagged("generator", by_tag("generator", *GENERATORS))
}
Data = Annotated[TableData | MnistData | Synthetic, BeforeValidator(tagged("kind", _SOURCES, "table"))]
