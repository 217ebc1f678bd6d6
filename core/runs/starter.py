"""A short spec for a table, which runs as it is."""

import json
import os
import re
from pathlib import Path

from ..data.tables.identifiers import names_column
from ..data.tables.read import read_tabular, samples_table, stem
from ..errors import InputError
from ..spec.load import resolved
from ..spec.tables import TableData
from .folder import replacing
from .listener import Listener


def write_starter(
    path: Path,
    target: str,
    environment: str | None,
    labels: Path | None,
    out: Path | None,
    listener: Listener,
) -> Path:
    """Write a commented spec for the table at `path`, never over another file, and return its path."""
    out = out or Path(f"{stem(path)}.yaml")
    path_of_spec = resolved(out)
    for given in filter(None, (path, labels)):
        resolved(given)
    if path_of_spec.exists():
        raise InputError(f"{out} exists, and is left alone. Give --out another name.")
    if not target.strip() or (environment is not None and not environment.strip()):
        raise InputError("--target and --environment each need a column's name.")
    source = TableData(path=path, target=target, environment=environment, labels=labels)
    data = read_tabular(source, None)
    listener.describe(data)
    names = None if labels else _names_column(path, target, [*data.features, environment or ""])

    def line(key: str, value: str | Path | None, remark: str, example: str = "COLUMN") -> str:
        if isinstance(value, Path):
            value = os.path.relpath(resolved(value), path_of_spec.parent)
        text = f"# {key}: {example}" if value is None else f"{key}: {_scalar(value)}"
        return f"  {text:<30}  # {remark}"

    lines = [
        "# `sparsinv check` says what this spec comes to, and `sparsinv train` runs it.",
        "data:",
        line("path", path, "from this file's folder"),
        *([line("labels", labels, "joined by sample name")] if labels else []),
        line("target", target, "the outcome"),
        line("task", data.family.task, "classification or regression"),
        line("id", names, "sample names"),
        line("environment", environment, "sites or batches; each is held out in turn"),
        line("group", None, "rows that must stay in one fold, such as a patient's"),
        line("drop", None, "columns that are no features", "[COLUMN]"),
        line("keep", None, "features that are always in the model", "[COLUMN]"),
        "model:",
        line("kind", "elastic_net", "or spinn, sier_net, easier_net, invariant_search"),
        line("max_features", None, "the longest list that you can use", "30"),
        *(["evaluation: {folds: 3}"] if len(data.y) < 10 else []),
        "baselines: [lasso]                # also ridge, additive, forest, boosting",
        "# stability: {false_selections: 1}",
    ]
    with replacing(out) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return out


def _scalar(text: str) -> str:
    plain = re.fullmatch(r"[\w./][\w./-]*", text, re.ASCII) and text != "null"
    return text if plain else json.dumps(text, ensure_ascii=False)


def _names_column(path: Path, target: str, used: list[str]) -> str | None:
    """The column that `predict` too would take for the samples' names, if a spec must name it."""
    table = samples_table(path, None, TableData(path=path, target=target), [], [target])
    column = names_column(table, [target, *used])
    if column is None or column == table.index or table.names.count(table.names[column]) > 1:
        return None
    return table.names[column] if table.names[column] and len(set(table.text(column))) == len(table) else None
