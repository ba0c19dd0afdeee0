"""A JSON Schema for manifests, from the kinds' fields, so that editors can complete and check them."""

from typing import Any

from controlplane import registration
from controlplane.records import fields
from controlplane.records.drafts import READ_ONLY
from controlplane.records.kinds import RecordKind

NAME = {"type": ["string", "integer"], "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", "maxLength": 63}


def manifest_schema() -> dict[str, Any]:
    """Draft 7, which editors support best."""
    kinds = registration.record_kinds()
    by_kind = [
        {"if": {"properties": {"kind": {"enum": _spellings(kind)}}, "required": ["kind"]}, "then": _record(kind)}
        for kind in kinds
    ]
    record = {
        "type": "object",
        "required": ["kind", "name"],
        "properties": {"kind": {"enum": [word for kind in kinds for word in _spellings(kind)]}},
        "allOf": by_kind,
    }
    reference = {"$ref": "#/definitions/record"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Pullplane records",
        "definitions": {"record": record},
        "if": {"type": ["array", "null"]},
        "then": {"items": reference},
        "else": reference,
    }


def _spellings(kind: RecordKind[Any]) -> list[str]:
    return list(dict.fromkeys([kind.name, kind.singular, kind.route]))


def _record(kind: RecordKind[Any]) -> dict[str, Any]:
    ignored = {name: {"readOnly": True, "doNotSuggest": True} for name in (*READ_ONLY, *kind.read_only)}
    properties: dict[str, Any] = ignored | {"kind": {}, "name": NAME}
    for spec in kind.fields:
        properties[spec.name] = _or_null(spec.schema()) | {"description": kind.help_for(spec) or kind.label_for(spec)}
        if isinstance(spec, fields.Secret):
            for form, where in ("env", "environment variable"), ("file", "file, relative to this one,"):
                description = f"The {where} that holds {spec.name}."
                properties[f"{spec.name}_{form}"] = {"type": "string", "description": description}
    return {"properties": properties, "additionalProperties": False}


def _or_null(schema: dict[str, Any]) -> dict[str, Any]:
    """A field with no value takes its default."""
    return schema | {key: [*schema[key], null] for key, null in (("type", "null"), ("enum", None)) if key in schema}
