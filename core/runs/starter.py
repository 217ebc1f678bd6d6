"""A short spec for some tables, which runs as it is."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..data.tables.identifiers import names_a_sample, names_a_subject, names_column
from ..data.tables.read import dataset_of
from ..data.tables.sources import spec_tables, status_columns, stem
from ..data.tables.table import Table
from ..errors import InputError
from ..spec.load import Draft, resolved
from ..spec.run import Spec
from ..spec.tables import TableData
from ..study.study import Study
from .folder import replacing
from .listener import Listener

#: The keys of `data` that a starter spec explains, each with its remark and an example of a value.
KEYS = {
    "path": ("from this file's folder", ""),
    "labels": ("a table of outcomes, joined by sample name", "FILE"),
    "target": ("the outcome", ""),
    "event": ("for survival, the status; target is then the time", "COLUMN"),
    "task": ("classification, regression or survival", ""),
    "positive": ("the class or status that counts as the event", "VALUE"),
    "id": ("sample names", "COLUMN"),
    "environment": ("sites or batches; each is held out in turn", "COLUMN"),
    "group": ("rows that must stay in one fold, such as a patient's", "COLUMN"),
    "names": ("a table of features and the names to show, such as genes", "FILE"),
    "drop": ("columns that are no features", "[COLUMN]"),
    "keep": ("features that are always in the model", "[COLUMN]"),
}


def write_starter(
    paths: Sequence[Path],
    targets: Sequence[str],
    environment: str | None,
    labels: Path | None,
    settings: Sequence[str],
    out: Path | None,
    listener: Listener,
    events: Sequence[str] = (),
) -> Path:
    """Write a commented spec for these tables, never over another file, and return its path.

    There is one target for all the tables, or one for each, and so it is with `events`. Without those, the
    status of a survival time is looked for. `settings` are as for `--set`.
    """
    out = out or Path(f"{stem(paths[0])}.yaml")
    if resolved(out).exists():
        raise InputError(f"{out} exists, and is left alone. Give --out another name.")
    if any(name is not None and not name.strip() for name in (*targets, *events, environment)):
        raise InputError("--target, --event and --environment each need a column's name.")
    for option, given in (("--target", targets), ("--event", events)):
        if len(given) not in (0, 1, len(paths)):
            raise InputError(f"{option} is given {len(given)} times. Give it once, or once for each file.")
    statuses: Sequence[str | None] = events

    def files(start: Path | None) -> dict[str, Any]:
        """The keys that name files, from this folder or else in full."""
        *tables, labelled = (
            path and (os.path.relpath(resolved(path), start) if start else str(resolved(path)))
            for path in (*paths, labels)
        )
        return {"path": _listed(tables, target=targets, event=statuses), "labels": labelled}

    def drafted(draft: Path) -> tuple[Spec, TableData]:
        draft.write_text(_text(files(None) | keys), encoding="utf-8")
        spec = Draft.read(draft, settings).spec()
        keys.update(_given(spec.data, settings))
        assert isinstance(spec.data, TableData)
        return spec, spec.data

    keys: dict[str, Any] = {
        "target": targets[0],
        "event": next(iter(events), None),
        "environment": environment,
    }
    with replacing(out) as draft:
        spec, source = drafted(draft)
        if source.event is None and source.task in ("auto", "survival"):
            unwanted = {*source.drop, *source.keep}
            statuses = [None if name in unwanted else name for name in status_columns(source)]
            keys["event"] = next(filter(None, statuses), None)
            spec, source = drafted(draft)
        source, tables = spec_tables(source, None)
        data = dataset_of(source, tables, None)
        listener.describe(data)
        Study(spec.model_copy(update={"device": "cpu"}), data).check(spec)
        names = _id_column(tables[0], {*targets, source.event or "", *data.features, environment or ""})
        found = {"task": data.family.task, "id": names}
        draft.write_text(_text(files(resolved(out).parent) | found | keys), encoding="utf-8")
    return out


def _listed(tables: Sequence[object], **columns: Sequence[str | None]) -> Any:
    """The value of `data.path`. It names each file's own outcome columns only where those differ."""
    differing = {key: names for key, names in columns.items() if len(set(filter(None, names))) > 1}
    if not differing:
        return list(tables) if len(tables) > 1 else tables[0]
    return [
        {"path": table} | {key: names[at] for key, names in differing.items() if names[at]}
        for at, table in enumerate(tables)
    ]


def _given(source: Any, settings: Sequence[str]) -> dict[str, Any]:
    """The values that `--set` gives to keys of `data`."""
    keys = [setting.partition("=")[0].strip().split(".") for setting in settings]
    if not isinstance(source, TableData) or any(len(key) < 2 or key[0] != "data" for key in keys):
        raise InputError("init takes --set only for keys of data, as in --set data.blank=zero.")
    values = source.model_dump(mode="json", exclude_none=True)
    return {key[1]: values.get(key[1]) for key in keys}


def _text(keys: dict[str, Any]) -> str:
    def line(key: str, value: Any, remark: str, example: str = "") -> str:
        text = f"# {key}: {example}" if value is None else f"{key}: {_scalar(value)}"
        return f"  {text:<30}  # {remark}"

    lines = [
        "# `sparsinv check` says what this spec comes to, and `sparsinv train` runs it.",
        "data:",
        *(line(key, keys.get(key), *about) for key, about in KEYS.items()),
        *(f"  {key}: {_scalar(value)}" for key, value in keys.items() if key not in KEYS),
        "model:",
        line("kind", "elastic_net", "or spinn, sier_net, easier_net, invariant_search"),
        line("max_features", None, "the longest list that you can use", "30"),
        "baselines: [lasso]                # also ridge, additive, forest, boosting",
        "# stability: {false_selections: 1}",
    ]
    return "\n".join(lines) + "\n"


def _scalar(value: Any) -> str:
    plain = isinstance(value, str) and re.fullmatch(r"[\w./][\w./-]*", value, re.ASCII) and value != "null"
    return str(value) if plain else json.dumps(value, ensure_ascii=False)


def _id_column(table: Table, used: set[str]) -> str | None:
    """The column of sample names, by a name that a spec can give."""
    column = names_column(table, used)
    if column is None or len(set(names := table.text(column))) < len(table):
        return None
    same = [at for at in sorted(table.annotations - {column}) if table.text(at) == names]
    title = table.names[column]
    # The corner of a table with features in rows is called after the features.
    if table.index is None or names_a_sample(title) or names_a_subject(title):
        same.insert(0, column)
    titles = [table.names[at] for at in same]
    return next((name for name in titles if name and name not in table.repeated and name not in used), None)
