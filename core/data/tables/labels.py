"""Join a table to its labels by sample name, whichever way round the table is."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from ...errors import InputError, listing
from ...grouping import grouped
from .conventions import MEASURES
from .identifiers import names_column
from .reshape import rows_of
from .table import Table
from .turning import counts_rows, key_of, on_unlabelled, transposed

#: Where a word starts or ends. STAR puts `Aligned` straight after a sample's name.
_WORD_EDGE = re.compile(r"(?<![^\W_])|(?![^\W_])|(?=Aligned)")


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


def _embedded(edge: Sequence[str], known: set[str]) -> dict[int, str]:
    """Pairs in which a name has other text around it, as `S1` has in `bams/S1_L001.sorted.bam`.

    A name that is only a number must come first, since lanes and replicates have numbers too.
    """
    lengths = sorted(set(map(len, known)), reverse=True)
    found = {}
    for place, title in enumerate(edge):
        edges = [match.start() for match in _WORD_EDGE.finditer(title)]
        # The file's own name is tried before its folders.
        first = max(title.rfind("/"), title.rfind("\\")) + 1
        starts = sorted(edges, key=lambda start: start < first)
        parts = ((at, title[at : at + size]) for at in starts for size in lengths if at + size in edges)
        for start, name in parts:
            if name in known and (start == first or not name.isdigit()):
                found[place] = name
                break
    return found


def _one_for_each_sample(match: Match, edge: Sequence[str], source: str) -> Match:
    """Where a tool writes several columns for each sample, those that hold the measurements."""
    if len(match) == len({edge[place] for place in match.names}):
        return match
    frames = grouped(match.names, lambda place: edge[place].rpartition(match.names[place])[::2])
    full = [frame for frame, places in frames.items() if 2 * len(places) > len(match)]
    chosen = [frame for frame in MEASURES if frame in full][:1] or full
    if len(chosen) != 1:
        name, places = max(grouped(match.names, match.names.__getitem__).items(), key=lambda own: len(own[1]))
        raise InputError(
            f"The sample {name!r} of the labels could be any of {listing((edge[at] for at in places), 4)} in "
            f"{source}. In the labels, write out in full the names of those to use."
        )
    return replace(match, names={place: match.names[place] for place in frames[chosen[0]]})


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
            found.append(Match(column, _embedded(edge, known), "leaving out the text around each name"))
    most = max(map(len, found), default=0)
    return [match for match in found if len(match) == most] or [Match(columns[0], {})]


def rows_by_name(edge: Sequence[str], labels: Table) -> dict[int, int]:
    """By place along an edge, the row of the labels with that name. It is empty if the edge has few of
    them."""
    for loosely in (False, True):
        match = _matches(edge, labels, range(len(labels.names)), loosely)[0]
        if 2 * len(match) > min(len(edge), len(labels)):
            return dict(zip(match.names, _rows_of_labels(labels, match), strict=True))
    return {}


def matched(table: Table, labels: Table, id_column: str | None, orientation: str) -> tuple[Table, Table]:
    """The samples that have labels, in rows, and their labels in the same order. They are matched by name.

    Without `id_column`, the names are the table's first column or its header, and the column of the labels
    that has the most of them.
    """
    title = table.names[0]
    if title and table.index is None and any(title in labels.text(at) for at in range(len(labels.names))):
        table = replace(table, row_names=key_of(table, first_is_a_sample=not table.words.get(0)))
    key = _column_of_samples(table, id_column)
    edges = {"samples_in_rows": table.text(key)}
    if table.index is None:
        edges["features_in_rows"] = list(table.names)
        edges["features_in_rows"][key_of(table)] = ""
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
    if not turned and not title and counts_rows(table, key):
        raise InputError(
            f"{table.source} only numbers its rows, and labels are never joined by position. "
            "Give both tables a column of sample names, and name it in data.id."
        )
    match = _only(found[way], labels, title)
    if turned and not table.words.get(key := key_of(table)) and table.names[key] in labels.text(match.column):
        raise InputError(f"{table.source} has samples in columns, but no column that names the features.")
    if loosely:
        match = _one_for_each_sample(match, edges[way], table.source)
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


def _column_of_samples(table: Table, id_column: str | None) -> int:
    """The column that names the samples, if they are in rows. It need not be the first."""
    if id_column is not None and (given := table.find(id_column)) is not None:
        return given
    if table.index is not None:
        return table.index
    key = key_of(table)
    repeats = 2 * len(set(table.text(key))) <= len(table)
    return other if repeats and (other := names_column(table, ())) is not None else key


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
    edges: dict[str, list[str]],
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
