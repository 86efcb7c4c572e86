"""The admin's page of tokens, node credentials and browser sessions."""

from typing import Annotated, get_args

from fastapi import APIRouter, Form, Request, Response

from wavewatch.app.access.callers import Admin
from wavewatch.app.accounts import shown_once, tokens
from wavewatch.app.accounts.limits import OwnersInput, Ticked, scope_from_form
from wavewatch.app.core.context import Context, Current
from wavewatch.app.core.errors import Problem
from wavewatch.app.core.listing import Number, Paged, Window
from wavewatch.app.core.rendering import Nav, redirect, render
from wavewatch.app.core.roles import Caller
from wavewatch.app.core.scope import EVERYONE

router = APIRouter()
NAV = Nav("Tokens", "/tokens", 155, "admin")
Days = Annotated[float | None, Form(gt=0, le=tokens.LONGEST_LIFE_DAYS)]


@router.get("/tokens")
def tokens_page(
    request: Request,
    context: Current,
    caller: Admin,
    window: Paged,
    kind: tokens.Listed = "api",
    name: str = "",
) -> Response:
    def page(issued: tokens.IssuedToken | None) -> Response:
        return _render(request, context, caller, window, kind, name.strip(), issued=issued)

    return shown_once.show(request, context, caller, page)


@router.post("/tokens")
def create_token(
    request: Request,
    context: Current,
    caller: Admin,
    role: Annotated[tokens.Issued, Form()],
    name: Annotated[str, Form()] = "",
    days: Days = None,
    owners: OwnersInput = None,
    everyone: Ticked = False,
) -> Response:
    try:
        life_s, scope = days and days * tokens.DAY_S, scope_from_form(owners, everyone) or EVERYONE
        issued = tokens.issue(context, caller.name, role, name.strip(), life_s, scope, caller)
    except Problem as problem:
        typed = {"name": name, "role": role, "days": days, "owners": owners, "everyone": everyone}
        return _render(
            request, context, caller, Window(), "api", "", problem.status, problem=problem, typed=typed
        )

    def page(issued: tokens.IssuedToken | None) -> Response:
        return _render(request, context, caller, Window(), "api", "", issued=issued)

    return shown_once.hand_over(request, caller, issued, "/tokens", page)


@router.post("/tokens/{token_id}/expiry")
def set_expiry(
    context: Current, caller: Admin, token_id: Number, days: Days = None, never: Ticked = False
) -> Response:
    """An empty form expires it now."""
    tokens.change(
        context, caller.name, token_id, None if never else (days or 0) * tokens.DAY_S, caller=caller
    )
    return redirect("/tokens")


@router.post("/tokens/{token_id}/owners")
def set_owners(
    request: Request,
    context: Current,
    caller: Admin,
    token_id: Number,
    owners: OwnersInput = None,
    everyone: Ticked = False,
) -> Response:
    try:
        tokens.change(context, caller.name, token_id, scope=scope_from_form(owners, everyone), caller=caller)
    except Problem as problem:
        return _render(request, context, caller, Window(), "api", "", problem.status, problem=problem)
    return redirect("/tokens")


@router.post("/tokens/{token_id}/revoke")
def revoke(context: Current, caller: Admin, token_id: Number, kind: tokens.Listed = "api") -> Response:
    tokens.revoke(context, caller.name, token_id, caller)
    return redirect(f"/tokens?kind={kind}")


def _render(
    request: Request,
    context: Context,
    caller: Caller,
    window: Window,
    kind: tokens.Listed,
    name: str,
    status: int = 200,
    **values: object,
) -> Response:
    listing = tokens.list_tokens(context, window, kind, name or None)
    values |= {"tokens": listing, "kind": kind, "name": name, "roles": get_args(tokens.Issued)}
    return render(
        request, caller, "tokens/tokens.html", status, longest_days=tokens.LONGEST_LIFE_DAYS, **values
    )
