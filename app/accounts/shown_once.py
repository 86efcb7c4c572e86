"""Takes a new token from its form to the next page, so that a reload makes no second token."""

from collections.abc import Callable

from fastapi import Request, Response

from wavewatch.app.access.cookies import read_cookie, set_cookie
from wavewatch.app.accounts.tokens import IssuedToken, made_by
from wavewatch.app.core.context import Context
from wavewatch.app.core.rendering import redirect
from wavewatch.app.core.roles import Caller

Page = Callable[[IssuedToken | None], Response]
_PURPOSE = "_new_token"
_LIFE_S = 60


def hand_over(request: Request, caller: Caller, issued: IssuedToken, path: str, page: Page) -> Response:
    if caller.kind != "browser":  # a program may keep no cookies
        return page(issued)
    response = redirect(path)
    set_cookie(request, response, f"{path.strip('/')}.{issued.token}", _LIFE_S, _PURPOSE)
    return response


def show(request: Request, context: Context, caller: Caller, page: Page) -> Response:
    path, _, token = read_cookie(request, _PURPOSE).partition(".")
    if path != request.url.path.strip("/") or "hx-request" in request.headers:
        return page(None)
    response = page(made_by(context, caller.name, token))
    set_cookie(request, response, "", 0, _PURPOSE)
    return response
