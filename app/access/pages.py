"""Signing a browser in and out."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from wavewatch.app.access import service
from wavewatch.app.access.callers import Viewer, cookie_name, refuse_other_sites
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import NotSignedIn
from wavewatch.app.core.rendering import redirect, render

router = APIRouter()
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")  # browsers read //host and /\host as another site


@router.get("/sign-in")
def sign_in_page(
    request: Request, context: Current, code: str = "", target: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    if not code:
        return render(request, None, "access/sign_in.html", target=target)
    try:
        return _sign_in(request, context, code, target)
    except NotSignedIn:
        if _is_signed_in(request, context):
            return redirect("/")
        problem = "this link has been used, or has expired"
        return render(request, None, "access/sign_in.html", 401, target=target, problem=problem)


@router.post("/sign-in")
def sign_in(
    request: Request,
    context: Current,
    token: Annotated[str, Form()] = "",
    target: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    refuse_other_sites(request)
    try:
        return _sign_in(request, context, token.strip(), target)
    except NotSignedIn as refusal:
        return render(request, None, "access/sign_in.html", 401, target=target, problem=str(refusal))


@router.post("/sign-out")
def sign_out(request: Request, context: Current, caller: Viewer) -> Response:
    service.end_browser_session(context, caller)
    response = redirect("/sign-in")
    response.delete_cookie(cookie_name(request))
    return response


def _sign_in(request: Request, context: Context, token: str, target: str) -> Response:
    session = service.start_browser_session(context, token)
    response = redirect(target if _OWN_PATH.fullmatch(target) else "/")
    https = request.url.scheme == "https" or request.headers.get("x-forwarded-proto") == "https"
    # Lax, so that the link in an alert arrives signed in.
    response.set_cookie(
        cookie_name(request), session, service.BROWSER_LIFE_S, httponly=True, samesite="lax", secure=https
    )
    return response


def _is_signed_in(request: Request, context: Context) -> bool:
    try:
        service.identify(context, request.cookies.get(cookie_name(request), ""), ("browser",))
    except NotSignedIn:
        return False
    return True
