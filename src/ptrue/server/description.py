"""The OpenAPI document, and a page of it that needs no script and no other server."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from jinja2 import Environment
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ptrue.server.apis.bodies import (
    CheckRequest,
    CompletionRequest,
    FeedbackRequest,
    MessagesRequest,
    ResponsesRequest,
    ScoreRequest,
)

_SCHEMAS = "#/components/schemas/"
_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "required": ["message", "type", "param", "code"],
    "properties": {
        "message": _TEXT,
        "type": _TEXT,
        "param": {"anyOf": [_TEXT, {"type": "null"}]},
        "code": _TEXT,
    },
}


def keyed(body: type[BaseModel] | None = None) -> dict[str, Any]:
    """The description of a route that takes a client key."""

    def content(name: str) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": {"$ref": _SCHEMAS + name}}}}

    route: dict[str, Any] = {
        "security": [{"clientKey": []}],
        "responses": {"default": {"description": "An error"} | content("Error")},
    }
    if body:
        route["requestBody"] = {"required": True} | content(body.__name__)
    return route


def describe(app: FastAPI) -> None:
    routes_alone = app.openapi

    def document() -> dict[str, Any]:
        found = routes_alone()
        bodies: list[type[BaseModel]] = [CompletionRequest, ResponsesRequest, MessagesRequest]
        bodies += [CheckRequest, ScoreRequest, FeedbackRequest]
        _, schemas = models_json_schema(
            [(body, "validation") for body in bodies], ref_template=_SCHEMAS + "{model}"
        )
        error = {"type": "object", "required": ["error"], "properties": {"error": _ERROR}}
        for methods in found["paths"].values():
            for route in methods.values():
                route["responses"].pop("422", None)
        components = {
            "schemas": schemas["$defs"] | {"Error": error},
            "securitySchemes": {"clientKey": {"type": "http", "scheme": "bearer"}},
        }
        return found | {"components": components}

    app.openapi = document  # type: ignore[method-assign]

    @app.get("/docs", include_in_schema=False)
    def page() -> HTMLResponse:
        source = files("ptrue.server").joinpath("description.html.jinja").read_text("utf-8")
        html = Environment(autoescape=True).from_string(source).render(document())
        policy = "default-src 'none'; style-src 'unsafe-inline'"
        return HTMLResponse(html, headers={"content-security-policy": policy})
