"""`model.groups`: which features belong together, from a GMT file, a table or the spec itself."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, listing
from ..grouping import grouped
from .dataset import Dataset, file_hashes
from .tables.display_names import SEPARATOR, loose_key
from .tables.formats import format_of, read_table
from .tables.table import NO_LABEL
from .tables.text_rows import check_size, lines
from .tables.turning import NAMELESS

#: By a group's name, the names of its members.
Listed = Mapping[str, Sequence[str]]


def with_groups(data: Dataset, source: Path | Listed | None) -> Dataset:
    """The data with these groups of features, and a note on how many matched.

    Kept features leave their groups. Of groups that are left with the same features, the first is used.
    """
    if source is None:
        return data
    if isinstance(source, Path):
        listed, title = _read(source), source.name
        data = replace(data, hashes=data.hashes | file_hashes([source]))
    else:
        listed, title = source, "model.groups"
    members = dict.fromkeys(member for own in listed.values() for member in own)
    columns, kept = _columns_of(list(members), data), set(data.kept)
    matched = {
        name: frozenset(column for member in own for column in columns[member]) - kept
        for name, own in listed.items()
    }
    alike = grouped((name for name in matched if matched[name]), matched.__getitem__)
    absent = [member for member in members if not columns[member]]
    if len(absent) == len(members):
        raise InputError(
            f"model.groups: no member of a group in {title} is a feature. It has {listing(absent, 3)}, and "
            f"the data have {listing(data.features[-3:])}. If these are probes or ids, give their gene "
            "symbols in data.names."
        )
    inside = len(data.whole(frozenset().union(*alike)))
    note = (
        f"{len(members) - len(absent):,} of the {len(members):,} members of the groups in {title} match a "
        f"feature. {len(alike):,} of the {len(listed):,} groups are used. They hold {inside:,} of the "
        f"{data.feature_count:,} features"
    )
    note += ", and the others stand alone." if inside < data.feature_count else "."
    if 2 * len(absent) > len(members) and 2 * inside < data.feature_count:
        note = f"Warning: only {note} Members such as {listing(absent, 3)} match nothing; see data.names."
    groups = {names[0]: np.array(sorted(own), dtype=np.int64) for own, names in alike.items()}
    return replace(data, feature_groups=groups, notes=[*data.notes, note])


def _columns_of(members: list[str], data: Dataset) -> dict[str, list[int]]:
    """The columns that each member names: by a feature's own or display name, or else by one spelled
    alike."""
    exact, loose = defaultdict(list), defaultdict(list)
    for column, feature in enumerate(data.features):
        names = {feature, *data.display_names.get(feature, feature).split(SEPARATOR)}
        if data.blocks:
            names.add(feature.removeprefix(f"{data.blocks[column]}:"))
        for name in names:
            exact[name].append(column)
            loose[loose_key(name)].append(column)
    return {member: exact.get(member) or loose[loose_key(member)] for member in members}


def _read(path: Path) -> Listed:
    if not path.is_file():
        raise InputError(f"model.groups: {path} is not a file. Paths in a spec start from its folder.")
    listed = defaultdict(list)
    for group, member in _gmt_pairs(path) if format_of(path) == ".gmt" else _table_pairs(path):
        listed[group].append(member)
    if not listed:
        raise InputError(f"model.groups: {path.name} lists no group with a member.")
    return listed


def _gmt_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """Each line of a GMT file holds a group's name, a description and the members, with tabs between."""
    check_size(path)
    for number, line in enumerate(lines(path), 1):
        if not line.strip() or line.startswith("#"):
            continue
        name, *rest = (cell.strip() for cell in line.split("\t"))
        if not name or not rest:
            raise InputError(
                f"model.groups: {path.name}, line {number}: found {line.strip()[:40]!r}. Each line of a "
                "GMT file needs a name, a description and the members, with tabs between them."
            )
        yield from ((name, member) for member in rest[1:] if member)


def _table_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """Each row of a table puts one feature into one group. A row without a group is passed over."""
    table = read_table(path, None)
    feature, group = table.find("feature"), table.find("group")
    if feature is None or group is None:
        raise InputError(
            f"model.groups: {path.name} needs the columns 'feature' and 'group', and has "
            f"{listing(table.names, 4)}. Rename its columns, or end its name in .gmt if it is a GMT file."
        )
    for name, member in zip(table.text(group), table.text(feature), strict=True):
        if member and name not in NAMELESS and name.casefold() not in NO_LABEL:
            yield name, member
