"""Join a table to its labels by sample name, whichever way round the table is."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from ...errors import InputError, listing
from ...grouping import grouped
from .conventions import MEASURES
from .reshape import rows_of
from .table import Table
from .turning import key_of, on_unlabelled, transposed


@dataclass(frozen=True)
class Match:
    """How the names along one edge of a table pair up with one column of the labels."""

    column: int
    names: dict[int, str]  # by place along the edge, the name as the labels spell it
    how: str = ""  # for a note, if they are spelled differently

    def __len__(self) -> int:
        return len(set(self.names.values()))


def as_r_spells(name: str) -> str:
    """R's read.csv turns `1-A` into `X1.A`."""
    return re.sub(r"^x(?=[\d._])", "", re.sub(r"[^\w.]", ".", name.casefold()))


def _paired(edge: Sequence[str], known: set[str], key: Callable[[str], str]) -> dict[int, str]:
    alike = {each: own[0] for each, own in grouped(known, key).items() if len(own) == 1}
    found = (name if name in known else alike.get(key(name)) for name in edge)
    return {place: name for place, name in enumerate(found) if name}


def _framed(edge: Sequence[str], known: set[str]) -> tuple[dict[int, str], str]:
    """Pairs in which each name has the same text around it, as `S1` has in `bams/S1.sorted.bam`."""
    text, frames = "\n".join(edge), set[tuple[str, str]]()
    for name in [name for name in sorted(known)[:5] if not name.isdigit() and name in text]:
        frames.update(re.findall(rf"^(.*[\W_]|){re.escape(name)}([^\w\n].*|_.*|)$", text, re.MULTILINE)[:50])
    found = {
        (start, end): {
            place: inner
            for place, name in enumerate(edge)
            if (inner := name.removeprefix(start).removesuffix(end)) in known and start + inner + end == name
        }
        for start, end in sorted(frames)
    }
    good = [frame for frame, pairs in found.items() if 2 * len(pairs) > len(known)]
    good = [frame for measure in MEASURES if (frame := (measure, "")) in good][:1] or good
    if len(good) != 1:
        return {}, ""
    return found[good[0]], f"leaving out {listing(filter(None, good[0]))}"


def _matches(edge: Sequence[str], labels: Table, columns: Sequence[int], loosely: bool) -> list[Match]:
    """Those of these columns that share the most names with the edge."""
    if len(columns) > 1 and not loosely:
        folded = set(map(str.casefold, edge))
        shared = grouped(columns, lambda at: len(folded.intersection(map(str.casefold, labels.text(at)))))
        columns = shared[max(shared)] if max(shared) else columns[:1]
    found = []
    for column in columns:
        known = set(labels.text(column)) - {""}
        if not loosely:
            found.append(Match(column, _paired(edge, known, str.casefold)))
        elif 2 * len(known) > len(labels) and len(edge) < 1000 * len(labels):
            found.append(
                Match(column, _paired(edge, known, as_r_spells), "allowing for R's changes to names")
            )
            found.append(Match(column, *_framed(edge, known)))
    most = max(map(len, found), default=0)
    return [match for match in found if len(match) == most] or [Match(columns[0], {})]


def matched(table: Table, labels: Table, id_column: str | None, orientation: str) -> tuple[Table, Table]:
    """The samples that have labels, in rows, and their labels in the same order. They are matched by name.

    Without `id_column`, the names are the table's first column or its header, and the column of the labels
    that has the most of them.
    """
    key = None if id_column is None else table.find(id_column)
    key = (key_of(table) if table.index is None else table.index) if key is None else key
    edges = {"samples_in_rows": table.text(key)}
    if table.index is None:
        edges["features_in_rows"] = [
            "" if at == key_of(table) else name for at, name in enumerate(table.names)
        ]
        edges = {way: edge for way, edge in edges.items() if orientation in (way, "auto")}
    given = None if id_column is None else labels.find(id_column)
    columns = range(len(labels.names)) if given is None else [given]
    few = []
    for loosely in (False, True):
        found = {way: _matches(edge, labels, columns, loosely) for way, edge in edges.items()}
        way = max(edges, key=lambda each: (len(found[each][0]), -len(edges[each])))
        if 2 * len(found[way][0]) > min(len(set(edges[way]) - {""}), len(labels)):
            break
        few.append((found[way][0], edges[way]))
    else:
        raise _too_few(table, labels, edges, columns, *max(few, key=lambda each: len(each[0])))

    turned, title = way == "features_in_rows", table.names[key]
    if (
        not turned
        and not title
        and edges[way] in ([str(row + at) for row in range(len(table))] for at in (0, 1))
    ):
        raise InputError(
            f"{table.source} only numbers its rows, and labels are never joined by position. "
            "Give both tables a column of sample names, and name it in data.id."
        )
    if turned and not table.words.get(0) and table.names[0] in labels.text(found[way][0].column):
        raise InputError(
            f"{table.source} has samples in columns, and its first column must name the features."
        )
    match = _only(found[way], labels, title)
    rows = _rows_of_labels(labels, match)
    if turned:
        result = transposed(table, list(match.names))
        result.notes.append(f"{table.source} has features in rows.")
    else:
        result = rows_of(replace(table, index=key), list(match.names))
        if absent := [name for place, name in enumerate(edges[way]) if place not in match.names]:
            result.notes.append(on_unlabelled(table.source, absent))
    if match.how:
        place, name = next(iter(match.names.items()))
        result.notes.append(
            f"Matched {edges[way][place]!r} to {name!r}, and the others likewise, {match.how}."
        )
    if unused := len(labels) - len(match):
        result.notes.append(f"{unused:,} row(s) of {labels.source} name no sample of {table.source}.")
    return result, rows_of(labels, rows)


def _only(matches: list[Match], labels: Table, title: str) -> Match:
    """Of columns that have equally many of the names, the one that is called like the table's own."""
    matches = [
        each for each in matches if title and labels.names[each.column].casefold() == title.casefold()
    ] or matches
    if any(labels.text(each.column) != labels.text(matches[0].column) for each in matches):
        titles = " or ".join(labels.title(each.column) for each in matches)
        raise InputError(
            f"{labels.source}: the sample names could be in column {titles}. Name the right one in data.id."
        )
    return matches[0]


def _rows_of_labels(labels: Table, match: Match) -> list[int]:
    names = labels.text(match.column)
    counts, places = Counter(names), {name: row for row, name in enumerate(names)}
    if repeated := [name for name in match.names.values() if counts[name] > 1]:
        raise InputError(
            f"{labels.source} has more than one row for the sample {listing(repeated, 4)}. Keep one."
        )
    return [places[name] for name in match.names.values()]


def _too_few(
    table: Table,
    labels: Table,
    edges: dict[str, Sequence[str]] | dict[str, list[str]],
    columns: Sequence[int],
    match: Match,
    edge: Sequence[str],
) -> InputError:
    """The error that shows a name from each side, and what may have set them apart."""
    column = match.column if len(match) else max(columns, key=lambda at: len(set(labels.text(at))))
    theirs = next((name for name in labels.text(column) if name and name not in match.names.values()), "")
    sides = [edge] if len(match) else list(edges.values())
    own = [name for side in sides for at, name in enumerate(side[:5000]) if name and at not in match.names]
    unpadded = [name for name in own if re.sub(r"(?<!\d)0+", "", name) == re.sub(r"(?<!\d)0+", "", theirs)]
    longer = [name for name in own if min(len(name), len(theirs)) > 2 and (theirs in name or name in theirs)]
    if unpadded:
        ours, cause = unpadded, "One file has lost leading zeros, as happens in spreadsheets."
    elif longer:
        ours, cause = (
            longer,
            "One file adds something to each name, such as a file ending or a longer barcode.",
        )
    else:
        ours = get_close_matches(theirs, own, n=1) or [side[-1] for side in sides]
        cause = "The files may use different kinds of name, or be of different studies."
    return InputError(
        f"Only {len(match):,} of the {len(labels):,} names in {labels.source} occur in {table.source}. "
        f"Its column {labels.title(column)} has names such as {theirs!r}, and {table.source} has "
        f"{listing(ours, 3)}. {cause} Spell the names alike, or name their column in data.id."
    )
