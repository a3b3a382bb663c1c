"""The refusals that the OpenAPI document lists for each route."""

from typing import Any

from app.api.schemas import Mistake

Responses = dict[int | str, dict[str, Any]]

_MEANINGS = {
    400: "The body cannot be read",
    401: "No valid token",
    403: "A foreign Host, or a cross-site write",
    404: "No such thing",
    409: "The present state does not allow it",
    413: "The body is past 1 MiB",
    422: "Bad input",
    503: "The database or another service is away",
}
_BODY = {"application/json": {"schema": {"$ref": f"#/components/schemas/{Mistake.__name__}"}}}

# Naming the model lists a refusal under the route's own media type, as the releases publish it.
# It also puts the schema that `_BODY` refers to in the document.
TEXT_ROUTE_REFUSALS: Responses = {
    status: {"description": meaning, "model": Mistake} for status, meaning in _MEANINGS.items()
}

# A reference saves memory: FastAPI builds a validator for every route and status that names a model.
JSON_ROUTE_REFUSALS: Responses = {
    status: {"description": meaning, "content": _BODY} for status, meaning in _MEANINGS.items()
}
