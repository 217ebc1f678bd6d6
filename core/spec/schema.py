"""A JSON Schema of the spec, for editors."""

from typing import Any

from .run import Spec


def schema() -> dict[str, Any]:
    """The JSON Schema of a spec, in which each section but a table's requires its `kind`."""
    result = _lenient(Spec.model_json_schema())
    for name, section in result["$defs"].items():
        tags = [key for key in ("kind", "generator") if "const" in section["properties"].get(key, {})]
        if name != "TableData":  # the default kind
            section["required"] = [*tags, *section.get("required", [])]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **result}


def _lenient(node: Any) -> Any:
    """Loosen a schema to what the reader accepts: one value for a list, and a number or `no` for a name."""
    if isinstance(node, list):
        return [_lenient(each) for each in node]
    if not isinstance(node, dict):
        return node
    node = {key: _lenient(value) for key, value in node.items()}
    if node.get("type") == "string" and "minLength" in node:
        return node | {"type": ["string", "number", "boolean"]}
    if node.get("type") == "array" and node.get("minItems", 0) <= 1:
        about = {key: node.pop(key) for key in ("title", "description", "default") if key in node}
        return about | {"anyOf": [node, node.get("items", {})]}
    return node
