"""The names that are shown beside features, such as each probe's gene."""

import re
from dataclasses import replace
from pathlib import Path

from ...errors import InputError, listing
from ..dataset import Dataset
from .formats import read_table
from .labels import as_r_spells
from .table import NO_NUMBER, Table
from .turning import NAMELESS

SEPARATOR = " / "  # between the names of a feature that has several
#: Among several columns, the one to show is called like the first of these that fits any.
_TITLES = (r".*symbol.*|hugo.*|hgnc", r"(?:external.)?gene.?names?|gene", r".*name.*|label")


def with_display_names(data: Dataset, path: Path) -> Dataset:
    """The data with the names that this table gives their features. Several names of one are joined."""
    table = read_table(path, None)
    if len(table.names) < 2:
        raise InputError(f"data.names: {table.source} needs two columns, the feature and the name to show.")
    # A table without a header has its first feature where the header would be.
    columns = [[title, *table.text(at)] for at, title in enumerate(table.names)]
    keys = {name: loose_key(name) for name in data.features}
    if data.blocks:
        for name, block in zip(data.features, data.blocks, strict=True):
            keys[name] = loose_key(name.removeprefix(f"{block}:"))
    wanted = set(keys.values())
    key = max(range(len(columns)), key=lambda at: len(wanted.intersection(map(loose_key, columns[at]))))
    shown = _shown_column(table, key)

    names: dict[str, dict[str, None]] = {}
    for feature, cell in zip(map(loose_key, columns[key]), columns[shown], strict=True):
        own = names.setdefault(feature, {})
        if cell not in NAMELESS and cell.casefold() not in NO_NUMBER:
            own |= dict.fromkeys(re.split(r" */// *", cell))
    found = {name: SEPARATOR.join(names[own]) for name, own in keys.items() if names.get(own)}

    note = f"{len(found):,} of the {len(keys):,} features have a name in {table.source}."
    absent = [name for name, own in keys.items() if own not in names]
    unused = [cell for cell in columns[key][1:] if cell and loose_key(cell) not in wanted]
    if 2 * len(absent) > len(keys) and unused:
        note = (
            f"Warning: only {note} The data have features such as {listing(absent[-1:])}, and that table has "
            f"{listing(unused[:1])}. It may be of another platform."
        )
    return replace(data, display_names=found, notes=[*data.notes, note])


def loose_key(name: str) -> str:
    """A feature's name apart from letter case, R's changes to it, and the version of an Ensembl id."""
    return re.sub(r"^(ens[a-z]+\d+)\.\d+$", r"\1", as_r_spells(name))


def _shown_column(table: Table, key: int) -> int:
    others = [at for at in range(len(table.names)) if at != key]
    for title in _TITLES:
        for column in others:
            if re.fullmatch(title, table.names[column], re.IGNORECASE):
                return column
    return next((at for at in others if at in table.words), others[0])
