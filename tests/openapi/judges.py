"""Other people's validators, which judge a request by the document and know nothing of our schemas."""

import base64
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

import qs_codec
from bravado_core.operation import Operation
from bravado_core.request import unmarshal_request
from bravado_core.spec import Spec
from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest
from openapi_schema_validator import OAS30WriteValidator
from werkzeug.wrappers import Request

ORIGIN = "http://api.invalid"
FORM = "application/x-www-form-urlencoded"

# Takes an operation's method and path, and a request. Raises the validator's complaint.
Judge = Callable[[str, str, Request], None]


def judge_for(document: dict[str, Any]) -> Judge:
    return swagger_judge(document) if "swagger" in document else openapi_judge(document)


def openapi_judge(document: dict[str, Any]) -> Judge:
    validator = V30RequestValidator if document["openapi"].startswith("3.0") else V31RequestValidator

    def judge(method: str, path: str, request: Request) -> None:
        # The operation alone, at our base URL. Credentials are for the source to add, so none is asked for.
        item = document["paths"][path]
        operation = item[method] | {"security": [], "servers": [{"url": ORIGIN}]}
        paths = {path.split("#")[0]: {"parameters": item.get("parameters", []), method: operation}}
        validator(SchemaPath.from_dict(document | {"paths": paths, "security": []})).validate(
            WerkzeugOpenAPIRequest(request)
        )

    return judge


def judge_deep_objects(
    document: dict[str, Any], method: str, path: str, request: Request, given: dict[str, Any]
) -> None:
    """For an operation with a `deepObject` that is not a flat object, which openapi-core cannot read.

    qs-codec has to read the very arguments back from the request, and the document's own schemas have to take them.
    """
    operation = document["paths"][path][method]
    parameters = operation.get("parameters", [])
    form = operation.get("requestBody", {}).get("content", {}).get(FORM, {})
    if not any(it.get("style") == "deepObject" for it in [*parameters, *form.get("encoding", {}).values()]):
        raise NotImplementedError("it has no deepObject in its query or form")
    if request.method.lower() != method or request.path != path.format_map(given):
        raise ValueError("the request is for another operation")
    if "body" in given and request.mimetype != FORM:
        raise ValueError("the body is not labelled as a form")
    in_query = {it["name"]: given[it["name"]] for it in parameters if it["in"] == "query" and it["name"] in given}
    options = qs_codec.DecodeOptions(depth=20, parameter_limit=math.inf)
    for sent, meant in [(request.query_string, in_query), (request.get_data(), given.get("body", {}))]:
        if qs_codec.decode(sent.decode(), options) != (as_text(meant) or {}):
            raise ValueError(f"{sent!r} is not read back as {meant}")
    schema = {
        "components": document["components"],
        "properties": {it["name"]: it["schema"] for it in parameters} | {"body": form.get("schema", {})},
        "required": [it["name"] for it in parameters if it.get("required")],
    }
    if operation.get("requestBody", {}).get("required") and "body" not in given:
        raise ValueError("the body is missing")
    OAS30WriteValidator(schema).validate(given)


def judge_completeness(request: Request, given: dict[str, Any]) -> None:
    """A validator takes a request that has lost its optional arguments, so each value is looked for as well."""
    if request.is_json and "body" in given:
        if request.get_json() != given["body"]:
            raise ValueError("the body is not the one that was given")
        given = given | {"body": None}
    texts = [request.path, *(value for name, value in request.headers if name != "Cookie")]
    texts += [unquote(request.headers.get("Cookie", ""))]
    for fields in (request.args, request.form):
        texts += [value for _, value in fields.items(multi=True)]
    contents = [file.read() for _, file in request.files.items(multi=True)] + [request.get_data()]
    for content in contents:
        texts += [content.decode(errors="replace"), base64.b64encode(content).decode()]
    for value, times in Counter(scalars(given)).items():
        if sum(text.count(value) for text in texts) < times:
            raise ValueError(f"{value!r} was given {times} times, and is sent less often")


def scalars(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from scalars(member)
    elif value is not None:
        yield as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def as_text(value: Any) -> Any:
    """What is left of a value in a form, which has no types and nothing empty."""
    if isinstance(value, dict):
        return {key: as_text(member) for key, member in value.items()} or ""
    if isinstance(value, list):
        return [as_text(item) for item in value] or ""
    return value if isinstance(value, str) else json.dumps(value)


def swagger_judge(document: dict[str, Any]) -> Judge:
    # `Spec.from_dict` would look for models in every meta-schema that is registered, and download what those refer to.
    spec = Spec(document, config={"use_models": False})

    def judge(method: str, path: str, request: Request) -> None:
        found = re.fullmatch(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(path)), request.path)
        if not found or request.method.lower() != method:
            raise ValueError("the request is for another operation")
        incoming = SimpleNamespace(path=found.groupdict(), query=request.args, headers=request.headers)
        incoming.form, incoming.files, incoming.json = request.form, request.files, request.get_json
        unmarshal_request(incoming, Operation.from_spec(spec, path, method, document["paths"][path][method]))

    return judge
