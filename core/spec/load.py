"""From a file and `--set` options to validated specs, or to one error that lists every mistake."""

import errno
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import InputError, suggestion
from .axes import DRAWS, combinations
from .base import OWN
from .run import Spec
from .tree import MOST_BYTES, Key, parse

PATHS = (
    *(("data", key) for key in ("path", "test", "labels", "names")),
    *(("data", key) for key in ("mask", "events", "atlas", "region_names")),
    *(("data", files, key) for files in ("path", "test") for key in ("path", "labels")),
    ("model", "groups"),
)
REQUIRED_EXAMPLES = {
    "data": "data: {path: table.csv, target: outcome}",
    "model": "model: {kind: elastic_net}",
    "path": "path: table.csv",
}


def resolved(path: Path) -> Path:
    """The absolute path without symbolic links. It need not exist, but a loop of links is an InputError."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"{path} leads into a loop of symbolic links. Mend the link.") from None
    return Path(os.path.realpath(path))


def shipped() -> dict[str, Path]:
    """The specs that come with the package, by name."""
    return {path.stem: path for path in sorted(Path(str(files("sparsinv.specs"))).glob("*.yaml"))}


@dataclass(frozen=True)
class Point:
    """One run of a sweep."""

    values: dict[str, Any]  # by swept key, as validated
    spec: Spec


@dataclass
class Draft:
    """A spec as it was written, with the place that each key came from."""

    source: str
    value: dict[str, Any]
    places: dict[Key, int | str]  # a line, or the option that set it
    mistakes: list[tuple[int | str, Key, str]] = field(default_factory=list)

    @classmethod
    def read(cls, spec: str | Path, settings: Sequence[str] = ()) -> "Draft":
        """Read a spec from a file or by a shipped spec's name, and apply settings such as `model.l1=0.1`."""
        path = Path(spec)
        if not resolved(path).is_file():
            names = shipped()
            if (name := str(spec).removesuffix(".yaml")) not in names:
                raise InputError(
                    f"{str(spec)!r} is neither a file nor a shipped spec. {suggestion(name, names)}"
                )
            path = names[name]
        if path.stat().st_size > MOST_BYTES:
            raise InputError(
                f"{spec} is larger than a spec may be ({MOST_BYTES // 2**20} MiB). Is it the data?"
            )
        try:
            tree = parse(path.read_text(encoding="utf-8-sig"), str(spec))
        except UnicodeDecodeError:
            raise InputError(f"{spec} is not UTF-8 text. Save the spec as UTF-8.") from None
        if not isinstance(tree.value, dict):
            shortest = "\n  ".join(REQUIRED_EXAMPLES[key] for key in ("data", "model"))
            raise InputError(f"{spec} is not a spec. The shortest one is:\n  {shortest}")
        value = _anchored(tree.value, (), path.parent)
        draft = cls(str(spec), {"name": path.stem.lstrip(".") or "run"} | value, dict(tree.lines))
        for key, line, first in tree.repeated:
            draft.mistakes.append((line, key, f"repeated key; it is also on line {first}. Keep one of them."))
        for setting in settings:
            draft._set(setting)
        return draft

    def _set(self, setting: str) -> None:
        name, equals, text = setting.partition("=")
        if not equals or not (name := name.strip()):
            raise InputError(f"--set {setting}: write it as KEY=VALUE, such as --set model.l1=0.01.")
        key = _split(name)
        value = _anchored(parse(text, f"--set {name}").value, key, Path())
        self.value = _with(self.value, key, value)
        self.places = {old: place for old, place in self.places.items() if old[: len(key)] != key}
        self.places[key] = f"--set {name}"
        if isinstance(sweep := self.value.get("sweep"), dict):
            # A value that is set by hand is no longer swept.
            self.value["sweep"] = {axis: values for axis, values in sweep.items() if axis != name}

    def spec(self) -> Spec:
        """The validated spec. One InputError lists all mistakes, those in a sweep's values too."""
        spec = self._validated(self.value)
        sweep = self.value.get("sweep")
        if spec is not None and sweep and not self.mistakes:
            self.points()
        self._raise()
        assert spec is not None
        return spec

    def points(self) -> list[Point]:
        """The runs of the sweep. In a grid, the last key changes fastest."""
        sweep = self.value.get("sweep")
        if not isinstance(sweep, dict) or not sweep.keys() - {DRAWS} or [] in sweep.values():
            self._validated(self.value)
            self._raise()
            raise InputError(
                f"{self.source} has no sweep. Add one, such as sweep: {{model.l1: [0.1, 0.01]}}."
            )
        choices = combinations(sweep, str(self.value.get("seed", 0)))
        self.places |= {_split(name): self._place(("sweep", name)) for name in choices[0]}
        points = []
        for values in choices:
            value: dict[str, Any] = self.value | {"sweep": {}}
            # A whole section first, so that a key inside it is not lost.
            for name in sorted(values, key=lambda name: name.count(".")):
                value = _with(value, _split(name), values[name])
            if (spec := self._validated(value)) is not None:
                filled = spec.model_dump(mode="json")
                points.append(
                    Point({name: _like(_at(filled, _split(name)), values[name]) for name in values}, spec)
                )
        self._raise()
        return points

    def _validated(self, value: dict[str, Any]) -> Spec | None:
        try:
            return Spec.model_validate(value)
        except ValidationError as error:
            self.mistakes += [
                (self._place(each["loc"]), each["loc"], _message(each)) for each in error.errors()
            ]
            return None

    def _place(self, key: Key) -> int | str:
        """Where the key was given; for one that was not, where something inside it or around it was."""
        inside = (place for other, place in self.places.items() if other[: len(key)] == key)
        return self.places.get(key) or next(inside, None) or self._place(key[:-1])

    def _raise(self) -> None:
        if not self.mistakes:
            return
        mistakes = sorted(dict.fromkeys(self.mistakes), key=lambda each: (isinstance(each[0], str), each[0]))
        lines = [
            f"  {place if isinstance(place, str) else f'line {place}'}: {'.'.join(map(str, key))}: {message}"
            for place, key, message in mistakes
        ]
        count = "1 mistake" if len(lines) == 1 else f"{len(lines)} mistakes"
        raise InputError("\n".join([f"{self.source} has {count}:", *lines]))


def dump(spec: Spec) -> str:
    """The spec as YAML, with every default filled in."""
    return yaml.safe_dump(spec.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _message(error: ErrorDetails) -> str:
    kind, found, text = error["type"], error["input"], error["msg"]
    if kind == OWN:
        return text
    if kind == "missing":
        return f"this key is required. Add {REQUIRED_EXAMPLES.get(str(error['loc'][-1]), 'it')}."
    shown = "nothing" if found is None else repr(found)[:60]
    if kind in ("model_type", "dict_type"):
        return f"found {shown}; expected keys with values, indented below it or written as {{key: value}}."
    if kind == "literal_error" and isinstance(found, str):
        choices = re.findall(r"'([^']*)'", text)
        return f"{shown} is not known. {suggestion(found, choices)}"
    wanted = re.sub(
        r"^(Input should be|Value error,|\w+ should have) |, (unable to|got a|not \d).*| after \w+", "", text
    )
    wanted = wanted.replace("a valid integer", "a whole number").replace("valid ", "")
    return f"found {shown}; expected {wanted}."


def _split(name: str) -> tuple[str, ...]:
    """The parts of a dotted key. The names of swept keys and of columns may hold dots themselves."""
    if name.startswith("sweep."):
        return tuple(name.split(".", 1))
    if name.startswith(("data.where.", "data.classes.")):
        return tuple(name.split(".", 2))
    return tuple(name.split("."))


def _with(value: Any, key: tuple[str, ...], new: Any) -> Any:
    if not key:
        return new
    mapping = value if isinstance(value, dict) else {}
    return mapping | {key[0]: _with(mapping.get(key[0]), key[1:], new)}


def _at(value: Any, key: tuple[str, ...]) -> Any:
    return _at(value.get(key[0]), key[1:]) if key and isinstance(value, dict) else value


def _like(filled: Any, written: Any) -> Any:
    """The validated values of only the keys that were written, without a section's defaults."""
    if isinstance(filled, dict) and isinstance(written, dict):
        return {key: _like(filled.get(key), each) for key, each in written.items()}
    return filled


def _anchored(value: Any, key: tuple[str, ...], folder: Path) -> Any:
    """Make every path in `value`, which stands at `key`, absolute."""
    if key[:1] == ("sweep",) and len(key) > 1:
        key = (*_split(key[1]), *key[2:])
    if isinstance(value, dict):
        return {name: _anchored(item, (*key, name), folder) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, key, folder) for item in value]
    if key in PATHS and isinstance(value, str) and "\0" not in value:
        return str(resolved(folder / (Path(value).expanduser() if value.startswith("~/") else value)))
    return value
