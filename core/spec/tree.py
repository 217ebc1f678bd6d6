"""YAML as plain dicts, lists and text, with the line of every key.

Scalars stay text, and the spec's types decide what they are. So `1e-4` is a number where one is
expected, and a column called `no`, `on` or `010` keeps its name. No tag is ever acted on.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from ..errors import InputError

MOST_BYTES = 4 * 2**20  # room for a list of every gene
MOST_VALUES = 500_000  # with aliases expanded
MOST_DEPTH = 20

Key = tuple[str | int, ...]


@dataclass
class Tree:
    """A parsed YAML document, with the line of each key and the keys that were repeated."""

    value: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    repeated: list[tuple[Key, int, int]] = field(default_factory=list)  # the key, its line, its first line


def parse(text: str, source: str) -> Tree:
    """Parse YAML text within the limits of size and depth. `source` names it in errors."""
    loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
    try:
        _check_size(yaml.parse(text, loader), source)
        node = yaml.compose(text, loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = (
            "Indent with spaces, put a space after each colon, and quote text that holds ': ', '#' or "
            "brackets, as in ['rot_[xyz]']."
        )
        raise InputError(f"{source}{line}: this is not YAML: {error.problem}. {advice}") from None
    except (yaml.YAMLError, UnicodeError):
        raise InputError(
            f"{source} is not YAML: it holds control characters. Save it as UTF-8 text."
        ) from None
    tree = Tree()
    tree.value = None if node is None else _plain(node, (), tree, source)
    return tree


def _check_size(events: Any, source: str) -> None:
    """Count what the aliases stand for before any is expanded."""
    anchors: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    count = 0
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            count += anchors.get(event.anchor or "", 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            anchors[event.anchor or ""] = MOST_VALUES  # an alias inside its own anchor has no end
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchors[anchor or ""] = count - before
        else:
            count += 1
        if count > MOST_VALUES:
            raise InputError(f"{source} holds more than {MOST_VALUES:,} values, its aliases counted in full.")
        if len(opened) > MOST_DEPTH:
            raise _too_deep(source)


def _too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested more than {MOST_DEPTH} levels deep.")


def _plain(node: yaml.Node, key: Key, tree: Tree, source: str) -> Any:
    tree.lines.setdefault(key, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        return None if not node.style and node.value in ("", "~", "null") else node.value
    if len(key) > MOST_DEPTH:
        raise _too_deep(source)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*key, index), tree, source) for index, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for name, item in node.value:
        line = name.start_mark.line + 1
        if not isinstance(name, yaml.ScalarNode):
            raise InputError(f"{source}, line {line}: a key must be a word, not a list or a mapping.")
        inner = (*key, name.value)
        if name.value in mapping:
            tree.repeated.append((inner, line, tree.lines[inner]))
            continue
        tree.lines[inner] = line
        mapping[name.value] = _plain(item, inner, tree, source)
    return mapping
