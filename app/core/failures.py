"""Turns each failure into one shape of answer: JSON for programs, and a page for browsers."""

import logging
from http import HTTPStatus
from urllib.parse import urlencode, urlunsplit

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from wavewatch.app.core.errors import ErrorBody, ErrorDetail, Invalid, NotFound, Overloaded, Problem
from wavewatch.app.core.rendering import redirect, render

log = logging.getLogger(__name__)


def as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        return Invalid("; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()))
    if isinstance(error, HTTPException):
        problem = (
            NotFound("there is nothing at this address")
            if error.status_code == 404
            else Problem(error.detail)
        )
        problem.status = error.status_code
        return problem
    log.error("The database failed: %s", getattr(error, "orig", error))
    return Overloaded("the database does not answer, or cannot write")


def problem_response(problem: Problem) -> Response:
    body = ErrorBody(error=ErrorDetail(code=problem.code, message=str(problem)))
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}.get(problem.status)
    if isinstance(problem, HTTPException):
        headers = {**(headers or {}), **(problem.headers or {})}
    return Response(msgspec.json.encode(body), problem.status, headers, "application/json")


def _wants_page(request: Request) -> bool:
    browser = "text/html" in request.headers.get("accept", "") or "hx-request" in request.headers
    return browser and not request.url.path.startswith("/api/")


def _problem_page(request: Request, problem: Problem) -> Response:
    if problem.status != 401:
        title = HTTPStatus(problem.status).phrase.capitalize()
        return render(request, None, "error.html", problem.status, title=title, message=str(problem))
    here = urlunsplit(("", "", request.scope["raw_path"].decode("latin-1"), request.url.query, ""))
    back = "?" + urlencode({"next": here}) if request.method == "GET" and here != "/" else ""
    if "hx-request" in request.headers:
        return Response(status_code=204, headers={"HX-Redirect": f"/sign-in{back}"})
    return redirect(f"/sign-in{back}")


def handle_failures(api: FastAPI) -> None:
    def respond(request: Request, problem: Problem) -> Response:
        return _problem_page(request, problem) if _wants_page(request) else problem_response(problem)

    def answer(request: Request, error: Exception) -> Response:
        response = respond(request, as_problem(error))
        if isinstance(error, HTTPException):
            response.headers.update(error.headers or {})
        return response

    def apologise(request: Request, _error: Exception) -> Response:
        """The error is raised again after this, and logged then."""
        problem = Problem("the server has failed, and its log says why")
        problem.status, problem.code = 500, "server-error"
        return respond(request, problem)

    for kind in (Problem, RequestValidationError, HTTPException, OperationalError):
        api.add_exception_handler(kind, answer)
    api.add_exception_handler(Exception, apologise)
