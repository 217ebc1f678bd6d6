"""Long format, which has a row for each sample and feature, as Olink and tidy R code write it."""

import re
from dataclasses import replace

import numpy as np

from ...arrays import Rows
from ...errors import InputError
from ...spec.tables import Long
from .identifiers import names_a_sample, names_a_subject
from .reshape import annotated, beside, from_matrix, rows_of
from .table import Table, check_cells

_ID = r"(?:[ ._-]?(?:id|name|symbol))?"
_FEATURE = re.compile(
    r"(?:feature|gene|assay|protein|analyte|metabolite|compound|lipid|(?:bio)?marker|cytokine|probe|transcript"
    rf"|peptide|taxon|otu|asv|variable|symbol){_ID}",
    re.IGNORECASE,
)
_VALUE = re.compile(
    r"values?|npx|(?:read[ ._-]?)?counts?|expr(?:ession)?|(?:relative[ ._-]?)?abundance|intensity"
    r"|conc(?:entration)?|tpm|fpkm|cpm|beta|level",
    re.IGNORECASE,
)
LEAST_FEATURES = 5  # in a column whose name does not say that it holds features


def _codes(table: Table, column: int) -> Rows:
    import pandas as pd

    return np.asarray(pd.factorize(np.array(table.text(column), dtype=object))[0], dtype=np.int64)


def _is_constant(table: Table, column: int, samples: Rows) -> bool:
    """Whether a column has one value for each sample."""
    codes = _codes(table, column)
    return bool((codes == codes[np.unique(samples, return_index=True)[1]][samples]).all())


def long_columns(table: Table, id_column: str | None, roles: set[int]) -> Long | None:
    """The columns of a table that is in long format, if it is.

    Samples and features must both repeat, and their pairs hardly ever. A table of repeated visits looks the
    same, so the columns of features and values must be called that, or there is just one column of numbers.
    The columns with `roles`, such as the outcome, must have one value for each sample.
    """
    if table.index is not None or len(table.names) > 50 or len(table) < 2 * LEAST_FEATURES:
        return None
    free = [
        at for at, name in enumerate(table.names) if name and at not in roles and name not in table.repeated
    ]
    texts = [at for at in free if 2 * len(table.words.get(at, ())) > len(table)]
    named = [at for at in free if names_a_sample(table.names[at])]
    named += [at for at in free if names_a_subject(table.names[at])]
    samples = table.find_all(id_column) if id_column else [*named, *texts[:2]]
    for sample in samples:
        numeric = [at for at in free if at != sample and at not in texts]
        values = [at for at in numeric if _VALUE.fullmatch(table.names[at])]
        features = [at for at in free if at != sample and _FEATURE.fullmatch(table.names[at])]
        if len(numeric) == 1 and not _FEATURE.fullmatch(table.names[sample]):
            values = numeric
            features += [at for at in texts if at != sample and len(set(table.text(at))) >= LEAST_FEATURES]
        if not values:
            continue
        for feature in features:
            rows, columns = _codes(table, sample), _codes(table, feature)
            height, width = rows.max() + 1, columns.max() + 1
            pairs = len(np.unique(rows * width + columns))
            is_grid = pairs > 0.9 * len(table) and 2 * max(height, width) <= pairs
            if is_grid and all(_is_constant(table, at, rows) for at in roles - {sample}):
                return Long(
                    sample=table.names[sample], feature=table.names[feature], value=table.names[values[0]]
                )
    return None


def widened(table: Table, long: Long) -> Table:
    """With a row for each sample. Columns that have one value for each sample become sample columns."""
    sample, feature, value = (table.column(name, f"data.long.{key}") for key, name in long)
    rows, columns = _codes(table, sample), _codes(table, feature)
    firsts, names = np.unique(rows, return_index=True)[1], list(dict.fromkeys(table.text(feature)))
    if "" in (samples := table.text(sample)):
        raise InputError(f"{table.cell(samples.index(''), sample)} is empty. Fill it in, or remove the row.")
    check_cells(table.source, len(firsts), len(names))
    pairs = rows * len(names) + columns
    import pandas as pd

    values = pd.Series(table.values([value], np.arange(len(table)), "")[:, 0])
    means = values.groupby(pairs).mean()
    x = np.full(len(firsts) * len(names), np.nan)
    x[means.index] = means
    others = [at for at in range(len(table.names)) if at not in (sample, feature, value)]
    constant = [at for at in others if _is_constant(table, at, rows)]
    about = rows_of(beside(table.source, [(table, [sample, *constant])]), firsts.tolist())
    result = annotated(from_matrix(table.source, names, x.reshape(len(firsts), -1)), about)
    result.notes.append(
        f"{table.source} is in long format: {long.sample!r} names the samples, {long.feature!r} the "
        f"features, and {long.value!r} holds the values. data.long names other columns."
    )
    if repeats := len(table) - len(means):
        result.notes.append(f"{repeats:,} row(s) repeat a sample and feature, whose values are averaged.")
    return replace(result, index=len(names), layout={"long": long.model_dump()})
