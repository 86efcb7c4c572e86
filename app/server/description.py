"""What the OpenAPI description says beyond the routes' own types."""

import inspect
import json
from typing import Any

from fastapi import APIRouter, FastAPI
from fastapi.routing import APIRoute

from wavewatch.app.access.callers import Admin, AnyOperator, Member, Operator, Responder, Viewer
from wavewatch.app.core.errors import ErrorBody

ABOUT = (
    "Send a token as `Authorization: Bearer TOKEN`. Each role may do what the ones before it may: "
    "viewer, operator, admin. A token that is limited to some owners gets only their jobs, and only the "
    "routes with an `x-limited-role`.\n\n"
    'A list is `{"items": [...], "next": CURSOR}`. Pass `next` as `cursor` for the following page, until it '
    "is null.\n\n"
    "All filters must match. An unknown parameter, an empty one, and a second value of one that is no list "
    "are refused with 422.\n\n"
    'An error is `{"error": {"code": CODE, "message": SENTENCE}}`.\n\n'
    "Times are seconds since 1970. An unknown value is null, and never 0. Replies can gain fields."
)
ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request is refused"},
    "5XX": {"model": ErrorBody, "description": "The server cannot answer now"},
}
_NEEDS = (
    (Viewer, {"x-role": "viewer"}),
    (Operator, {"x-role": "operator"}),
    (Admin, {"x-role": "admin"}),
    (Member, {"x-role": "viewer", "x-limited-role": "viewer"}),
    (Responder, {"x-role": "operator", "x-limited-role": "viewer"}),
    (AnyOperator, {"x-role": "operator", "x-limited-role": "operator"}),
)
# Two records share a name, so their modules tell them apart. Generated clients use the released names.
_RELEASED_NAMES = {"wavewatch__app__dashboard__rank_groups__": "wavewatch__app__stories__rank_groups__"}


class Api(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            text = json.dumps(super().openapi())
            for name, released in _RELEASED_NAMES.items():
                text = text.replace(name, released)
            self.openapi_schema = json.loads(text)
        return self.openapi_schema


def operation_id(route: APIRoute) -> str:
    return route.name


def note_roles(router: APIRouter) -> None:
    """Reads each route's role from its signature, so that the description cannot drift from the check."""
    for route in router.routes:
        if isinstance(route, APIRoute):
            types = [each.annotation for each in inspect.signature(route.endpoint).parameters.values()]
            for caller, needs in _NEEDS:
                if any(each is caller for each in types):
                    route.openapi_extra = (route.openapi_extra or {}) | needs
