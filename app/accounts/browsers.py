"""The sign-in form, and where a browser goes once it is signed in."""

import re

from fastapi import Request, Response

from wavewatch.app.access.cookies import set_cookie
from wavewatch.app.accounts import passwords
from wavewatch.app.core.context import Context
from wavewatch.app.core.errors import Problem
from wavewatch.app.core.rendering import redirect, render

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,2000}")  # browsers read //host and /\host as another site


def own_path(target: str) -> str:
    return target if _OWN_PATH.fullmatch(target) else "/"


def signed_in(request: Request, session: str, life_s: int, target: str) -> Response:
    response = redirect(own_path(target))
    set_cookie(request, response, session, life_s)
    return response


def sign_in_form(
    request: Request, context: Context, target: str, problem: Problem | None = None, name: str = ""
) -> Response:
    ways = {"passwords": passwords.are_in_use(context), "sso": bool(context.settings.oidc_issuer)}
    status = problem.status if problem else 200
    page = "access/sign_in.html"
    response = render(request, None, page, status, target=target, problem=problem, name=name, **ways)
    response.headers.update(problem.headers if problem else {})
    return response
