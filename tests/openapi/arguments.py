"""Makes arguments from a function's schema alone, as a model has to."""

import base64
import math
import random
from typing import Any

from jsonschema import Draft202012Validator
from rstr.xeger import Xeger

Schema = dict[str, Any]

FORMATS = {
    "date": "2030-01-02",
    "date-time": "2030-01-02T03:04:05Z",
    "email": "ada@example.com",
    "uri": "https://example.com/a?b=c&d=e",
    "url": "https://example.com/a?b=c&d=e",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "byte": "aGVsbG8=",
}
# Characters that would end a value, or change it, if they were not escaped.
WORDS = ["blue", "a b", "x&y=z", "1+1", "50%", "why?", "no#1"]
DEEPEST_OPTIONAL = 5
TRIES = 30


def make(schema: Schema, seed: str, with_optional: bool) -> Any | None:
    """Arguments that an independent validator finds to fit `schema`, or None if none were found."""
    validator = Draft202012Validator(schema)
    for attempt in range(TRIES):
        # Optional properties may rule one another out, so later tries have fewer.
        share = 1 - attempt / TRIES if with_optional else 0
        arguments = Maker(schema, random.Random(f"{seed} {attempt}"), share).value(schema, 0)
        if validator.is_valid(arguments):
            return arguments
    return None


class Maker:
    def __init__(self, root: Schema, chance: random.Random, share_of_optional: float) -> None:
        self.root, self.chance, self.share_of_optional = root, chance, share_of_optional

    def value(self, given: Any, depth: int) -> Any:
        schema = self.flat(given if isinstance(given, dict) else {})
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return self.chance.choice([member for member in schema["enum"] if member is not None] or [None])
        kinds = schema.get("type", "object" if "properties" in schema else "string")
        match kinds if isinstance(kinds, str) else next((kind for kind in kinds if kind != "null"), "null"):
            case "object":
                return self.members(schema, depth)
            case "array":
                wanted = (
                    2 if depth < DEEPEST_OPTIONAL and not schema.get("uniqueItems") else int(depth < DEEPEST_OPTIONAL)
                )
                count = min(max(wanted, schema.get("minItems", 0)), schema.get("maxItems", math.inf))
                return [self.value(schema.get("items"), depth + 1) for _ in range(count)]
            case "integer" | "number":
                least = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + 1)
                return min(max(3, least), schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - 1))
            case "boolean":
                return self.chance.random() < 0.5
            case "null":
                return None
        return self.text(schema)

    def flat(self, schema: Schema) -> Schema:
        """`schema` with its reference and its parts taken in, and one branch of each union."""
        parts = list(schema.get("allOf", []))
        if "$ref" in schema:
            parts.append(self.root["$defs"][schema["$ref"].rsplit("/", 1)[1]])
        for union in (schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema):
            parts.append(self.chance.choice([branch for branch in union if branch.get("type") != "null"] or union))
        whole = {
            keyword: value for keyword, value in schema.items() if keyword not in ("allOf", "anyOf", "oneOf", "$ref")
        }
        for part in map(self.flat, parts):
            both = {"required": whole.get("required", []) + part.get("required", [])}
            if "properties" in whole and "properties" in part:
                both["properties"] = whole["properties"] | part["properties"]
            whole = whole | part | both
        return whole

    def members(self, schema: Schema, depth: int) -> dict[str, Any]:
        properties = schema.get("properties", {})
        if not properties and isinstance(schema.get("additionalProperties"), dict):
            properties = {"key": schema["additionalProperties"]}
        share = self.share_of_optional if depth < DEEPEST_OPTIONAL else 0
        names = schema.get("required", []) + [name for name in properties if self.chance.random() < share]
        # An argument that is an empty object says nothing, and cannot be part of a path.
        names += list(properties)[: schema.get("minProperties", int(depth == 1 and not names))]
        return {name: self.value(properties.get(name), depth + 1) for name in dict.fromkeys(names)}

    def text(self, schema: Schema) -> str:
        if schema.get("contentEncoding") == "base64":
            return base64.b64encode(b"the content of a file").decode()
        if "pattern" in schema:
            return str(Xeger(self.chance).xeger(schema["pattern"]))
        if schema.get("format") in FORMATS:
            return FORMATS[schema["format"]]
        return self.chance.choice(WORDS).ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
