"""Turns each failure into one shape of answer."""

import logging

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from wavewatch.app.core.errors import ErrorBody, ErrorDetail, Invalid, NotFound, Overloaded, Problem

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
    return Response(msgspec.json.encode(body), problem.status, headers, "application/json")


def handle_failures(api: FastAPI) -> None:
    def answer(request: Request, error: Exception) -> Response:
        response = problem_response(as_problem(error))
        if isinstance(error, HTTPException):
            response.headers.update(error.headers or {})
        return response

    for kind in (Problem, RequestValidationError, HTTPException, OperationalError):
        api.add_exception_handler(kind, answer)
