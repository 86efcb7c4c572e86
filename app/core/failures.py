"""Turns each failure into a uniform response: JSON for programs, and a page for browsers."""

import logging
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode, urlunsplit

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError, TimeoutError
from starlette.exceptions import HTTPException

from wavewatch.app.core.errors import (
    ErrorBody,
    ErrorDetail,
    Invalid,
    NotFound,
    NotSignedIn,
    Overloaded,
    Problem,
    ServerError,
    TooLarge,
)
from wavewatch.app.core.forms import plainly
from wavewatch.app.core.rendering import is_sent_by_script, redirect, render
from wavewatch.app.core.roles import Caller

log = logging.getLogger(__name__)
_NOTHING_HERE = "there is nothing at this address"


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        return Invalid("; ".join(map(_complaint, error.errors())))
    if isinstance(error, HTTPException):
        problem = (TooLarge if error.status_code == 413 else Problem)(error.detail)
        if error.status_code == 404:
            problem = NotFound(_NOTHING_HERE)
        problem.status, problem.headers = error.status_code, error.headers or {}
        return problem
    log.error("The database failed: %s", getattr(error, "orig", error))
    return Overloaded("the database does not answer, or cannot write")


def _complaint(error: dict[str, Any]) -> str:
    place = error["loc"][:2] if error["loc"][0] == "query" else error["loc"]  # not which of its repeats
    return f"{'.'.join(map(str, place))}: {error['msg']}"


def problem_response(problem: Problem) -> Response:
    body = ErrorBody(error=ErrorDetail(code=problem.code, message=str(problem)))
    return Response(msgspec.json.encode(body), problem.status, problem.headers, "application/json")


def _wants_page(request: Request) -> bool:
    browser = "text/html" in request.headers.get("accept", "") or "hx-request" in request.headers
    return browser and not request.url.path.startswith("/api/")


def _for_a_person(error: Exception) -> Problem:
    if not isinstance(error, RequestValidationError):
        return as_problem(error)
    first = error.errors()[0]
    return NotFound(_NOTHING_HERE) if first["loc"][0] == "path" else plainly(first, first["loc"][1:])


def _problem_page(request: Request, problem: Problem) -> Response:
    path = request.scope["raw_path"].decode("latin-1")
    if problem.status == 401 and is_sent_by_script(request):
        problem = NotSignedIn("you are signed out. Sign in again in another tab, and then send this again")
    if problem.status != 401 or is_sent_by_script(request):
        title = "Bad input" if problem.status == 422 else HTTPStatus(problem.status).phrase.capitalize()
        caller = getattr(request.state, "caller", None)
        if caller is None and problem.status < 500:  # no route has asked who it is
            caller = request.app.state.find_caller(request)
        bad_query = problem.status == 422 and request.method == "GET" and request.url.query
        values = {"title": title, "problem": problem, "without_query": bad_query and path}
        page = render(request, caller, "error.html", problem.status, **values)
        page.headers.update(problem.headers)
        return page
    here = urlunsplit(("", "", path, request.url.query, ""))
    back = "?" + urlencode({"next": here}) if request.method == "GET" and here != "/" else ""
    if "hx-request" in request.headers:
        return Response(status_code=204, headers={"HX-Redirect": f"/sign-in{back}"})
    return redirect(f"/sign-in{back}")


def _respond(request: Request, error: Exception) -> Response:
    if _wants_page(request):
        return _problem_page(request, _for_a_person(error))
    return problem_response(as_problem(error))


def _respond_to_crash(request: Request, _error: Exception) -> Response:
    """The error is raised again after this, and logged then."""
    return _respond(request, ServerError("the server has failed, and its log says why"))


def handle_failures(api: FastAPI, find_caller: Callable[[Request], Caller | None]) -> None:
    api.state.find_caller = find_caller
    for kind in (Problem, RequestValidationError, HTTPException, OperationalError, TimeoutError):
        api.add_exception_handler(kind, _respond)
    api.add_exception_handler(Exception, _respond_to_crash)
