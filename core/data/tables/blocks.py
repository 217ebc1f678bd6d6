"""Files that measure different things on the same samples, joined side by side."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...errors import InputError, listing
from .identifiers import names_column
from .reshape import beside, in_memory, rows_of
from .table import Table
from .turning import transposed


def with_names(tables: Sequence[Table], id_column: str | None, roles: Collection[str]) -> list[Table]:
    """Each table with its column of sample names, if it has one, as its index.

    One that has another's sample names along its header is turned round.
    """
    keyed = []
    for table in tables:
        key = table.find(id_column) if id_column and table.index is None else None
        keyed.append(replace(table, index=names_column(table, roles) if key is None else key))
    anchor = max(keyed, key=lambda table: sum(bool(table.find_all(name)) for name in roles))
    names = _samples(anchor)
    return [
        transposed(old) if old.index is None and _mostly_shared([set(old.names), names]) else new
        for old, new in zip(tables, keyed, strict=True)
    ]


def _samples(table: Table) -> set[str]:
    return set() if table.index is None else set(table.text(table.index))


def _mostly_shared(sets: Sequence[set[str]]) -> bool:
    return 2 * len(set.intersection(*sets)) > min(map(len, sets))


def _measured(table: Table) -> set[str]:
    own = {name for at, name in enumerate(table.names) if at != table.index and at not in table.annotations}
    return own | set(table.stored.names if table.stored else ())


def are_blocks(tables: Sequence[Table]) -> bool:
    """Whether these tables have mostly the same samples and different features, or can be nothing else."""
    samples, features = list(map(_samples, tables)), list(map(_measured, tables))
    if all(samples) and not set.intersection(*features):
        return True
    return _mostly_shared(samples) and not _mostly_shared(features)


def side_by_side(tables: Sequence[Table], names: Sequence[str], qualified: Collection[str] = ()) -> Table:
    """The samples that every table has, with the columns of all. `names` are those of the blocks.

    A column that several tables have with the same values is taken once. Other features that share a name are
    called `block:name`, as are those that `qualified` lists so.
    """
    tables = [in_memory(table) for table in tables]
    places = [_places(table) for table in tables]
    samples = [name for name in places[0] if all(name in own for own in places)]
    source = " + ".join(table.source for table in tables)
    if not samples:
        examples = "; ".join(
            f"{table.source} has {listing(own, 2)}" for table, own in zip(tables, places, strict=True)
        )
        raise InputError(
            f"No sample is in every block: {examples}. Spell the names alike. To be stacked instead, the "
            "files need features in common."
        )
    tables = [
        rows_of(table, [own[name] for name in samples]) for table, own in zip(tables, places, strict=True)
    ]

    columns = [_new_columns(table, tables[:place]) for place, table in enumerate(tables)]
    counts = Counter(
        name for table, own in zip(tables, columns, strict=True) for name in {table.names[at] for at in own}
    )
    parts, blocks = [], {}
    for table, own, block in zip(tables, columns, names, strict=True):
        titles = list(table.names)
        for at in own:
            if at != table.index and at not in table.annotations:
                if counts[titles[at]] > 1 or f"{block}:{titles[at]}" in qualified:
                    titles[at] = f"{block}:{titles[at]}"
                blocks[titles[at]] = block
        parts.append((replace(table, names=titles), own))
    result = replace(beside(source, parts), blocks=blocks)
    result.layout["blocks"] = list(names)
    result.notes.append(f"Joined {listing(names)} side by side, as blocks of features of the same samples.")
    if lost := sorted({name for own in places for name in own} - set(samples)):
        result.notes.append(
            f"Left out {len(lost):,} sample(s) that are not in every block: {listing(lost, 4)}."
        )
    return result


def _places(table: Table) -> dict[str, int]:
    """The row of each sample."""
    if table.index is None:
        raise InputError(f"{table.source} has no column of sample names. Add one, and name it in data.id.")
    names = table.text(table.index)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table.source} has more than one row for the sample {listing(repeated, 4)}. Keep one."
        )
    return {name: row for row, name in enumerate(names)}


def _new_columns(table: Table, earlier: Sequence[Table]) -> list[int]:
    """The columns that have a name, and are no copy of an earlier table's."""

    def is_copy(column: int) -> bool:
        others = (other.text(at) for other in earlier for at in other.find_all(table.names[column]))
        return any(texts == table.text(column) for texts in others)

    own = [at for at, name in enumerate(table.names) if name and at != table.index and not is_copy(at)]
    return own if earlier or table.index is None else [table.index, *own]
