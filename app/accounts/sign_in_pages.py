"""Signing a browser in and out."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from wavewatch.app.access import service
from wavewatch.app.access.callers import Member, address_of, refuse_other_sites
from wavewatch.app.access.cookies import read_cookie, set_cookie
from wavewatch.app.accounts import passwords
from wavewatch.app.accounts.browsers import sign_in_form, signed_in
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import NotSignedIn, Problem
from wavewatch.app.core.rendering import redirect
from wavewatch.app.core.roles import Kind

router = APIRouter()
Text = Annotated[str, Form()]


@router.get("/sign-in")
def sign_in_page(
    request: Request, context: Current, code: str = "", target: Annotated[str, Query(alias="next")] = ""
) -> Response:
    if not code:
        return sign_in_form(request, context, target)
    # A log viewer may show the printed link, but no site may sign a browser in with a token of its own.
    typed = request.headers.get("sec-fetch-site", "none") == "none"
    kinds: tuple[Kind, ...] = ("api", "link") if typed else ("link",)
    try:
        session = service.start_browser_session(context, code, address_of(request), kinds)
    except NotSignedIn:
        if _is_signed_in(request, context):
            return redirect("/")
        return sign_in_form(request, context, target, NotSignedIn("this link has been used, or has expired"))
    return _signed_in(request, context, session, target)


@router.post("/sign-in")
def sign_in(
    request: Request,
    context: Current,
    name: Text = "",
    password: Text = "",
    token: Text = "",
    target: Annotated[str, Form(alias="next")] = "",
) -> Response:
    refuse_other_sites(request)
    token, address = token.strip(), address_of(request)
    try:
        if not (name or token):
            raise NotSignedIn("enter your name and password, or a token", field="name")
        # A password manager may fill the fields that the person did not mean.
        if name and not token.startswith("ww_"):
            session = passwords.sign_in(context, name, password, address)
        else:
            session = service.start_browser_session(context, token, address)
    except Problem as problem:
        problem.field = problem.field or ("token" if token else None)
        shown = "" if "ww_" in name else name  # no reply repeats a token, even one from the wrong field
        return sign_in_form(request, context, target, problem, shown)
    return _signed_in(request, context, session, target)


@router.post("/sign-out")
def sign_out(request: Request, context: Current, caller: Member) -> Response:
    service.end_browser_session(context, caller, address_of(request))
    response = redirect("/sign-in")
    set_cookie(request, response, "", 0)
    return response


def _signed_in(request: Request, context: Context, session: str, target: str) -> Response:
    if service.identify(context, session, ("browser",)).by_link:
        return signed_in(request, session, service.LINK_SESSION_LIFE_S, target or "/account")
    return signed_in(request, session, service.BROWSER_LIFE_S, target)


def _is_signed_in(request: Request, context: Context) -> bool:
    try:
        service.identify(context, read_cookie(request), ("browser",))
    except NotSignedIn:
        return False
    return True
